"""Exact search under a distance function that the descriptor defines."""

from collections.abc import Callable

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import Metric
from shapeseek.index.base import BruteForceIndex
from shapeseek.index.flat import FlatIndex


class CustomDistanceIndex(BruteForceIndex, FlatIndex):
    def __init__(self, length: int, match: Callable[[Array, Array, Array], Array]) -> None:
        super().__init__(length)
        self._match = match

    def train_ivf(self) -> None:
        """Do nothing: an IVF index cannot approximate a custom distance."""

    def compute_distances(self, query: Array, metric: Metric, rows: Array) -> Array:
        return self._match(query.copy(), self._vectors.values, rows)
