"""Training an IVF index in sequential passes over vectors that need not fit in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array, GrowableArray, kernel
from shapeseek.core.external_sort import sort_columns
from shapeseek.core.spill import iterate_batches, read_rows
from shapeseek.features.descriptor import Metric
from shapeseek.index.ivf import coarse, fine
from shapeseek.index.ivf.clustering import ListQuantizer, Projection, fit_projection, fit_quantizer
from shapeseek.index.ivf.intrinsics import BLOCK_CODES, BLOCK_WORDS
from shapeseek.index.ivf.layout import IvfArrays, L1Codebook, L2Codebook

# The weight of a row's squared norm outside the components. It is below 1, because a neighbor
# shares some of that part with the query.
_REMAINDER_WEIGHT = 0.5
_FINE_WORD_ALIGNMENT = 4  # a fine code is padded to whole vectors of this many words


class _Assignment(NamedTuple):
    lists: Array  # of each row
    sizes: Array  # of each list
    statistics: Array  # (lists, 3, dimension): the minimums, maximums and sums of its rows
    l2_columns: list[Array]  # under L2, each row's coarse code and terms


def train_ivf(vectors: Array, metric: Metric) -> tuple[IvfArrays, L1Codebook | L2Codebook]:
    """Cluster `vectors` (n, d) into lists, and quantize them."""
    projection = fit_projection(vectors, metric)
    quantizer = fit_quantizer(vectors, projection)
    assignment = _assign_rows(vectors, projection, quantizer)
    fine_ranges = _compute_ranges(assignment.statistics, fine.MAX_CODE)
    padding = -vectors.shape[1] % (fine.FIELDS_PER_WORD * _FINE_WORD_ALIGNMENT)
    fine_ranges = np.pad(fine_ranges, [(0, 0), (0, 0), (0, padding)])
    l1_codebook = _create_l1_codebook(assignment) if metric == "l1" else None
    rows = GrowableArray(np.uint32)
    fine_codes = GrowableArray(np.uint32, fine_ranges.shape[2] // fine.FIELDS_PER_WORD)
    l1_codes = GrowableArray(np.uint16, BLOCK_WORDS)
    for start, batch in iterate_batches(vectors):
        lists = read_rows(assignment.lists, start, start + len(batch))
        rows.extend(np.arange(start, start + len(batch)))
        fine_codes.extend(fine.encode_fine(batch, lists, fine_ranges))
        if l1_codebook:
            l1_codes.extend(
                coarse.encode_l1(batch, lists, l1_codebook.dimensions, l1_codebook.ranges)
            )
    coarse_columns = [l1_codes.values] if l1_codebook else assignment.l2_columns
    sorted_rows, coarse_codes, *terms = _sort_by_list(
        assignment.lists, [rows.values, *coarse_columns]
    )
    arrays = IvfArrays(
        mean=projection.mean,
        axes=projection.axes,
        centroids=np.ascontiguousarray(quantizer.centroids.T),
        list_offsets=np.cumulative_sum(assignment.sizes, include_initial=True),
        rows=sorted_rows,
        coarse_codes=coarse_codes,
        fine_ranges=fine_ranges,
        fine_codes=fine_codes.values,
    )
    return arrays, l1_codebook or L2Codebook(quantizer.component_scales, *terms)


def _assign_rows(vectors: Array, projection: Projection, quantizer: ListQuantizer) -> _Assignment:
    """Assign each row to a list. L2 codes are computed here, which saves a second projection."""
    list_count = len(quantizer.centroids)
    statistics = np.empty((list_count, 3, vectors.shape[1]), np.float32)
    statistics[:] = [[np.inf], [-np.inf], [0.0]]
    sizes = np.zeros(list_count, np.int64)
    all_lists = GrowableArray(np.int32)
    l2_codes = GrowableArray(np.uint16, len(quantizer.component_scales) // 4)
    l2_terms = GrowableArray(np.float32, 2)
    for _, batch in iterate_batches(vectors):
        centered = projection.center_vectors(batch)
        points = centered @ projection.axes
        lists = quantizer.assign_lists(points)
        all_lists.extend(lists)
        sizes += np.bincount(lists, minlength=list_count)
        _update_statistics(batch, lists, statistics)
        if projection.metric == "l2":
            offsets = quantizer.subtract_centroids(points, lists)
            codes, steps = coarse.encode_l2(offsets / quantizer.component_scales)
            remainders = np.vecdot(centered, centered) - np.vecdot(points, points)
            squared_norms = np.vecdot(offsets, offsets) + _REMAINDER_WEIGHT * remainders
            l2_codes.extend(codes)
            l2_terms.extend(np.column_stack([steps, squared_norms]))
    statistics[sizes == 0] = 0
    return _Assignment(all_lists.values, sizes, statistics, [l2_codes.values, l2_terms.values])


@kernel
def _update_statistics(vectors: Array, lists: Array, statistics: Array) -> None:
    for row, list_index in enumerate(lists):
        minimums = statistics[list_index, 0]
        maximums = statistics[list_index, 1]
        sums = statistics[list_index, 2]
        for i in range(vectors.shape[1]):
            value = vectors[row, i]
            minimums[i] = value if value < minimums[i] else minimums[i]
            maximums[i] = value if value > maximums[i] else maximums[i]
            sums[i] += value


def _compute_ranges(statistics: Array, max_code: int) -> Array:
    """Return the minimums and steps, of shape (lists, 2, dimension)."""
    steps = (statistics[:, 1] - statistics[:, 0]) / max_code
    return np.stack([statistics[:, 0], np.maximum(steps, 1e-30)], axis=1)


def _create_l1_codebook(assignment: _Assignment) -> L1Codebook:
    ranges = _compute_ranges(assignment.statistics, coarse.MAX_CODE)
    dimensions = np.argsort(-ranges[:, 1], axis=1, kind="stable")[:, :BLOCK_CODES]
    means = assignment.statistics[:, 2] / assignment.sizes.clip(1)[:, None]
    return L1Codebook(
        means.astype(np.float32),
        dimensions.astype(np.uint32),
        np.take_along_axis(ranges, dimensions[:, None], axis=2),
    )


def _sort_by_list(lists: Array, columns: Sequence[Array]) -> list[Array]:
    outputs = [GrowableArray(column.dtype, *column.shape[1:]) for column in columns]
    for _, *batches in sort_columns([lists, *columns]):
        for output, batch in zip(outputs, batches, strict=True):
            output.extend(batch)
    return [output.values for output in outputs]
