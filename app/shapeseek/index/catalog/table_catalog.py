"""The catalog of a region table in this process, for one search."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.words import Phrase
from shapeseek.index.catalog.columns import Column, fold_case
from shapeseek.index.catalog.facets import FACETS
from shapeseek.index.catalog.interface import (
    BUILT_IN_FIELDS,
    Catalog,
    FieldCounts,
    KeyKind,
    KeyPage,
    LexicalMatches,
    RowMask,
    SourceCounts,
)
from shapeseek.index.catalog.region_table import RegionTable
from shapeseek.index.catalog.table_field import TableField
from shapeseek.index.catalog.text_search import FIELD_WEIGHTS, raise_lexical_scores
from shapeseek.index.catalog.word_index import extract_words


class TableCatalog(Catalog):
    """It is valid until rows are added to `table`."""

    region_keys: Array
    image_keys: Array
    page_rows: Array
    live_mask: Array

    def __init__(self, table: RegionTable) -> None:
        self._table = table
        self._row_count = len(table)
        self.region_keys = table.region_keys.values
        self.image_keys = table.image_keys.values
        self.boxes = table.boxes.values
        self.page_rows = table.page_rows.values
        self.tie_break_keys = table.tie_break_keys.values
        self.live_mask = table.is_live.values
        self.whole_mask = table.is_whole.values

        @cache
        def find_text_digests(phrase: Phrase) -> Array:
            digests = table.find_text_digests(phrase) if table.find_text_digests else []
            return np.array(digests, np.int64)

        self._find_text_digests = find_text_digests

    def fill_mask(self, value: bool) -> Array:
        return np.full(self._row_count, value)

    def match_rows(self, rows: Array) -> Array:
        mask = self.fill_mask(False)
        mask[rows] = True
        return mask

    def match_keys(self, kind: KeyKind, keys: Sequence[int] | Array) -> Array:
        if not len(keys):
            return self.fill_mask(False)
        return np.isin(self._get_keys(kind), keys)

    def match_documents(self, ids: Sequence[str]) -> Array:
        if not ids:
            return self.fill_mask(False)
        column = self._table.columns["document"]
        return column.match_rows(column.match_values(ids), self._row_count)

    def match_documents_of(self, rows: Array) -> Array:
        column = self._table.columns["document"]
        codes = column.get_first_codes(rows)
        value_mask = np.zeros(len(column.texts), bool)
        value_mask[codes[codes >= 0]] = True
        mask = column.match_rows(value_mask, self._row_count)
        if (codes < 0).any():
            mask |= self.match_keys("image", self.image_keys[rows[codes < 0]])
        return mask

    def get_page_mask(self, allowed: RowMask) -> Array:
        return self.match_rows(self.page_rows[np.asarray(allowed)])

    def list_page_rows(self, page_rows: Array, allowed: RowMask) -> Array:
        stops = np.searchsorted(self.page_rows, page_rows, "right")
        rows = np.concatenate([page_rows[:0], *map(np.arange, page_rows, stops, strict=False)])
        allowed_rows: Array = rows[allowed[rows]]
        return allowed_rows

    def list_rows(self, mask: RowMask, limit: int | None = None) -> Array:
        return np.flatnonzero(np.asarray(mask))[:limit]

    def find_rows(self, region_keys: Array) -> Array:
        return self._table.find_rows(region_keys) if len(region_keys) else np.empty(0, np.int64)

    def count_rows(self, mask: RowMask, limit: int) -> int:
        return min(int(np.count_nonzero(np.asarray(mask))), limit)

    def count_sources(self, mask: RowMask) -> SourceCounts:
        row_mask = np.asarray(mask)
        if not (region_count := int(np.count_nonzero(row_mask))):
            return SourceCounts(0, 0, 0)
        column = self._table.columns["document"]
        document_rows = column.rows.values
        document_count = np.count_nonzero(np.bincount(column.codes.values[row_mask[document_rows]]))
        without_document = row_mask.copy()
        without_document[document_rows] = False
        # The rows of one image are adjacent.
        image_count = np.count_nonzero(np.diff(self.image_keys[without_document], prepend=-1))
        return SourceCounts(int(document_count), int(image_count), region_count)

    def list_keys(
        self, kind: KeyKind, mask: RowMask, after: int, offset: int, limit: int | None
    ) -> KeyPage:
        keys = np.unique(self._get_keys(kind)[np.asarray(mask)])
        start = int(np.searchsorted(keys, after, side="right")) + offset
        return KeyPage(keys[start:][:limit], len(keys))

    def count_facets(self, mask: RowMask, limit: int | None) -> dict[str, Counter[str]]:
        rows = self.list_rows(mask)
        group_ids, group_indexes = np.unique(
            self.get_group_ids(rows, "document"), return_inverse=True
        )
        group_by_row = np.full(self._row_count, -1)
        group_by_row[rows] = group_indexes
        return {
            name: _count_groups(self._find_columns(fields), parse, group_by_row, len(group_ids))
            for name, (fields, parse) in FACETS.items()
        }

    def count_field_values(self, limit: int) -> Iterator[FieldCounts]:
        for name, column in self._table.columns.items():
            is_live = self.live_mask[column.rows.values]
            if name == "id" or not is_live.any():
                continue
            counts = np.bincount(column.codes.values[is_live])
            frequent_codes = np.flatnonzero(counts >= max(np.sort(counts)[-limit:][0], 1)).tolist()
            top_values = heapq.nsmallest(
                limit, ((-int(counts[code]), column.texts[code]) for code in frequent_codes)
            )
            yield FieldCounts(
                name,
                int(np.count_nonzero(np.diff(column.rows.values[is_live]))) + 1,
                int(np.count_nonzero(counts)),
                [(text, -count) for count, text in top_values],
            )

    def find_lexical_matches(self, text: str, allowed: RowMask) -> LexicalMatches:
        scores = np.zeros(self._row_count, np.float32)
        words = extract_words(text)
        for field, weight in FIELD_WEIGHTS.items() if words else ():
            for column in self._find_columns([field]):
                is_live = np.zeros(len(column.texts), bool)
                is_live[column.codes.values[self.live_mask[column.rows.values]]] = True
                codes_by_word, _ = column.word_index.find_codes(column.texts, words)
                frequencies = [int(np.count_nonzero(is_live[codes])) for codes in codes_by_word]
                value_count = int(np.count_nonzero(is_live))
                raise_lexical_scores(scores, column, weight, words, frequencies, value_count)
        return LexicalMatches(self.list_rows(allowed & (scores > 0)), scores)

    def create_field(self, name: str) -> TableField:
        column = self._table.columns.get(name) or Column()
        return TableField(name, column, self._row_count, self._find_text_digests)

    def list_metadata_names(self, folded_name: str | None = None) -> list[str]:
        return sorted(
            name
            for name, column in self._table.columns.items()
            if name not in BUILT_IN_FIELDS and folded_name in (None, fold_case(name))
            if self._has_live_row(column.rows.values)
        )

    def _has_live_row(self, rows: Array) -> bool:
        # The newest rows usually decide it, without a pass over the whole column.
        return bool(self.live_mask[rows[-100:]].any() or self.live_mask[rows].any())

    def _find_columns(self, fields: Sequence[str]) -> list[Column]:
        names = (found.name for field in fields for found in self.find_fields(field))
        return [self._table.columns[name] for name in names]

    def _get_keys(self, kind: KeyKind) -> Array:
        return self.image_keys if kind == "image" else self.region_keys


def _count_groups(
    columns: Sequence[Column], parse: Callable[[str], str], group_by_row: Array, group_count: int
) -> Counter[str]:
    """Return the number of groups with each parsed value, and for "" those without any."""
    index_by_value = {"": 0}
    pair_ids = [np.empty(0, np.int64)]  # value index * group_count + group index
    for column in columns:
        groups = group_by_row[column.rows.values]
        codes = column.codes.values[groups >= 0]
        value_by_code = np.zeros(len(column.texts), np.int64)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            value = parse(column.texts[code])
            value_by_code[code] = index_by_value.setdefault(value, len(index_by_value))
        column_pair_ids = value_by_code[codes] * group_count + groups[groups >= 0]
        pair_ids.append(column_pair_ids[value_by_code[codes] > 0])
    value_indexes, groups = np.divmod(np.unique(np.concatenate(pair_ids)), group_count)
    counts = np.bincount(value_indexes, minlength=len(index_by_value))
    counts[0] = group_count - len(np.unique(groups))
    return Counter({value: int(counts[index]) for value, index in index_by_value.items()})
