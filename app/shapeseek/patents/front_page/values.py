"""Cleaning of printed values, and the error for one that cannot be trusted."""

import re
from collections.abc import Iterable

from shapeseek.imaging.line_recognizer import UNCERTAIN_CHARACTER

# OCR programs confuse these letters with digits, and Cyrillic capitals with Latin ones.
DIGIT = "[0-9OoIl]"
_DIGITS = str.maketrans("OoIl", "0011")
_LATIN_CAPITALS = str.maketrans("АВСЕНКМОРТХ", "ABCEHKMOPTX")  # noqa: RUF001
_CJK = "\u3000-\u30ff\u4e00-\u9fff"


class DoubtfulValueError(ValueError):
    """A field is printed, but its value is unreadable or implausible. The message says why."""


def correct_digits(text: str) -> str:
    return text.translate(_DIGITS)


def remove_spaces(text: str) -> str:
    """Text layers put spaces inside numbers, so patterns are matched without any."""
    return "".join(text.split()).translate(_LATIN_CAPITALS)


def check_legible(text: str) -> str:
    if UNCERTAIN_CHARACTER in text:
        raise DoubtfulValueError(f"Some characters were not recognized in {text!r}.")
    return text


def join_lines(lines: Iterable[str]) -> str:
    """Join wrapped lines. Only a hyphen between lowercase letters is taken as a word break.

    >>> join_lines(["a foun-", "tain with a SELF-", "CLEANING pump"])
    'a fountain with a SELF-CLEANING pump'
    """
    text = re.sub(r"(?<=[a-z])-\n(?=[a-z])", "", "\n".join(lines))
    text = re.sub(rf"(?<=-)\n|(?<=[{_CJK}])\n(?=[{_CJK}])", "", text)
    return " ".join(text.split())
