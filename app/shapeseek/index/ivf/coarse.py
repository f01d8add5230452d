"""Coarse codes: 32 or 64 bytes per row, from which a search estimates distances.

Under L2 they hold the leading principal components of a row's offset from its list's centroid.
No projection preserves L1 distances, so under L1 they hold the dimensions that vary most in the
list.
"""

import numpy as np

from shapeseek.core.arrays import ONE, Array, kernel, summing_kernel
from shapeseek.index.ivf.intrinsics import (
    BLOCK_CODES,
    BLOCK_WORDS,
    TILE_ROWS,
    prefetch_item,
    sum_64_differences,
    sum_64_products,
    sum_128_products,
)

MAX_CODE = 15
# With these sums of integer weights, and their rounding errors, a row's total fits in 16 bits.
_L1_WEIGHT_SUM = 2000
_L2_WEIGHT_SUM = 4000
_PREFETCH_DISTANCE = 64  # rows that are loading while a tile is compared


def pack_codes(codes: Array) -> Array:
    """Pack 4-bit `codes` (n, 64 * blocks) into uint16 words (n, 16 * blocks)."""
    nibbles = codes.astype(np.uint16).reshape(len(codes), -1, 4, BLOCK_WORDS)
    nibbles <<= np.arange(0, 16, 4, dtype=np.uint16)[:, None]
    words: Array = np.bitwise_or.reduce(nibbles, axis=2).reshape(len(codes), -1)
    return words


def encode_l2(offsets: Array) -> tuple[Array, Array]:
    """Return codes, and each row's step: offset = step * (code - 7.5)."""
    steps = np.maximum(np.abs(offsets).max(axis=1), 1e-30) / np.float32(7.99)
    return pack_codes(offsets / steps[:, None] + 8), steps


def encode_l1(vectors: Array, lists: Array, dimensions: Array, ranges: Array) -> Array:
    """Return the codes of each list's `dimensions`: value = minimum + step * code."""
    return pack_codes(_quantize_dimensions(vectors, lists, dimensions, ranges))


@kernel
def _quantize_dimensions(vectors: Array, lists: Array, dimensions: Array, ranges: Array) -> Array:
    codes = np.zeros((len(vectors), BLOCK_CODES), np.uint16)
    for row, list_index in enumerate(lists):
        for i in range(dimensions.shape[1]):
            offset = vectors[row, dimensions[list_index, i]] - ranges[list_index, 0, i]
            codes[row, i] = np.int32(offset / ranges[list_index, 1, i] + np.float32(0.5))
    return codes


@kernel
def _pad_positions(positions: Array) -> Array:
    """Append the positions that the last tile and its prefetch read."""
    padded = np.zeros(len(positions) + TILE_ROWS + _PREFETCH_DISTANCE, np.uint32)
    for i in range(len(positions)):
        padded[i] = positions[i]
    return padded


@summing_kernel
def estimate_l1(
    query: Array,
    positions: Array,
    lists: Array,
    ends: Array,
    means: Array,
    dimensions: Array,
    ranges: Array,
    codes: Array,
) -> Array:
    """Return L1 distances. In the dimensions without a code, a row counts as its list's mean."""
    estimates = np.empty(len(positions), np.float32)
    table = np.zeros((2, BLOCK_CODES), np.int16)  # the steps, and the query, in units of `unit`
    padded = _pad_positions(positions)
    totals = np.empty(len(padded), np.int16)
    start = 0
    for list_index, end in zip(lists, ends):  # noqa: B905 (Numba has no `strict`)
        constant = np.float32(0)
        for i in range(len(query)):
            constant += abs(query[i] - means[list_index, i])
        minimums = ranges[list_index, 0]
        steps = ranges[list_index, 1]
        unit = steps.sum() / np.float32(_L1_WEIGHT_SUM)
        for i in range(len(steps)):
            dimension = dimensions[list_index, i]
            offset = query[dimension] - minimums[i]
            clipped = min(max(offset, np.float32(0)), np.float32(MAX_CODE) * steps[i])
            constant += abs(offset - clipped) - abs(query[dimension] - means[list_index, dimension])
            weight = np.rint(steps[i] / unit)
            table[0, i] = np.int32(weight)
            table[1, i] = np.int32(np.rint(clipped / steps[i] * weight))
        for tile in range(start, end, TILE_ROWS):
            for i in range(0, TILE_ROWS, 2):  # two codes share a cache line
                prefetch_item(codes, padded[np.uint64(tile + _PREFETCH_DISTANCE + i)] * BLOCK_WORDS)
            sum_64_differences(codes, table, padded, totals, tile)
        for index in range(np.uint64(start), np.uint64(end)):
            estimates[index] = constant + np.float32(totals[index]) * unit
        start = end
    return estimates


@summing_kernel
def estimate_l2(
    point: Array,
    positions: Array,
    lists: Array,
    ends: Array,
    centroid_distances: Array,
    centroids: Array,
    component_scales: Array,
    terms: Array,
    codes: Array,
) -> Array:
    """Return squared L2 distances, without the query's part outside the components.

    With v = point - centroid, |v - offset|^2 = |v|^2 - 2 v . offset + |offset|^2.
    """
    estimates = np.empty(len(positions), np.float32)
    weights = np.empty(len(point), np.float32)
    table = np.empty(len(point), np.int16)
    word_count = codes.shape[1]
    flat_terms = terms.reshape(-1)
    unclustered_norm = np.float32(0)
    for value in point[len(centroids) :]:
        unclustered_norm += value * value
    padded = _pad_positions(positions)
    totals = np.empty(len(padded), np.int16)
    start = 0
    for list_index, end in zip(lists, ends):  # noqa: B905 (Numba has no `strict`)
        weight_sum = np.float32(1e-30)
        for i in range(len(point)):
            center = centroids[i, list_index] if i < len(centroids) else np.float32(0)
            weights[i] = (point[i] - center) * component_scales[i]
            weight_sum += abs(weights[i])
        unit = weight_sum / np.float32(_L2_WEIGHT_SUM)
        table_sum = 0
        for i in range(len(weights)):
            table[i] = np.int32(np.rint(weights[i] / unit))
            table_sum += table[i]
        midpoint_product = MAX_CODE * table_sum // 2
        factor = np.float32(-2) * unit
        constant = centroid_distances[list_index] + unclustered_norm
        for tile in range(start, end, TILE_ROWS):
            for i in range(0, TILE_ROWS, 2):
                upcoming = padded[np.uint64(tile + _PREFETCH_DISTANCE + i)]
                prefetch_item(codes, upcoming * word_count)
                if i % 8 == 0:
                    prefetch_item(terms, upcoming * 2)
            if word_count == BLOCK_WORDS:
                sum_64_products(codes, table, padded, totals, tile)
            else:
                sum_128_products(codes, table, padded, totals, tile)
        # The terms of consecutive positions are loaded as vectors. Others are gathered first.
        size = end - start
        first = positions[start]
        if positions[end - 1] - first == size - 1:
            list_terms = flat_terms[2 * first : 2 * (first + size)]
        else:
            list_terms = np.empty(2 * size, np.float32)
            for i in range(size):
                list_terms[2 * i] = terms[positions[start + i], 0]
                list_terms[2 * i + 1] = terms[positions[start + i], 1]
        list_totals = totals[start:end]
        output = estimates[start:end]
        for i in range(np.uint64(size)):
            product = np.float32(np.int16(list_totals[i] - midpoint_product))
            output[i] = constant + product * factor * list_terms[i + i] + list_terms[i + i + ONE]
        start = end
    return estimates
