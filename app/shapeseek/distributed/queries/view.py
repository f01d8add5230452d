"""A collection's tables in PostgreSQL, as one search sees them."""

from collections.abc import Mapping
from copy import copy

from shapeseek.distributed.queries.catalog import DistributedCatalog
from shapeseek.distributed.queries.local_search import DistributedLocalSearch
from shapeseek.distributed.queries.reader import TableReader
from shapeseek.distributed.queries.stored_data import DistributedContourSearch
from shapeseek.distributed.queries.vector_search import DistributedVectorSearch
from shapeseek.distributed.tables.definitions import TableKind
from shapeseek.distributed.tables.row_writer import TargetTable
from shapeseek.index.factory import IndexSpec


class DistributedView:
    max_exhaustive_row_count = 2000

    def __init__(self, reader: TableReader, targets: Mapping[IndexSpec, TargetTable]) -> None:
        self.catalog = DistributedCatalog(reader)
        self._vector_indexes: dict[IndexSpec, DistributedVectorSearch] = {}
        self._local_indexes: dict[IndexSpec, DistributedLocalSearch] = {}
        self._contour_indexes: dict[IndexSpec, DistributedContourSearch] = {}
        for spec, target in targets.items():
            if target.definition.kind is TableKind.VECTORS:
                self._vector_indexes[spec] = DistributedVectorSearch(reader, self.catalog, target)
            elif target.definition.kind is TableKind.LOCAL_FEATURES:
                self._local_indexes[spec] = DistributedLocalSearch(reader, target.table)
            else:
                self._contour_indexes[spec] = DistributedContourSearch(reader, target)

    def get_vector_index(self, index_spec: IndexSpec) -> DistributedVectorSearch:
        return self._vector_indexes[index_spec]

    def get_local_index(self, index_spec: IndexSpec) -> DistributedLocalSearch:
        return self._local_indexes[index_spec]

    def get_contour_index(self, index_spec: IndexSpec) -> DistributedContourSearch:
        return self._contour_indexes[index_spec]

    def as_exact(self) -> DistributedView:
        exact = copy(self)
        exact._vector_indexes = {
            spec: index.as_exact() for spec, index in self._vector_indexes.items()
        }
        return exact
