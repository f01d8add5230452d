"""The readings of a field's value that a filter can compare."""

import math
from collections.abc import Callable
from enum import StrEnum

from shapeseek.index.catalog.class_operands import normalize_stored_code
from shapeseek.index.catalog.columns import fold_case, parse_number, parse_timestamp
from shapeseek.patents import classification_codes
from shapeseek.patents.stored_numbers import parse_stored_number


class TextKey(StrEnum):
    """A value lacks one whose parser returns "". The letters are stored in PostgreSQL indexes."""

    EXACT = "e"
    FOLDED = "f"
    CLASS_CODE = "c"
    INTERNATIONAL_LEVELS = "i"  # of a code that can only be CPC or IPC
    OTHER_LEVELS = "o"  # of any other text
    SORT_KEY = "s"
    PATENT_NUMBER = "p"


class NumberKey(StrEnum):
    """A value lacks one whose parser returns NaN."""

    NUMBER = "n"
    TIMESTAMP = "t"


type ValueKey = TextKey | NumberKey

LEVEL_KEYS = TextKey.INTERNATIONAL_LEVELS, TextKey.OTHER_LEVELS


def _split_stored_levels(text: str) -> str:
    # A text without letters or digits has no level, but is still comparable.
    return classification_codes.split_levels(normalize_stored_code(text)) or "-"


def _parse_international_levels(text: str) -> str:
    return _split_stored_levels(text) if classification_codes.is_only_international(text) else ""


def _parse_other_levels(text: str) -> str:
    return "" if classification_codes.is_only_international(text) else _split_stored_levels(text)


def _parse_sort_key(text: str) -> str:
    return classification_codes.get_sort_key(normalize_stored_code(text))


def _parse_finite_number(text: str) -> float:
    """Clip an overflowing exponent, so that every number is below an infinite `stop`."""
    number = parse_number(text)
    return math.nextafter(number, 0) if math.isinf(number) else number


TEXT_PARSERS: dict[TextKey, Callable[[str], str]] = {
    TextKey.EXACT: str,
    TextKey.FOLDED: fold_case,
    TextKey.CLASS_CODE: normalize_stored_code,
    TextKey.INTERNATIONAL_LEVELS: _parse_international_levels,
    TextKey.OTHER_LEVELS: _parse_other_levels,
    TextKey.SORT_KEY: _parse_sort_key,
    TextKey.PATENT_NUMBER: parse_stored_number,
}
NUMBER_PARSERS: dict[NumberKey, Callable[[str], float]] = {
    NumberKey.NUMBER: _parse_finite_number,
    NumberKey.TIMESTAMP: parse_timestamp,
}
