"""Dense vector search: an exact FAISS scan, or IVF candidates re-ranked by exact distance."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import faiss
import numpy as np

from shapeseek.core.arrays import Array, GrowableArray, summing_kernel
from shapeseek.features.descriptor import Metric
from shapeseek.index.ivf.index import IvfIndex
from shapeseek.index.snapshot_format import (
    StateDict,
    get_growable_array,
    get_nested_state,
    prefetch_rows,
)

MIN_IVF_ROW_COUNT = 10_000  # with fewer rows, an exact scan takes well under a millisecond


class FlatIndex:
    """The vectors are in one NumPy array, so that one copy serves both metrics.

    The IVF index covers only `metric`, and only the rows that existed when it was trained.
    """

    def __init__(self, length: int, metric: Metric = "l2", effort: float = 1) -> None:
        """`effort` trades the time of an approximate search for its recall."""
        self.length = length
        self.metric = metric
        self._vectors = GrowableArray(np.float32, length)
        self._is_placeholder = GrowableArray(bool)
        self._ivf = IvfIndex(metric, effort)

    @property
    def placeholder_mask(self) -> Array:
        """The rows that were added as None, such as those whose embedding is pending."""
        return self._is_placeholder.values

    def add(self, vectors: Sequence[Array | None]) -> None:
        placeholder = np.zeros(self.length, np.float32)
        self._vectors.extend([placeholder if vector is None else vector for vector in vectors])
        self._is_placeholder.extend([vector is None for vector in vectors])

    def get_vectors(self, rows: Array) -> Array:
        return self._vectors.values[rows]

    def train_ivf(self) -> None:
        """Train the IVF index, if there are enough rows and it is not trained yet."""
        if len(self._vectors) >= MIN_IVF_ROW_COUNT and not len(self._ivf):
            self._ivf.train(self._vectors.values)

    def state_dict(self) -> StateDict:
        self.train_ivf()
        return {
            "vectors": self._vectors,
            "is_placeholder": self._is_placeholder,
            "ivf": self._ivf.state_dict(),
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._vectors = get_growable_array(state, "vectors", self._vectors)
        self._is_placeholder = get_growable_array(state, "is_placeholder", self._is_placeholder)
        self._ivf.load_state_dict(get_nested_state(state, "ivf"))

    def as_exact(self) -> Self:
        exact = copy(self)
        exact._ivf = IvfIndex(self.metric)
        return exact

    def search(self, query: Array, k: int, metric: Metric, allowed: Array) -> Array:
        query = np.ascontiguousarray(query, np.float32)
        ivf_row_count = len(self._ivf)
        if not ivf_row_count or metric != self.metric:
            return self._scan_rows(query, k, metric, allowed, first_row=0)
        rows = self._ivf.search(query, k, allowed)
        prefetch_rows(self._vectors, rows)
        if ivf_row_count < len(self._vectors):
            newer_rows = self._scan_rows(query, k, metric, allowed, first_row=ivf_row_count)
            rows = np.concatenate([rows, newer_rows])
        return rows[self.compute_distances(query, metric, rows).argsort()[:k]]

    def _scan_rows(
        self, query: Array, k: int, metric: Metric, allowed: Array, first_row: int
    ) -> Array:
        """Return the exact `k` nearest allowed rows from `first_row` on."""
        vectors = self._vectors.values[first_row:]
        if not len(vectors):
            return np.empty(0, np.int64)
        faiss.omp_set_num_threads(1)  # requests run concurrently; the setting is per thread
        bitmap = np.packbits(allowed[first_row:], bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        distances = np.empty(k, np.float32)
        rows = np.empty(k, np.int64)
        inputs = faiss.swig_ptr(query), faiss.swig_ptr(vectors), self.length, 1, len(vectors)
        outputs = k, faiss.swig_ptr(distances), faiss.swig_ptr(rows)
        if metric == "l2":
            faiss.knn_L2sqr(*inputs, *outputs, None, selector)
        else:
            faiss.knn_extra_metrics(*inputs, faiss.METRIC_L1, 0, *outputs, selector)
        return rows[rows >= 0] + first_row

    def compute_distances(self, query: Array, metric: Metric, rows: Array) -> Array:
        is_l2 = metric == "l2"
        return _compute_distances(query.astype(np.float32), is_l2, self._vectors.values, rows)


@summing_kernel
def _compute_distances(query: Array, is_l2: bool, vectors: Array, rows: Array) -> Array:
    distances = np.empty(len(rows))
    for index, row in enumerate(rows):
        vector = vectors[row]
        total = np.float32(0)
        for i in range(len(query)):
            difference = abs(vector[i] - query[i])
            total += difference * difference if is_l2 else difference
        distances[index] = np.sqrt(total) if is_l2 else total
    return distances
