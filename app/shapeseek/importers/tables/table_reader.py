"""CSV as spreadsheets save it, and JSON Lines, as rows of named values."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.parsing import parse_json

_MAX_HEADER_ROW = 30  # title rows may precede the header
_SNIFF_LENGTH = 80  # JSON Lines may start with a comment or a code fence, which then fails alone


class Row(NamedTuple):
    line: int
    values: dict[str, Any]
    error_message: str | None = None
    headings: Sequence[str] = ()  # with those of the empty cells, which `values` omits


def normalize_heading(heading: str) -> str:
    """
    >>> normalize_heading(" Priority Date "), normalize_heading("Width (mm)")
    ('priority_date', 'width_mm')
    """
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def read_table(text: str, key_headings: Collection[str]) -> list[Row]:
    """Parse `text`. The first row with one of `key_headings` is the header."""
    text = text.replace("\xa0", " ")  # text pasted from a web page has no-break spaces
    if re.search(r'^\[?\s*\{\s*"', text[:_SNIFF_LENGTH], re.MULTILINE):
        if text.lstrip().startswith("["):
            message = "It is one JSON array, not JSON Lines."
            raise InvalidInputError("invalid-table", message, "Write one object on each line.")
        return [
            _parse_json_row(line_number, line)
            for line_number, line in enumerate(re.split(r"\r\n?|\n", text), 1)
            if line.strip()
        ]
    # Sorted by preference: several columns, then the earliest line, then the most columns.
    headers = [
        (len(row) == 1, line, -len(row), separator)
        for separator in ",;\t|"
        for line, row in islice(_iterate_records(text, separator, strict=False), _MAX_HEADER_ROW)
        if any(normalize_heading(cell) in key_headings for cell in row)
    ]
    if not headers:
        raise InvalidInputError(
            "no-header",
            "No row names a `file` column or a `document` column.",
            "Put the column names in a row above the data.",
        )
    _, header_line, _, separator = min(headers)
    records = [record for record in _iterate_records(text, separator) if record[0] >= header_line]
    _, header = records.pop(0)
    names = [normalize_heading(cell) for cell in header]
    if duplicates := {name for name in names if name and names.count(name) > 1}:
        raise InvalidInputError(
            "invalid-table", f"The column {duplicates.pop()!r} occurs twice.", "Rename one."
        )
    rows = []
    for line, cells in records:
        is_header = [normalize_heading(cell) for cell in cells] == names  # in concatenated files
        if any(cells) and not is_header:
            values = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
            has_extra_cells = any(cells[len(names) :])
            error_message = "It has more cells than the header." if has_extra_cells else None
            rows.append(Row(line, values, error_message, names))
    return rows


def _iterate_records(
    text: str, separator: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=False
    )
    try:
        for cells in reader:
            if strict and any(
                cell.count("\n") > 1 and cell.count(separator) > 3 for cell in cells[-1:]
            ):
                raise csv.Error("a quotation mark is never closed")
            yield reader.line_num, [re.sub(r'^="(.*)"$', r"\1", cell.strip()) for cell in cells]
    except csv.Error as error:
        if strict:
            message = f"Up to line {reader.line_num}: {error}."
            raise InvalidInputError("invalid-table", message, "Save it again as CSV.") from None


def _parse_json_row(line: int, text: str) -> Row:
    try:
        values = parse_json(text)
    except InvalidInputError as error:
        return Row(line, {}, error.cause)
    if not isinstance(values, dict):
        return Row(line, {}, "It is not a JSON object.")
    cleaned = {
        normalize_heading(key): value.strip() if isinstance(value, str) else value
        for key, value in values.items()
    }
    return Row(line, {name: value for name, value in cleaned.items() if value not in (None, "")})
