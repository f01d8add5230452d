"""A field of a region table. A condition is evaluated once for each distinct value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.words import Phrase, compute_text_digest
from shapeseek.index.catalog.columns import Column
from shapeseek.index.catalog.value_keys import (
    NUMBER_PARSERS,
    TEXT_PARSERS,
    NumberKey,
    TextKey,
    ValueKey,
)


@dataclass(frozen=True)
class TableField:
    name: str
    column: Column = field(compare=False)
    row_count: int = field(compare=False)
    find_text_digests: Callable[[Phrase], Array] = field(compare=False)

    def match_present(self, key: ValueKey = TextKey.FOLDED) -> Array:
        if key is TextKey.FOLDED:
            return self._match_rows(np.ones(len(self.column.texts), bool))
        if isinstance(key, NumberKey):
            return self._match_rows(~np.isnan(self.column.parse_values(NUMBER_PARSERS[key])))
        return self._match_rows(self._parse_texts(key) != "")

    def match_values(self, key: TextKey, values: Sequence[str]) -> Array:
        if key is TextKey.EXACT:
            return self._match_rows(self.column.match_values(values))
        if key is TextKey.FOLDED:
            return self._match_rows(self.column.match_ignoring_case(values))
        return self._match_rows(np.isin(self._parse_texts(key), list(filter(None, values))))

    def match_prefixes(self, key: TextKey, prefixes: Sequence[str]) -> Array:
        texts = self._parse_texts(key)
        value_mask = np.zeros(len(texts), bool)
        for prefix in prefixes:
            value_mask |= np.strings.startswith(texts, prefix)
        return self._match_rows(value_mask & (texts != ""))

    def match_phrase(self, phrase: Phrase) -> Array:
        """The database returns digests of texts rather than rows, so that a value which an image
        or region overrides does not match."""
        digests = self.column.parse_values(compute_text_digest)
        return self._match_rows(np.isin(digests, self.find_text_digests(phrase)))

    def match_number_range(self, key: NumberKey, start: float, stop: float) -> Array:
        numbers = self.column.parse_values(NUMBER_PARSERS[key])
        return self._match_rows((numbers >= start) & (numbers < stop))

    def match_code_range(self, start: str, stop: str) -> Array:
        keys = self._parse_texts(TextKey.SORT_KEY)
        return self._match_rows((keys >= start) & (keys < stop))

    def list_texts(self, rows: Array) -> list[list[str]]:
        return list(map(self.column.list_texts, rows.tolist()))

    def get_first_codes(self, rows: Array) -> Array:
        return self.column.get_first_codes(rows)

    def _parse_texts(self, key: TextKey) -> Array:
        if not self.column.texts:
            return np.empty(0, str)
        return self.column.parse_values(TEXT_PARSERS[key])

    def _match_rows(self, value_mask: Array) -> Array:
        if not value_mask.any():
            return np.zeros(self.row_count, bool)
        return self.column.match_rows(value_mask, self.row_count)
