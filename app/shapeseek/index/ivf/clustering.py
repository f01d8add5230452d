"""The principal components and the k-means centroids that divide the rows into lists."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import faiss
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.spill import iterate_batches
from shapeseek.features.descriptor import Metric
from shapeseek.index.ivf.intrinsics import BLOCK_CODES
from shapeseek.index.ivf.layout import apply_power_transform

_LIST_COUNT_FACTOR = 2  # times sqrt(row count). More lists train slower and search faster
_TRAINING_ROWS_PER_LIST = 32
_KMEANS_ITERATION_COUNT = 5
_PCA_SAMPLE_SIZE = 10_000
# Lists are clustered in the principal components that hold this fraction of the variance. More
# components train slower, and select the lists of a query better.
_CLUSTERED_VARIANCE = 0.9
_MIN_CLUSTERED_COMPONENTS = 32
_MAX_COMPONENTS = 2 * BLOCK_CODES
# A row is compared with the centroids that this many nearest cells of a training row led to. More
# are slower, and assign more rows to their nearest centroid.
_CELLS_PER_TRAINING_ROW = 2
_ASSIGNMENT_BATCH_SIZE = 128  # rows whose distances to all centroids fit in the CPU cache


class Projection(NamedTuple):
    metric: Metric
    mean: Array
    axes: Array  # under L2, zero-padded to whole blocks of coarse codes
    clustered_count: int  # of the leading components

    def center_vectors(self, vectors: Array) -> Array:
        centered: Array = apply_power_transform(vectors, self.metric) - self.mean
        return centered


class _Centers:
    """Finds the nearest of some points by one matrix product."""

    def __init__(self, centers: Array) -> None:
        self._factors = np.ascontiguousarray(-2 * centers.T)
        self._squared_norms = np.vecdot(centers, centers)

    def compute_costs(self, points: Array) -> Array:
        """Return the squared distances to the centers, less each point's own squared norm."""
        costs: Array = points @ self._factors
        costs += self._squared_norms
        return costs

    def find_nearest(self, points: Array) -> Array:
        batches = (
            points[start : start + _ASSIGNMENT_BATCH_SIZE]
            for start in range(0, len(points), _ASSIGNMENT_BATCH_SIZE)
        )
        return np.concatenate([self.compute_costs(batch).argmin(axis=1) for batch in batches])


class ListQuantizer:
    """Assigns points to lists. Coarser cells limit the centroids that each is compared with."""

    def __init__(self, points: Array, list_count: int, clustered_count: int) -> None:
        """Fit `list_count` centroids to the first `clustered_count` components of `points`."""
        leading = np.ascontiguousarray(points[:, :clustered_count])
        self.centroids = _fit_kmeans(leading, list_count)
        cells = _fit_kmeans(self.centroids, math.isqrt(list_count))
        self._cells = _Centers(cells)
        all_centroids = _Centers(self.centroids)
        lists = all_centroids.find_nearest(leading)
        is_candidate = np.zeros((len(cells), list_count), bool)
        nearest_cells = self._cells.compute_costs(leading).argsort()[:, :_CELLS_PER_TRAINING_ROW]
        is_candidate[nearest_cells, lists[:, None]] = True
        is_candidate[np.arange(len(cells)), all_centroids.find_nearest(cells)] = True
        self._candidate_lists = [np.flatnonzero(mask) for mask in is_candidate]
        self._candidates = [_Centers(self.centroids[mask]) for mask in is_candidate]
        deviations = self.subtract_centroids(points, lists).std(axis=0)
        # The typical offset from a centroid in each component.
        self.component_scales = np.maximum(deviations, max(deviations.max() / 100, 1e-12))

    def assign_lists(self, points: Array) -> Array:
        leading = np.ascontiguousarray(points[:, : self.centroids.shape[1]])
        cells = self._cells.compute_costs(leading).argmin(axis=1)
        lists = np.empty(len(points), np.int32)
        for cell in np.unique(cells):
            rows = np.flatnonzero(cells == cell)
            nearest = self._candidates[cell].find_nearest(leading[rows])
            lists[rows] = self._candidate_lists[cell][nearest]
        return lists

    def subtract_centroids(self, points: Array, lists: Array) -> Array:
        offsets = points.copy()
        offsets[:, : self.centroids.shape[1]] -= self.centroids[lists]
        return offsets


def _iterate_sample(vectors: Array, count: int) -> Iterator[Array]:
    """Yield `count` random rows in batches."""
    rows = np.sort(np.random.default_rng(0).choice(len(vectors), count, replace=False))
    for start, batch in iterate_batches(vectors):
        first, stop = rows.searchsorted([start, start + len(batch)])
        yield batch[rows[first:stop] - start]


def fit_projection(vectors: Array, metric: Metric) -> Projection:
    batches = _iterate_sample(vectors, min(_PCA_SAMPLE_SIZE, len(vectors)))
    sample = np.concatenate([apply_power_transform(batch, metric) for batch in batches])
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    sample -= mean
    variances, axes = np.linalg.eigh(sample.T @ sample)
    cumulative_variances = variances[::-1].clip(0).cumsum()
    count = int(cumulative_variances.searchsorted(_CLUSTERED_VARIANCE * cumulative_variances[-1]))
    clustered_count = min(max(count + 1, _MIN_CLUSTERED_COMPONENTS), _MAX_COMPONENTS, len(mean))
    component_count = clustered_count
    if metric == "l2":
        component_count += -clustered_count % BLOCK_CODES
    padded_axes = np.zeros((len(mean), component_count), np.float32)
    padded_axes[:, : len(mean)] = axes[:, ::-1][:, :component_count]
    return Projection(metric, mean, padded_axes, clustered_count)


def fit_quantizer(vectors: Array, projection: Projection) -> ListQuantizer:
    row_count = len(vectors)
    list_count = min(
        _LIST_COUNT_FACTOR * math.isqrt(row_count), row_count // _TRAINING_ROWS_PER_LIST
    )
    batches = _iterate_sample(vectors, list_count * _TRAINING_ROWS_PER_LIST)
    points = np.concatenate(
        [projection.center_vectors(batch) @ projection.axes for batch in batches]
    )
    return ListQuantizer(points, list_count, projection.clustered_count)


def _fit_kmeans(points: Array, count: int) -> Array:
    faiss.omp_set_num_threads(1)
    kmeans = faiss.Kmeans(
        points.shape[1], count, niter=_KMEANS_ITERATION_COUNT, min_points_per_centroid=1
    )
    kmeans.train(points)
    centroids: Array = kmeans.centroids
    return centroids
