"""The indexes of one collection as a search sees them, wherever they are stored."""

from typing import Protocol

from shapeseek.index.base import ContourSearch, VectorSearch
from shapeseek.index.catalog.interface import Catalog
from shapeseek.index.factory import IndexSpec
from shapeseek.index.local_search import LocalFeatureSearch


class IndexView(Protocol):
    """Each `index_spec` must be among those that the view was acquired with."""

    @property
    def catalog(self) -> Catalog: ...

    @property
    def max_exhaustive_row_count(self) -> int:
        """Up to this many rows, reading all vectors is faster than a search for each of many."""

    def get_vector_index(self, index_spec: IndexSpec) -> VectorSearch: ...
    def get_local_index(self, index_spec: IndexSpec) -> LocalFeatureSearch: ...
    def get_contour_index(self, index_spec: IndexSpec) -> ContourSearch: ...

    def as_exact(self) -> IndexView:
        """Return a view whose indexes search exhaustively."""
