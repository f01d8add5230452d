"""The operands of a condition on a class field, as people type them."""

import re
from contextlib import suppress
from typing import NamedTuple

from shapeseek.core.errors import InvalidInputError
from shapeseek.patents import classification_codes
from shapeseek.patents.class_input import (
    normalize_class_code,
    normalize_locarno,
    parse_class_list,
    parse_subclass_range,
)

_MAX_CODE_LENGTH = 40
_PARENT_CODE = re.compile(r"D?\d{1,3}|[A-HY]\d\d[A-Z]?")


class ClassOperands(NamedTuple):
    codes: list[str]
    ranges: list[tuple[str, str]]


def normalize_stored_code(text: str) -> str:
    """Return the standard spelling of a stored value, or the value if it has none."""
    if len(text) <= _MAX_CODE_LENGTH:
        with suppress(InvalidInputError):
            return normalize_class_code(text)
    return text


def normalize_typed_code(field: str, text: str) -> str:
    """Raises `InvalidInputError` if `text` has two readings, as `D1448` has."""
    is_locarno = field.casefold().endswith(classification_codes.LOCARNO_FIELD)
    return (is_locarno and normalize_locarno(text)) or normalize_class_code(text)


def is_parent_code(code: str) -> bool:
    """Whether `code` is a level that patents are classified below, such as D14 or H02J."""
    return _PARENT_CODE.fullmatch(code.upper()) is not None


def _is_code(text: str) -> bool:
    return is_parent_code(text) or bool(classification_codes.get_sort_key(text))


def parse_class_operands(field: str, texts: list[str]) -> ClassOperands:
    """Split lists and ranges of codes. Other text, such as a defect's class, stays whole.

    >>> parse_class_operands("class", ["D2, D14486", "D14/485-495", "pit, deep"])
    ClassOperands(codes=['D2', 'D14-486', 'pit, deep'], ranges=[('D14-485', 'D14-495')])
    """
    operands = ClassOperands([], [])
    for text in texts:
        parts = [normalize_typed_code(field, part) for part in parse_class_list(text)]
        ranges = {part: bounds for part in parts if (bounds := parse_subclass_range(part))}
        codes = [part for part in parts if part not in ranges]
        if parts and all(map(_is_code, codes)):
            operands.codes.extend(codes)
            operands.ranges.extend(ranges.values())
        else:
            is_section_list = parts and all(map(classification_codes.is_international, parts))
            operands.codes.extend(parts if is_section_list else [text])
    return operands
