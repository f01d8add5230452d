"""Nearest-neighbor search on the shards: by HNSW, or exactly where a filter passes few rows."""

import math
from collections import Counter
from copy import copy
from typing import NamedTuple, Self, cast

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.distributed.queries.catalog import DistributedCatalog
from shapeseek.distributed.queries.conditions import FALSE, TRUE
from shapeseek.distributed.queries.reader import ConditionMask, TableReader, as_condition_mask
from shapeseek.distributed.queries.stored_data import LoadedRows
from shapeseek.distributed.tables.definitions import VectorType
from shapeseek.distributed.tables.row_encoding import SAMPLE_KEY_COUNT
from shapeseek.distributed.tables.row_writer import TargetTable
from shapeseek.features.descriptor import Metric
from shapeseek.index.base import VectorSearch
from shapeseek.index.catalog.interface import RowMask

_OPERATORS = {"l1": "<+>", "l2": "<->"}
_EXTRA_CANDIDATE_COUNT = 4  # they compensate for 16-bit rounding
# A shard holds about 1/n of the nearest rows, and is asked for this many standard deviations more.
# Fewer repeat more searches.
_SHARE_DEVIATIONS = 3
_MIN_SHARD_LIMIT = 32
# To return k of m passing rows, HNSW visits about k n / m of a shard's n, and an exact scan m. So
# the exact scan is faster up to m = this factor times sqrt(k n).
_EXACT_SCAN_FACTOR = 2
_MIN_EXACT_SCAN_COUNT = 5000  # rows of a shard, which cost as much as one HNSW search
_EXPECTED_SAMPLE_COUNT = 20  # rows at that boundary. More estimates better, and more slowly
_SCAN_BATCH_SIZE = 5000


class ShardPlan(NamedTuple):
    is_exact: bool
    limit: int


class DistributedVectorSearch:
    def __init__(
        self, reader: TableReader, catalog: DistributedCatalog, target: TargetTable
    ) -> None:
        self._reader = reader
        self._catalog = catalog
        self._target = target
        self._table, self._definition = target
        self._loaded = LoadedRows(reader, target)
        self._is_exact = not self._table.is_approximate

    @property
    def placeholder_mask(self) -> RowMask:
        assert self._definition.index_spec
        if self._definition.index_spec.embedding_signature:
            return self._catalog.pending_mask
        return self._catalog.fill_mask(False)

    def as_exact(self) -> Self:
        exact = copy(self)
        exact._is_exact = True
        return exact

    def get_vectors(self, rows: Array) -> Array:
        positions = self._loaded.load_rows(rows)
        return cast("VectorSearch", self._loaded.index).get_vectors(positions)

    def compute_distances(self, query: Array, metric: Metric, rows: Array) -> Array:
        return _compute_distances(self._loaded, query, metric, rows)

    def search(self, query: Array, k: int, metric: Metric, allowed: RowMask) -> Array:
        mask = as_condition_mask(allowed)
        if mask.condition == FALSE:
            return np.empty(0, np.int64)
        if self._definition.vector_type is None:
            return self._scan_rows(query, k, metric, mask)
        count = k + _EXTRA_CANDIDATE_COUNT
        with self._reader.begin():
            rows = self._find_candidates(self._definition.vector_type, query, count, metric, mask)
            self._loaded.load_rows(rows)
        mask.min_count = max(mask.min_count, len(rows))
        if len(rows) < count:
            # Rows that were written since then must not make a complete result look incomplete.
            mask.min_count = len(rows)
            mask.is_counted = True
        return rows[np.argsort(self.compute_distances(query, metric, rows), kind="stable")[:k]]

    def _find_candidates(
        self, vector_type: VectorType, query: Array, count: int, metric: Metric, mask: ConditionMask
    ) -> Array:
        """Return the `count` nearest rows, or all if there are fewer."""
        distance = f"embedding {_OPERATORS[metric]} {vector_type.format_literal(query)}"
        plans = self._plan_shards(count, metric == vector_type.metric, mask)
        while True:
            records = self._reader.fetch_rows(self.format_query(distance, plans, mask))
            shard_counts = Counter(shard_id for _, shard_id in records)
            selected_counts = Counter(shard_id for _, shard_id in records[:count])
            revised_plans = {
                shard_id: _revise_plan(
                    plan, shard_counts[shard_id], selected_counts[shard_id], count
                )
                for shard_id, plan in plans.items()
            }
            if revised_plans == plans:
                return np.array([row for row, _ in records[:count]], np.int64)
            plans = revised_plans

    def format_query(self, distance: str, plans: dict[int, ShardPlan], mask: ConditionMask) -> str:
        """GROUP BY makes a shard return the distance. Otherwise it would return the vector."""
        queries = []
        for shard_id, (is_exact, limit) in plans.items():
            order = f"({distance}) + 0" if is_exact else distance  # an expression has no index
            condition = mask.condition.sql if is_exact else mask.get_unindexed_sql()
            queries.append(
                f"(SELECT region_key, {order} AS distance, {shard_id} AS shard_id "
                f"FROM {self._table.get_partition_name(shard_id)} WHERE {condition} "
                f"GROUP BY 2, 1 ORDER BY 2 LIMIT {limit})"
            )
        return (
            f"WITH found AS MATERIALIZED ({' UNION ALL '.join(queries)}) "
            "SELECT region_key, shard_id FROM found WHERE distance IS NOT NULL ORDER BY distance"
        )

    def _plan_shards(
        self, count: int, has_index: bool, mask: ConditionMask
    ) -> dict[int, ShardPlan]:
        shard_ids = self._table.shard_ids
        share = count / len(shard_ids)
        limit = max(math.ceil(share + _SHARE_DEVIATIONS * math.sqrt(share)), _MIN_SHARD_LIMIT)
        limit = min(limit, count)
        if self._is_exact or not has_index:
            return dict.fromkeys(shard_ids, ShardPlan(is_exact=True, limit=count))
        shard_row_count = max(self._table.row_count / len(shard_ids), 1)
        max_exact_count = max(
            _EXACT_SCAN_FACTOR * math.sqrt(limit * shard_row_count), _MIN_EXACT_SCAN_COUNT
        )
        if self._passes_few_rows(mask, max_exact_count * len(shard_ids)):
            return dict.fromkeys(shard_ids, ShardPlan(is_exact=True, limit=count))
        return dict.fromkeys(shard_ids, ShardPlan(is_exact=False, limit=limit))

    def _passes_few_rows(self, mask: ConditionMask, max_count: float) -> bool:
        """Estimate from a sample whether fewer than `max_count` rows pass."""
        if self._table.row_count < max_count:
            return True
        if mask.condition == TRUE:
            return False
        fraction = min(_EXPECTED_SAMPLE_COUNT / max_count, 1)
        passing_rows = self._reader.fetch_rows(
            f"SELECT sample_key FROM {self._table.get_parent_name()} "
            f"WHERE sample_key < {int(fraction * SAMPLE_KEY_COUNT)} AND {mask.get_unindexed_sql()}"
        )
        return len(passing_rows) < fraction * max_count

    def _scan_rows(self, query: Array, k: int, metric: Metric, mask: ConditionMask) -> Array:
        """Compute a distance that pgvector lacks in this process, one batch of rows at a time."""
        best_rows = np.empty(0, np.int64)
        best_distances = np.empty(0)
        after = 0
        while len(rows := self._list_next_rows(mask, after)):
            reader = self._reader.create_sibling()  # so that no batch is kept
            distances = _compute_distances(LoadedRows(reader, self._target), query, metric, rows)
            after = int(rows[-1])
            best_distances = np.append(best_distances, distances)
            order = np.argsort(best_distances, kind="stable")[:k]
            best_rows = np.append(best_rows, rows)[order]
            best_distances = best_distances[order]
        return best_rows

    def _list_next_rows(self, mask: ConditionMask, after: int) -> Array:
        records = self._reader.fetch_from_catalog(
            "region_key",
            f"WHERE {mask.condition.sql} AND region_key > {after} "
            f"ORDER BY 1 LIMIT {_SCAN_BATCH_SIZE}",
        )
        return np.sort(np.array([row for (row,) in records], np.int64))[:_SCAN_BATCH_SIZE]


def _compute_distances(loaded: LoadedRows, query: Array, metric: Metric, rows: Array) -> Array:
    positions = loaded.load_rows(rows)
    return cast("VectorSearch", loaded.index).compute_distances(query, metric, positions)


def _revise_plan(plan: ShardPlan, row_count: int, selected_count: int, count: int) -> ShardPlan:
    """A shard returned `row_count` rows, and `selected_count` of them are among the nearest."""
    if row_count < plan.limit:  # an HNSW scan ends early if the passing rows are far away
        return ShardPlan(is_exact=True, limit=count)
    if selected_count == plan.limit:
        return plan._replace(limit=count)
    return plan
