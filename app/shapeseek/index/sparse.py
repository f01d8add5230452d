"""Exact search over sparse histograms."""

from collections.abc import Sequence

import numpy as np

from shapeseek.core.arrays import Array, GrowableArray, kernel
from shapeseek.features.descriptor import SPARSE_DTYPE, Metric
from shapeseek.index.base import BruteForceIndex
from shapeseek.index.snapshot_format import StateDict, get_growable_array


class RaggedArray:
    """Variable-length rows in one array: row i is items[offsets[i]:offsets[i + 1]]."""

    def __init__(self, dtype: np.dtype[np.generic]) -> None:
        self.items = GrowableArray(dtype)
        self.offsets = GrowableArray(np.int64)
        self.offsets.extend([0])

    def add(self, vectors: Sequence[Array | None]) -> None:
        lengths = [0 if vector is None else len(vector) for vector in vectors]
        self.offsets.extend(len(self.items) + np.cumsum(lengths))
        packed = b"".join(vector.tobytes() for vector in vectors if vector is not None)
        self.items.extend(np.frombuffer(packed, self.items.values.dtype))

    def state_dict(self) -> StateDict:
        return {"items": self.items, "offsets": self.offsets}

    def load_state_dict(self, state: StateDict) -> None:
        self.items = get_growable_array(state, "items", self.items)
        self.offsets = get_growable_array(state, "offsets", self.offsets)


class SparseIndex(RaggedArray, BruteForceIndex):
    def __init__(self, length: int) -> None:
        super().__init__(SPARSE_DTYPE)
        self.length = length

    @property
    def placeholder_mask(self) -> Array:
        """No sparse descriptor is an embedding, so none is pending."""
        return np.zeros(len(self.offsets) - 1, bool)

    def compute_distances(self, query: Array, metric: Metric, rows: Array) -> Array:
        dense_query = np.zeros(self.length, np.float64)
        dense_query[query["bin"]] = query["value"]
        return _compute_distances(
            dense_query, metric == "l2", self.items.values, self.offsets.values, rows
        )


@kernel
def _compute_distances(
    query: Array, is_l2: bool, items: Array, offsets: Array, rows: Array
) -> Array:
    """Visit only a row's non-zero bins; the query's other bins contribute their full value."""
    query_terms = query * query if is_l2 else np.abs(query)
    query_total = 0.0
    for term in query_terms:  # in the order of the loop below, so equal vectors give exactly 0
        query_total += term
    distances = np.empty(len(rows))
    for index, row in enumerate(rows):
        difference_total = 0.0
        visited_query_total = 0.0
        for item in items[offsets[row] : offsets[row + 1]]:
            difference = abs(item["value"] - query[item["bin"]])
            difference_total += difference * difference if is_l2 else difference
            visited_query_total += query_terms[item["bin"]]
        total = max(difference_total + (query_total - visited_query_total), 0.0)
        distances[index] = np.sqrt(total) if is_l2 else total
    return distances
