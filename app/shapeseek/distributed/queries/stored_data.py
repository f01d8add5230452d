"""The rows of an index table that a search has read, in an embedded index of the same kind."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.distributed.queries.reader import TableReader
from shapeseek.distributed.tables.row_writer import TargetTable
from shapeseek.index.base import ContourSearch


class LoadedRows:
    """`index` computes the distances, so that they equal those of the embedded index."""

    def __init__(self, reader: TableReader, target: TargetTable) -> None:
        assert target.definition.index_spec
        self.index = target.definition.index_spec.build()
        self._reader = reader
        self._table, self._definition = target
        self._positions: dict[int, int] = {}  # in `index`, by row

    def load_rows(self, rows: Array) -> Array:
        """Return the rows' positions in `index`. One that was just deleted is a placeholder."""
        row_list = rows.tolist()
        if new_rows := list(set(row_list).difference(self._positions)):
            self._positions.update(
                zip(
                    new_rows,
                    range(len(self._positions), len(self._positions) + len(new_rows)),
                    strict=True,
                )
            )
            self.index.add(self._fetch_vectors(new_rows))
        return np.array([self._positions[row] for row in row_list], np.int64)

    def _fetch_vectors(self, rows: Sequence[int]) -> list[Array | None]:
        has_attributes = self._definition.has_filter_columns
        columns = "attributes, data" if has_attributes else "data"
        records = self._reader.fetch_by_row(self._table, columns, rows)
        if has_attributes:
            self._reader.store_attributes(records)
        vectors = {
            record[0]: np.frombuffer(record[-1], self._definition.data_dtype)
            for record in records
            if record[-1] is not None
        }
        return list(map(vectors.get, rows))


class DistributedContourSearch:
    def __init__(self, reader: TableReader, target: TargetTable) -> None:
        self._loaded = LoadedRows(reader, target)

    def compute_distances(self, packed_query: bytes, rows: Array) -> Array:
        index = cast("ContourSearch", self._loaded.index)
        return index.compute_distances(packed_query, self._loaded.load_rows(rows))
