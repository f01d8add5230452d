"""One search's queries on a collection's tables, and the rows' attributes that it has read.

A row is identified by its region key.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapeseek.core.arrays import Array, GrowableArray
from shapeseek.distributed.coordinator import Connection, Coordinator
from shapeseek.distributed.queries.conditions import FALSE, TRUE, Condition
from shapeseek.distributed.tables.registry import IndexTable
from shapeseek.distributed.tables.row_encoding import ATTRIBUTES_DTYPE
from shapeseek.distributed.tables.row_writer import format_keys


class TableReader:
    """It holds a connection only while it queries, never while the search computes."""

    def __init__(self, coordinator: Coordinator, catalog_table: IndexTable) -> None:
        self.catalog_table = catalog_table
        self._coordinator = coordinator
        self._connection: Connection | None = None
        self._attributes = GrowableArray(ATTRIBUTES_DTYPE)
        self._positions: dict[int, int] = {}  # in `_attributes`, by row
        self._absent_rows: set[int] = set()

    def create_sibling(self) -> TableReader:
        """Return a reader of the same tables that has read nothing yet."""
        return TableReader(self._coordinator, self.catalog_table)

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        """The queries in the block see one state of each shard."""
        if self._connection:
            yield self._connection
            return
        with self._coordinator.begin() as self._connection:
            try:
                yield self._connection
            finally:
                self._connection = None

    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.begin() as connection:
            return connection.execute(query, binary=True).fetchall()

    def fetch_by_row(
        self, table: IndexTable, columns: str, rows: Sequence[int]
    ) -> list[tuple[Any, ...]]:
        """Return `region_key` and `columns` of those of `rows` that exist."""
        if not rows:
            return []
        return self.fetch_rows(
            f"SELECT region_key, {columns} FROM {table.get_parent_name()} "
            f"WHERE region_key = ANY ({format_keys(rows)})"
        )

    def fetch_from_catalog(
        self, columns: str, clauses: str, query: str = ""
    ) -> list[tuple[Any, ...]]:
        """Apply `clauses` on each shard, and then `query` to the union, which it calls `found`."""
        union = self.catalog_table.select_from_each_shard(columns, clauses)
        # Without MATERIALIZED, the planner would merge the queries and ask the shards in turn.
        return self.fetch_rows(f"WITH found AS MATERIALIZED ({union}) {query}" if query else union)

    def store_attributes(self, records: Sequence[tuple[Any, ...]]) -> Array:
        """Each record starts with `region_key` and `attributes`. Return their rows."""
        rows = [record[0] for record in records]
        first = len(self._attributes)
        self._positions.update(zip(rows, range(first, first + len(rows)), strict=True))
        packed = b"".join(record[1] for record in records)
        self._attributes.extend(np.frombuffer(packed, ATTRIBUTES_DTYPE))
        return np.array(rows, np.int64)

    def load_attributes(self, rows: Array) -> Array:
        """A row that was deleted during the search counts as an image and page of its own."""
        row_list = rows.tolist()
        if new_rows := list(set(row_list).difference(self._positions)):
            self.store_attributes(self.fetch_by_row(self.catalog_table, "attributes", new_rows))
            absent_rows = set(new_rows).difference(self._positions)
            self._absent_rows |= absent_rows
            self.store_attributes(
                [
                    (row, np.array((0, row, row, -1 - row, 0), ATTRIBUTES_DTYPE).tobytes())
                    for row in absent_rows
                ]
            )
        return self._attributes.values[[self._positions[row] for row in row_list]]

    def find_rows(self, region_keys: Array) -> Array:
        self.load_attributes(region_keys)
        return np.where(np.isin(region_keys, list(self._absent_rows)), -1, region_keys)


@dataclass(frozen=True)
class AttributeValues:
    reader: TableReader
    name: str

    def __getitem__(self, rows: Array, /) -> Array:
        return self.reader.load_attributes(rows)[self.name].astype(np.int64)


class RegionKeys:
    def __getitem__(self, rows: Array, /) -> Array:
        return rows


@dataclass(eq=False)
class ConditionMask:
    """The values of `key_column` in the rows that meet `condition`."""

    reader: TableReader
    condition: Condition
    key_column: str = "region_key"
    min_count: int = 0  # the rows that earlier queries have shown it to have
    is_counted: bool = False  # whether `min_count` is all of them

    def __and__(self, other: ConditionMask, /) -> ConditionMask:
        condition = self.condition.intersect(other.condition)
        return self if condition == self.condition else ConditionMask(self.reader, condition)

    def __or__(self, other: ConditionMask, /) -> ConditionMask:
        return ConditionMask(self.reader, self.condition.unite(other.condition))

    def __invert__(self) -> ConditionMask:
        return ConditionMask(self.reader, self.condition.negate())

    def __getitem__(self, rows: Array, /) -> Array:
        if self.condition in (TRUE, FALSE) or not len(rows):
            return np.full(len(rows), self.condition == TRUE)
        keys = format_keys(np.unique(rows).tolist())
        clauses = f"WHERE {self.key_column} = ANY ({keys}) AND {self.get_unindexed_sql()}"
        found = self.reader.fetch_from_catalog(self.key_column, clauses)
        return np.isin(rows, [key for (key,) in found])

    def any(self) -> bool:
        return self.count_rows(1) > 0

    def get_unindexed_sql(self) -> str:
        """Return the condition in a form that is evaluated on the rows that another index finds."""
        return f"CASE WHEN {self.condition.sql} THEN true ELSE false END"

    def count_rows(self, limit: int) -> int:
        if self.condition != FALSE and not self.is_counted and self.min_count < limit:
            # `is_whole` is in no index, so that an unindexed condition scans the table itself.
            [(self.min_count,)] = self.reader.fetch_from_catalog(
                "is_whole",
                f"WHERE {self.condition.sql} LIMIT {limit}",
                "SELECT count(*) FROM found",
            )
            self.is_counted = self.min_count < limit
        return min(self.min_count, limit)


def as_condition_mask(mask: object) -> ConditionMask:
    assert isinstance(mask, ConditionMask)
    return mask
