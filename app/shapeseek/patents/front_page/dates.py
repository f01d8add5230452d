"""Dates in each office's notation, and their plausibility."""

import calendar
import re
from datetime import date

from shapeseek.imaging.line_recognizer import UNCERTAIN_CHARACTER
from shapeseek.patents.front_page.values import (
    DIGIT,
    DoubtfulValueError,
    correct_digits,
    remove_spaces,
)

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_YEAR = rf"(?P<year>(?:[1Il][89]|2[0O]){DIGIT}{{2}})"
_DAY_FIRST = rf"(?P<day>{DIGIT}{{2}})[.,](?P<month>{DIGIT}{{2}})[.,]"
_PATTERNS = {
    "US": [
        rf"(?i:(?P<month>{'|'.join(_MONTHS)}))[a-z]{{0,6}}?[.,]?(?P<day>{DIGIT}{{1,2}})[.,]{_YEAR}"
    ],
    "EP": [_DAY_FIRST + _YEAR, rf"{_DAY_FIRST}(?P<year>[789]\d)"],
    "WO": [_DAY_FIRST + _YEAR, rf"{_YEAR}\({_DAY_FIRST}\d\d\)"],
    "CN": [rf"{_YEAR}[.年](?P<month>\d\d?)[.月](?P<day>\d\d?)"],
    "JP": [rf"{_YEAR}(?:[.,]|\))(?P<month>\d\d?)[.,月](?P<day>\d\d?)"],
    "KR": [rf"{_YEAR}[^\d,/-](?P<month>\d\d)[^\d,/-](?P<day>\d\d)"],
}
# Every match of these belongs to one date, so a surplus means that a date is unreadable.
_DATE_FRAGMENTS = {
    "US": rf"[.,]{_YEAR}(?![\d/])|filedon(?![A-Z][a-z]+\.?\d+,\d{{4}})",
    "EP": r"\d\d\.\d\d\.",
    "WO": r"\(\d\d\.",
    "CN": r"\d{4}[.年]\d\d?[.月]",
    "JP": "月",
    "KR": "월",
}
# WIPO and JPO also print each date in words or by era, which gives a second reading.
_SECOND_READINGS = {
    "WO": r"(?P<day>\d)\D{3,12}(?P<year>\d{4})\($",
    "JP": r"年(?P<month>\d\d?)月(?P<day>\d\d?)日\($",
}
_UNCERTAIN_DIGIT = re.compile(rf"\d\W?{UNCERTAIN_CHARACTER}|{UNCERTAIN_CHARACTER}\W?\d")
_FIRST_REGULAR_US_YEAR = 1850  # grants were issued on any weekday until 1848


def parse_dates(text: str, office: str) -> list[date]:
    """Return all dates in `text`. Raises `DoubtfulValueError` if one is damaged.

    >>> parse_dates("Filed: Sep . 11 , 2O12", "US"), parse_dates("10.05.2013", "EP")
    ([datetime.date(2012, 9, 11)], [datetime.date(2013, 5, 10)])
    """
    compact = remove_spaces(text)
    if _UNCERTAIN_DIGIT.search(compact):
        raise DoubtfulValueError(f"Some digits were not recognized in {text!r}.")
    matches = next(filter(None, (list(re.finditer(p, compact)) for p in _PATTERNS[office])), [])
    if len(re.findall(_DATE_FRAGMENTS[office], compact)) > len(matches):
        raise DoubtfulValueError(f"A date is unreadable in {text!r}.")
    return [_convert_match(match, office) for match in matches]


def _convert_match(match: re.Match[str], office: str) -> date:
    year = int(correct_digits(match["year"]))
    name = match["month"].lower()
    month = _MONTHS.index(name) + 1 if name in _MONTHS else int(correct_digits(match["month"]))
    try:
        value = date(year if year > 99 else 1900 + year, month, int(correct_digits(match["day"])))
    except ValueError:
        raise DoubtfulValueError(f"{match[0]!r} is not a date.") from None
    pattern = _SECOND_READINGS.get(office)
    if pattern and (second := re.search(pattern, match.string[: match.start()])):
        for part, digits in second.groupdict().items():
            if not str(getattr(value, part)).endswith(str(int(digits))):
                raise DoubtfulValueError(f"{second[0]}{match[0]}) gives two different dates.")
    return value


def check_publication_date(value: date, number: str) -> None:
    """Raise `DoubtfulValueError` if the office cannot have published `number` on `value`."""
    if value > date.today():
        raise DoubtfulValueError(f"{value} is in the future.")
    weekday = None
    if re.fullmatch(r"US20\d{9}", number):
        weekday = calendar.THURSDAY
    elif number.startswith("US") and value.year >= _FIRST_REGULAR_US_YEAR:
        weekday = calendar.TUESDAY
    elif number.startswith("EP"):
        weekday = calendar.WEDNESDAY
    if weekday is not None and value.weekday() != weekday:
        raise DoubtfulValueError(f"{value} is not a {weekday.name.title()}, the publication day.")
    year = re.fullmatch(r"US(20\d\d)\d{7}|WO(20\d\d)\d{6}|KR(20\d\d)\d{7}", number)
    if year and value.year != int("".join(year.groups(""))):
        raise DoubtfulValueError(f"{value} is not in the year of the number {number}.")
