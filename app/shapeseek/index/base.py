"""The interfaces of indexes. A vector is identified by its row: its position in insertion order."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import Metric
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.snapshot_format import StateDict


class Index(Protocol):
    """Searches may run concurrently with each other, but not with `add`."""

    def add(self, vectors: Sequence[Array | None]) -> None:
        """Append rows. None is a placeholder for a row that no search will allow."""

    def as_exact(self) -> Self:
        """Return a view of the same rows that uses no approximate search."""

    def state_dict(self) -> StateDict:
        """Return the arrays for a snapshot. An approximate index is trained at this point."""

    def load_state_dict(self, state: StateDict) -> None:
        """Load `state` into this empty index. Raise ValueError if it is incompatible."""


class VectorIndex(Index, Protocol):
    """An index for nearest-neighbor search."""

    def search(self, query: Array, k: int, metric: Metric, allowed: Array) -> Array:
        """Return the `k` nearest rows among those set in the mask `allowed`, in any order.

        An approximate index may substitute more distant rows, but never returns fewer.
        """

    def compute_distances(self, query: Array, metric: Metric, rows: Array) -> Array:
        """Return the exact distance from `query` to each of `rows`."""


class ExactIndex:
    """Base class of indexes that have no approximate mode."""

    def as_exact(self) -> Self:
        return self


class BruteForceIndex(ExactIndex):
    """Base class of indexes that search by computing the distance to each allowed row."""

    def compute_distances(self, query: Array, metric: Metric, rows: Array) -> Array:
        raise NotImplementedError

    def search(self, query: Array, k: int, metric: Metric, allowed: Array) -> Array:
        rows = np.flatnonzero(allowed)
        if k >= len(rows):
            return rows
        return rows[np.argpartition(self.compute_distances(query, metric, rows), k)[:k]]


class VectorSearch(Protocol):
    """The queries of a `VectorIndex`, which a distributed index answers too."""

    @property
    def placeholder_mask(self) -> RowMask:
        """The rows whose embedding is pending."""

    def search(self, query: Array, k: int, metric: Metric, allowed: RowMask) -> Array: ...
    def compute_distances(self, query: Array, metric: Metric, rows: Array) -> Array: ...

    def get_vectors(self, rows: Array) -> Array:
        """Return shape (len(rows), length). Only dense vectors can be read."""


class ContourSearch(Protocol):
    def compute_distances(self, packed_query: bytes, rows: Array) -> Array: ...
