"""CSV cells that a spreadsheet opens without evaluating any formula."""

import re

import orjson

MAX_METADATA_COLUMNS = 200  # the most frequent fields are exported
# In a locale that separates by semicolons, Excel ignores the quotes and splits inside a cell.
_FORMULA_START_PATTERN = re.compile(
    r'(^|[;\t\r\n])(?=(?:"|[^\S\t\r\n])*[-=+@\uff0d\uff1d\uff0b\uff20])'
)


def format_value(value: object) -> str:
    """Format a JSON value as readable text.

    >>> format_value(["D2-95", True, None, {"a": 1}])
    'D2-95, yes, , {"a":1}'
    """
    if isinstance(value, list):
        return ", ".join(map(format_value, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return orjson.dumps(value).decode()
    return "" if value is None else str(value)


def escape_cell(value: object) -> object:
    """Prefix each possible formula with an apostrophe. Numbers stay numbers."""
    if type(value) in (int, float):
        return value
    return _FORMULA_START_PATTERN.sub(r"\1'", format_value(value))
