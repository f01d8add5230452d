"""The search for keypoints with similar codes on the shards. Verification runs in this process."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.distributed.queries.conditions import FALSE
from shapeseek.distributed.queries.reader import ConditionMask, TableReader, as_condition_mask
from shapeseek.distributed.tables.registry import IndexTable
from shapeseek.distributed.tables.row_writer import format_keys
from shapeseek.distributed.tables.schema import MAX_PROBE_COUNT
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.inverted import MAX_HAMMING_DISTANCE, MAX_MATCH_COUNT
from shapeseek.index.local_features import LocalFeatureIndex
from shapeseek.index.local_search import CodeMatches, LocalFeatureSearch

# With up to this many allowed rows, reading their pages is faster than probing the postings.
_MAX_LOADED_ROW_COUNT = 800
_FLIP_BITS = 5  # a probe is a code's index, then which bit of its word to flip, where 0 is none
_MATCH_DTYPE = np.dtype([("probe", ">i4"), ("row", ">i8"), ("code", ">u8"), ("keypoint", ">i2")])


class DistributedLocalSearch(LocalFeatureSearch):
    def __init__(self, reader: TableReader, table: IndexTable) -> None:
        self._reader = reader
        self._table = table
        self._packed_features: dict[int, Array] = {}
        # For the most recent mask: None if it passes too many rows to load.
        self._loaded: tuple[RowMask, tuple[LocalFeatureIndex, list[int]] | None] | None = None

    def list_packed_features(self, rows: Sequence[int]) -> list[Array]:
        new_rows = list(set(rows).difference(self._packed_features))
        self._packed_features |= dict.fromkeys(new_rows, np.empty(0, np.uint8))
        for row, data in self._reader.fetch_by_row(self._table, "data", new_rows):
            self._packed_features[row] = np.frombuffer(data, np.uint8)
        return [self._packed_features[row] for row in rows]

    def search_codes(self, codes: Array, allowed: RowMask) -> CodeMatches:
        if not self._loaded or self._loaded[0] is not allowed:
            self._loaded = allowed, self._load_pages(as_condition_mask(allowed))
        if loaded := self._loaded[1]:
            index, rows = loaded
            return CodeMatches(index.search_codes(codes, np.ones(len(rows), bool)).matches, rows)
        self._packed_features.clear()  # so that a query of many pages does not accumulate them
        return self._search_postings(codes, allowed)

    def _load_pages(self, mask: ConditionMask) -> tuple[LocalFeatureIndex, list[int]] | None:
        records = []
        if mask.condition != FALSE:
            clauses = f"WHERE {mask.condition.sql} LIMIT {_MAX_LOADED_ROW_COUNT + 1}"
            records = self._reader.fetch_from_catalog(f"{mask.key_column}, is_whole", clauses)
        if len(records) > _MAX_LOADED_ROW_COUNT:
            return None
        rows = sorted({row for row, _ in records})
        index = LocalFeatureIndex()
        index.add(list(self.list_packed_features(rows)))
        return index, rows

    def _search_postings(self, codes: Array, allowed: RowMask) -> CodeMatches:
        with self._reader.begin():
            [(word_bits, stop_words)] = self._reader.fetch_rows(
                f"SELECT word_bits, stop_words FROM shapeseek.tables WHERE id = {self._table.id} "
                "UNION ALL SELECT 1, '{}' LIMIT 1"
            )
            batches = [
                self._probe_postings(batch, word_bits, stop_words)
                for batch in batched(codes.view(np.int64).tolist(), MAX_PROBE_COUNT >> _FLIP_BITS)
            ]
            found = np.concatenate([np.empty(0, _MATCH_DTYPE), *batches], dtype=_MATCH_DTYPE)
            rows, row_indexes = np.unique(found["row"].astype(np.int64), return_inverse=True)
            is_allowed = allowed[rows][row_indexes]
        batch_offsets = np.repeat(
            MAX_PROBE_COUNT * np.arange(len(batches)), list(map(len, batches))
        )
        code_indexes = (found["probe"] + batch_offsets) >> _FLIP_BITS
        distances = np.bitwise_count(found["code"] ^ codes[code_indexes])
        matches = np.stack([code_indexes, row_indexes, found["keypoint"], distances], axis=1)
        return CodeMatches(matches[is_allowed].astype(np.int32), rows.tolist())

    def _probe_postings(self, codes: Sequence[int], word_bits: int, stop_words: list[int]) -> Array:
        """Scan each code's posting list, and those whose word differs by one bit."""
        suffix_bits = 64 - word_bits
        suffix_mask = (1 << suffix_bits) - 1
        code = f"({format_keys(codes)})[(probe >> {_FLIP_BITS}) + 1]"
        flip = f"(probe & {(1 << _FLIP_BITS) - 1})"
        variant = f"({code} # (1::bigint << ({flip} + {suffix_bits - 1})))"
        word = f"({variant} & ({~suffix_mask})::bigint)"
        union = self._table.select_from_each_shard(
            "probe, region_key, code, keypoint",
            f"WHERE probe < {len(codes) << _FLIP_BITS} AND {flip} <= {word_bits} "
            f"AND {word} <> ALL ({format_keys(stop_words)}) "
            f"AND code BETWEEN {word} AND ({variant} | {suffix_mask}::bigint) "
            f"AND bit_count((code # {code})::bit(64)) <= {MAX_HAMMING_DISTANCE} "
            f"LIMIT {MAX_MATCH_COUNT // len(self._table.shard_ids)}",
            "probes",
        )
        [(packed,)] = self._reader.fetch_rows(
            f"WITH found AS MATERIALIZED ({union}) SELECT string_agg(int4send(probe) || "
            "int8send(region_key) || int8send(code) || int2send(keypoint), '') FROM found"
        )
        return np.frombuffer(packed or b"", _MATCH_DTYPE)
