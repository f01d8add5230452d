"""Dictionary-encoded columns of labels and metadata, so that filters run inside a search."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

import numpy as np
import orjson

from shapeseek.core.arrays import Array, GrowableArray, kernel
from shapeseek.index.catalog.word_index import WordIndex
from shapeseek.index.snapshot_format import StateDict, get_array, get_growable_array

SECONDS_PER_DAY = 86_400
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def normalize_value(value: object) -> str:
    """Return a canonical string, so that 12, 12.0 and "12" are equal."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def parse_number(text: str) -> float:
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def parse_timestamp(text: str) -> float:
    """Return the Unix time of an ISO 8601 date or time, or NaN. The default zone is UTC."""
    try:
        timestamp = datetime.fromisoformat(text)
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()
    except ValueError, OverflowError:
        return math.nan


def flatten_field(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Yield (name, text) pairs. A list gives several values; an object gives dotted names."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from flatten_field(f"{name}.{key}", child)
    elif isinstance(value, list):
        for child in value:
            yield from flatten_field(name, child)
    elif value is not None and value != "":
        yield name, normalize_value(value)


class Column:
    """One field as (row, code) entries in row order. A code is an index into `texts`."""

    def __init__(self) -> None:
        self.rows = GrowableArray(np.int32)
        self.codes = GrowableArray(np.int32)
        self.texts: list[str] = []
        self.word_index = WordIndex()
        self._code_by_text: dict[str, int] = {}
        # Built on demand for the first `_folded_count` texts, and only where folding changes them.
        self._codes_by_folded_text: dict[str, set[int]] = {}
        self._folded_count = 0
        self._parsed_values: dict[Callable[[str], object], Array] = {}

    def state_dict(self) -> StateDict:
        texts = np.frombuffer(orjson.dumps(self.texts), np.uint8)
        return {"rows": self.rows, "codes": self.codes, "texts": texts}

    def load_state_dict(self, state: StateDict) -> None:
        self.rows = get_growable_array(state, "rows", self.rows)
        self.codes = get_growable_array(state, "codes", self.codes)
        self.texts = orjson.loads(get_array(state, "texts").data)
        self._code_by_text = dict(zip(self.texts, range(len(self.texts)), strict=True))

    def add(self, entries: list[tuple[int, str]]) -> None:
        for _, text in entries:
            if self._code_by_text.setdefault(text, len(self.texts)) == len(self.texts):
                self.texts.append(text)
        self.rows.extend([row for row, _ in entries])
        self.codes.extend([self._code_by_text[text] for _, text in entries])

    def match_values(self, texts: Iterable[str]) -> Array:
        """Return a mask of the distinct values that are in `texts`."""
        value_mask = np.zeros(len(self.texts), bool)
        value_mask[[self._code_by_text[text] for text in texts if text in self._code_by_text]] = (
            True
        )
        return value_mask

    def match_ignoring_case(self, texts: Iterable[str]) -> Array:
        """Return a mask of the distinct values that are in `texts`, ignoring case."""
        for code in range(self._folded_count, len(self.texts)):
            if (folded := fold_case(self.texts[code])) != self.texts[code]:
                self._codes_by_folded_text.setdefault(folded, set()).add(code)
        self._folded_count = len(self.texts)
        folded_texts = list(map(fold_case, texts))
        value_mask = self.match_values(folded_texts)
        for folded in folded_texts:
            value_mask[list(self._codes_by_folded_text.get(folded, ()))] = True
        return value_mask

    def list_texts(self, row: int) -> list[str]:
        start, stop = np.searchsorted(self.rows.values, np.array([row, row + 1], np.int32))
        return [self.texts[code] for code in self.codes.values[start:stop]]

    def parse_values(self, parse: Callable[[str], object]) -> Array:
        """Return `parse(text)` for each distinct value. The results are cached."""
        values = self._parsed_values.get(parse)
        if values is None:
            values = np.array([parse(text) for text in self.texts])
        elif len(values) < len(self.texts):
            values = np.concatenate([values, [parse(text) for text in self.texts[len(values) :]]])
        self._parsed_values[parse] = values
        return values

    def match_rows(self, value_mask: Array, row_count: int) -> Array:
        """Return a mask of the rows that have a distinct value set in `value_mask`."""
        return _match_rows(self.rows.values, self.codes.values, value_mask, row_count)

    def get_first_codes(self, rows: Array) -> Array:
        """Return the code of each row's first value, or -1."""
        if not len(self.rows):
            return np.full(len(rows), -1)
        positions = np.minimum(
            np.searchsorted(self.rows.values, rows.astype(np.int32)), len(self.rows) - 1
        )
        return np.where(self.rows.values[positions] == rows, self.codes.values[positions], -1)

    def get_first_texts(self, rows: Array) -> Array:
        """Return each row's first value, or None."""
        return np.array(
            [self.texts[code] if code >= 0 else None for code in self.get_first_codes(rows)], object
        )


@kernel
def _match_rows(rows: Array, codes: Array, value_mask: Array, row_count: int) -> Array:
    row_mask = np.zeros(row_count, np.bool_)
    for i in range(len(rows)):
        row_mask[np.uint32(rows[i])] |= value_mask[np.uint32(codes[i])]
    return row_mask
