"""The lookup keys by which a typed patent number finds stored ones. Kind codes are ignored."""

import re

from shapeseek.patents.numbers import parse_patent_number, parse_typed_number

NUMBER_FIELD = "number"
CITATIONS_FIELD = "citations"
_MAX_NUMBER_LENGTH = 60
# Other digits without a country code are more likely a part number.
_US_PRINTED_NUMBER = re.compile(r"(?:D|RE|PP)\W*\d[\d,]{3}|\d\d?,\d{3},\d{3}", re.IGNORECASE)


def parse_stored_number(text: str) -> str:
    """Return the key of a stored id or value, or "" if it is no patent number.

    >>> list(map(parse_stored_number, ["USD0911448", "D911,448 S", "8,963,494", "8963494"]))
    ['USD911448', 'USD911448', 'US8963494', '']
    """
    if len(text) > _MAX_NUMBER_LENGTH:
        return ""
    number = parse_patent_number(f"US {text}" if _US_PRINTED_NUMBER.match(text) else text)
    return number[0] if number else ""


def list_number_keys(text: str) -> list[str]:
    """Return every key that the typed `text` can mean: one per office if it names none."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return []
    return [number for number, _ in parse_typed_number(text)]
