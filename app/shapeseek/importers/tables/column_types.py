"""Infer each column's type (number, date, boolean, list or text) from all of its cells."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

from dateutil import parser

from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.options import DateOrder

# Compounds are listed, because `candidate` and `validate` end in "date" too.
_DATE_WORD = (
    r"(pub(lication|lished)?|fil(e|ing)|grant|priority|issue|app(l|lication)?|patent|start|end|due"
    r"|expiry|expiration|created?|creation|capture|inspection|production|test|scan|order)?date"
)
_DATE_FIELD = re.compile(
    rf"(^|_)({_DATE_WORD}|(date)?time|timestamp|day|filed|published|granted|created)(_|$)"
)
_SERIAL_DATE_FIELD = re.compile(rf"(^|_)({_DATE_WORD}|datetime)(_|$)")
_IDENTIFIER_FIELD = re.compile(r"_(code|id|by|no|number)$")
_LIST_FIELD = re.compile(r"(^|_)(class(es)?|cpc|ipc|uspc|locarno|tags)$")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.]) ?\d\d?\3 ?\d{4})([T ,].*)?")
_DATE_LIKE = re.compile(r"\d+\.\d\d?\.")
_MONTH = re.compile(
    r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d\d", re.IGNORECASE
)
_MISSING_VALUE_TEXTS = {
    "n/a",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "na",
    "nan",
    "null",
    "none",
    "-",
    "\u2013",
}
_NULL_WORDS = {"na", "none"}  # in a text column, these are ordinary values
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
# A two-digit year up to this far ahead may be an expiry date; further ahead it is in the past.
_MAX_FUTURE_YEARS = 20


class Column(NamedTuple):
    values: dict[str, Any]  # by cell text; None is a missing value
    description: str  # the inferred type, for the user to verify
    outlier: str | None = None  # the cell that keeps a mostly numeric column from being numbers


def find_decimal_separators(texts: Iterable[str]) -> set[str]:
    """Return the decimal separators of the unambiguous `texts`. They disambiguate 1.200."""
    matches = (
        re.fullmatch(r"[-+]?(?:[\d.,' ]*\d([.,])\d\d?|0([.,])\d+|\d+([.,])\d{4,})", text)
        for text in texts
        if not _DATE_LIKE.match(text)
    )
    return {separator for match in matches if match for separator in match.groups() if separator}


def infer_column_type(
    name: str, texts: list[str], order: DateOrder | None, separators: set[str]
) -> Column:
    present_texts = [
        text for text in dict.fromkeys(texts) if text.lower() not in _MISSING_VALUE_TEXTS
    ]
    normalized_texts = [unicodedata.normalize("NFKC", text) for text in present_texts]
    values: list[Any]
    outlier = None
    if _LIST_FIELD.search(name):
        description = "list"
        values = [
            [part.strip() for part in re.split(r"[;|,\n]", text) if part.strip()]
            for text in present_texts
        ]
    elif present_texts and all(text.lower() in ("true", "false") for text in present_texts):
        description = "boolean"
        values = [text.lower() == "true" for text in present_texts]
    elif dates := _parse_dates(name, normalized_texts, order):
        description = _describe_type("date", present_texts, dates)
        values = dates
    elif numbers := _parse_numbers(name, normalized_texts, separators):
        description = _describe_type("number", present_texts, numbers)
        values = numbers
    else:
        description = "text"
        non_numeric = [text for text in present_texts if not re.fullmatch(r"[-+]?\d[\d.,]*", text)]
        if 0 < len(non_numeric) < len(present_texts) / 2:
            outlier = non_numeric[0]
        present_texts += [text for text in dict.fromkeys(texts) if text.lower() in _NULL_WORDS]
        values = present_texts
    return Column(
        dict.fromkeys(texts) | dict(zip(present_texts, values, strict=True)), description, outlier
    )


def _describe_type(type_name: str, texts: list[str], values: list[Any]) -> str:
    """The first value whose spelling changed shows the date order or the decimal separator."""
    for text, value in zip(texts, values, strict=True):
        if text != str(value):
            return f"{type_name} ({text!r} is {value})"
    return type_name


def _parse_numbers(name: str, texts: list[str], separators: set[str]) -> list[Any] | None:
    """Return None unless all `texts` are numbers. Leading zeros or over 15 digits mean a code."""
    interpretations = []
    for decimal_separator, group_separator in (".,", ",."):
        integer_pattern = (
            rf"0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{group_separator}' \xa0\u202f]\d{{3}}){{1,4}}"
        )
        pattern = re.compile(
            rf"[-+\u2212]?({integer_pattern})([{decimal_separator}]\d+)?([eE][-+]\d\d?)?", re.ASCII
        )
        if all(map(pattern.fullmatch, texts)):
            translation = str.maketrans(
                f"{decimal_separator}\u2212", ".-", f"{group_separator}' \xa0\u202f"
            )
            interpretations.append([float(text.translate(translation)) for text in texts])
    if len(interpretations) == 2 and len(separators) == 1:
        interpretations = [interpretations[1] if "," in separators else interpretations[0]]
    if len(interpretations) == 2 and interpretations[0] != interpretations[1]:
        text, *alternatives = next(
            row for row in zip(texts, *interpretations, strict=True) if row[1] != row[2]
        )
        message = (
            f"In column {name!r}, {text!r} could be {min(alternatives):g} or {max(alternatives):g}."
        )
        raise InvalidInputError(
            "ambiguous-number", message, "Give --decimal point or --decimal comma."
        )
    return (
        [
            int(number) if number.is_integer() and abs(number) < 2**53 else number
            for number in interpretations[0]
        ]
        if interpretations
        else None
    )


def _parse_dates(name: str, texts: list[str], order: DateOrder | None) -> list[str] | None:
    is_date_column = bool(_DATE_FIELD.search(name)) and not _IDENTIFIER_FIELD.search(name)
    date_matches = [
        bool(_DATE.fullmatch(text) or (len(text) < 32 and _MONTH.search(text))) for text in texts
    ]
    if is_date_column:
        short_pattern = r"(19|20)\d{6}|\d\d?([-/.])\d\d?\2\d\d( .*)?"
        if _SERIAL_DATE_FIELD.search(name):
            short_pattern += r"|[2-6]\d{4}(\.\d+)?"
        date_matches = [
            is_match or bool(re.fullmatch(short_pattern, text))
            for is_match, text in zip(date_matches, texts, strict=True)
        ]
    if not (any(date_matches) if is_date_column else all(date_matches)):
        return None
    interpretations = []
    errors = []
    for day_first in [order == "dmy"] if order else (True, False):
        parse_date = _create_date_parser(name, day_first)
        try:
            interpretations.append([parse_date(text) for text in texts])
        except ValueError as error:
            errors.append(error)
    if not interpretations and is_date_column:
        message = (
            f"In column {name!r}, {errors[0]} is not a date, or not in the order of the others."
        )
        raise InvalidInputError(
            "invalid-date", message, "Write it as 2021-12-28, or leave it empty."
        )
    # Every locale that writes dates with dots puts the day first.
    conflicts = (
        row
        for row in zip(texts, *interpretations, strict=True)
        if len(set(row[1:])) > 1 and not _DATE_LIKE.match(row[0].replace(" ", ""))
    )
    if conflict := next(conflicts, None):
        text, *alternatives = conflict
        message = f"In column {name!r}, {text!r} could be {alternatives[0]} or {alternatives[1]}."
        raise InvalidInputError(
            "ambiguous-date", message, "Give --dates dmy or mdy, or write 2021-12-28."
        )
    return interpretations[0] if interpretations else None


class _YearParser(parser.parserinfo):  # type: ignore[misc]  # dateutil is untyped
    """Reads a two-digit year as the latest such year that is not in the future."""

    def __init__(self, column: str) -> None:
        super().__init__()
        self._column = column

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if century_specified or year >= 100:
            return year
        current_year = datetime.now().year
        past_year = current_year - (current_year - year) % 100
        if past_year + 100 <= current_year + _MAX_FUTURE_YEARS:
            message = (
                f"In column {self._column!r}, the year {year:02} "
                f"could be {past_year} or {past_year + 100}."
            )
            raise InvalidInputError("ambiguous-date", message, "Write the year with four digits.")
        return past_year


def _create_date_parser(column: str, day_first: bool) -> Callable[[str], str]:
    parse = parser.parser(_YearParser(column)).parse

    def parse_text(text: str) -> datetime:
        if re.fullmatch(r"\d{5}(\.\d+)?", text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86_400))
        is_day_first = day_first and not re.match(r"\d{4}", text)
        # A missing day or year gives different results with different defaults.
        timestamp: datetime = parse(text, default=datetime(2000, 1, 1), dayfirst=is_day_first)
        if timestamp != parse(text, default=datetime(2004, 3, 2), dayfirst=is_day_first):
            raise ValueError
        # dateutil swaps day and month if the requested order is impossible.
        first_number = re.match(r"(\d\d?)[-/.] ?\d", text)
        expected_number = timestamp.day if is_day_first else timestamp.month
        if first_number and int(first_number[1]) != expected_number:
            raise ValueError
        return timestamp

    def parse_date(text: str) -> str:
        try:
            timestamp = parse_text(text)
        except ValueError, ArithmeticError:
            raise ValueError(repr(text)) from None
        return timestamp.date().isoformat() if timestamp.time() == time() else timestamp.isoformat()

    return parse_date
