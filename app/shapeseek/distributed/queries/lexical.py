"""Lexical scores of titles and captions in PostgreSQL."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.distributed.queries.conditions import Condition, match_lexemes
from shapeseek.distributed.queries.fields import FieldDirectory
from shapeseek.distributed.tables import terms
from shapeseek.index.catalog.columns import Column
from shapeseek.index.catalog.interface import LexicalMatches
from shapeseek.index.catalog.text_search import raise_lexical_scores
from shapeseek.index.catalog.value_keys import TextKey
from shapeseek.index.catalog.word_index import extract_words

# The rows that are read for all words together. A more common word is ranked among a sample of its
# rows, and counts as common as the sample shows it to be.
_MAX_ROW_COUNT = 4000
_MIN_ROW_COUNT_PER_WORD = 100
_COLUMN = "lexical_values"


class _FieldStatistics(NamedTuple):
    name: str
    weight: float
    frequencies: list[int]
    value_count: int


class LexicalScorer:
    def __init__(self, directory: FieldDirectory, text: str) -> None:
        self._directory = directory
        self._reader = directory.reader
        self._words = extract_words(text)
        weights = {
            name: weight
            for folded_name, weight in terms.LEXICAL_NAMES.items()
            for name in (directory.list_names(folded_name) if self._words else ())
        }
        self._word_conditions = [
            match_lexemes("words", (terms.encode_lexical_word(name, word) for name in weights))
            for word in self._words
        ]
        self._statistics = []
        if weights:
            sample_rows, _ = self._load_rows(self._word_conditions, order="")
            self._statistics = [self._measure_field(*item, sample_rows) for item in weights.items()]

    def find_matches(self, allowed: Condition) -> LexicalMatches:
        if not self._statistics:
            return LexicalMatches(np.empty(0, np.int64), self)
        has_every_word = reduce(Condition.intersect, self._word_conditions)
        conditions = dict.fromkeys([has_every_word, *self._word_conditions])
        rows, is_truncated = self._load_rows(
            [condition.intersect(allowed) for condition in conditions], order="ORDER BY attributes"
        )
        return LexicalMatches(rows, self, is_truncated)

    def __getitem__(self, rows: Array, /) -> Array:
        scores = np.zeros(len(rows), np.float32)
        for name, weight, frequencies, value_count in self._statistics:
            column = self._build_column(name, rows)
            raise_lexical_scores(scores, column, weight, self._words, frequencies, value_count)
        return scores

    def _load_rows(self, conditions: Sequence[Condition], order: str) -> tuple[Array, bool]:
        """Return some rows of each condition, and whether any may have more."""
        table = self._reader.catalog_table
        row_count = max(_MAX_ROW_COUNT // len(conditions), _MIN_ROW_COUNT_PER_WORD)
        limit = -(-row_count // len(table.shard_ids))
        rows = []
        is_truncated = False
        with self._reader.begin():
            for condition in conditions:
                records = self._reader.fetch_from_catalog(
                    f"region_key, attributes, {_COLUMN}",
                    f"WHERE {condition.sql} {order} LIMIT {limit}",
                )
                rows.append(self._reader.store_attributes(records))
                self._directory.store_texts(_COLUMN, [(row, values) for row, _, values in records])
                is_truncated |= len(records) >= limit
        return np.unique(np.concatenate(rows)), is_truncated

    def _measure_field(self, name: str, weight: float, sample_rows: Array) -> _FieldStatistics:
        column = self._build_column(name, sample_rows)
        codes_by_word, _ = column.word_index.find_codes(column.texts, self._words)
        present = self._directory.match_present(name, TextKey.FOLDED)
        limit = _MAX_ROW_COUNT // len(self._reader.catalog_table.shard_ids)
        [(value_count,)] = self._reader.fetch_from_catalog(
            _COLUMN,
            f"WHERE {present.sql} LIMIT {limit}",
            f"SELECT count(DISTINCT value) FROM found, unnest({_COLUMN}) AS value "
            f"WHERE substr(value, 1, {terms.TAG_LENGTH}) = '{terms.get_tag(name)}'",
        )
        return _FieldStatistics(name, weight, list(map(len, codes_by_word)), value_count)

    def _build_column(self, name: str, rows: Array) -> Column:
        """Its rows are the indexes into `rows`."""
        text_lists = self._directory.list_texts(name, rows, _COLUMN)
        column = Column()
        column.add([(index, text) for index, texts in enumerate(text_lists) for text in texts])
        return column
