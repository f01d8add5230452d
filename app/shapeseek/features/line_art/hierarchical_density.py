"""Recursive splitting of the foreground at its centroid: AHDH and hierarchical centroids."""

import math

import numpy as np
from pydantic import Field

from shapeseek.core.arrays import Array, kernel, normalize_sum
from shapeseek.features.params import DescriptorParams
from shapeseek.imaging.run_length import Runs, get_bounding_box


class AhdhParams(DescriptorParams):
    density_levels: int = Field(default=3, ge=1, le=4)
    levels: int = Field(default=10, ge=4, le=12)


class CentroidParams(DescriptorParams):
    levels: int = Field(default=4, ge=1, le=5)


def _count_cells(levels: int) -> int:
    return int(4**levels - 1) // 3


def get_ahdh_length(params: AhdhParams) -> int:
    return 4 * _count_cells(params.density_levels) + 16 * (params.levels - params.density_levels)


def get_centroids_length(params: CentroidParams) -> int:
    return 2 * _count_cells(params.levels)


def compute_ahdh(runs: Runs, params: AhdhParams) -> Array:
    """Return the adaptive hierarchical density histogram (Sidiropoulos et al.).

    The first `density_levels` levels give each child's fraction of its parent's foreground. Each
    deeper level gives a histogram of 16 codes, with a bit set for each child whose fraction of the
    foreground is at least its fraction of the area. Children and bits are in row-major order.
    """
    _, fractions, codes = _split_cells(
        runs, *get_bounding_box(runs)[2:], params.levels, _count_cells(params.density_levels)
    )
    return np.concatenate(
        [fractions.ravel(), normalize_sum(codes[params.density_levels :]).ravel()]
    )


def compute_hierarchical_centroids(runs: Runs, params: CentroidParams) -> Array:
    """Return each cell's centroid, as x and y fractions of the bounding box (Yang et al.)."""
    size = get_bounding_box(runs)[2:]
    points = _split_cells(runs, *size, params.levels, _count_cells(params.levels))[0]
    relative: Array = points / np.maximum(size, 1)
    return relative.ravel()


@kernel
def _split_cells(
    runs: Runs, width: int, height: int, levels: int, output_cell_count: int
) -> tuple[Array, Array, Array]:
    """Return the first cells' centroids and child fractions, and each level's code counts.

    Cells are numbered level by level: the children of cell c are 4c + 1 to 4c + 4.
    """
    points = np.zeros((output_cell_count, 2))
    fractions = np.zeros((output_cell_count, 4))
    codes = np.zeros((levels, 16))
    # Depth first, so `buffer` holds only the runs of one path's cells and their siblings. It is
    # reallocated before the first write, so `runs` is not modified.
    count = len(runs)
    buffer = runs
    stack = [(0, 0, 0, count, count, 0.0, 0.0, float(width), float(height))]
    child_areas = np.zeros(4)
    run_counts = np.zeros(4, np.int64)
    while stack:
        level, cell, first, stop, free_offset, left, top, right, bottom = stack.pop()
        total = x = y = 0.0
        for i in range(first, stop):
            length = buffer[i, 2] - buffer[i, 1]
            total += length
            x += length * (buffer[i, 1] + buffer[i, 2]) / 2
            y += length * (buffer[i, 0] + 0.5)
        if not total:
            continue
        x = x / total
        y = y / total
        capacity = stop - first
        while free_offset + 4 * capacity > len(buffer):
            buffer = np.concatenate((buffer, buffer))
        column = math.ceil(x - 0.5)
        child_areas[:] = 0
        run_counts[:] = 0
        for i in range(first, stop):
            row = buffer[i, 0]
            start = buffer[i, 1]
            end = buffer[i, 2]
            for side in range(2):
                low, high = (max(start, column), end) if side else (start, min(end, column))
                if high > low:
                    child = side + (2 if row + 0.5 >= y else 0)
                    offset = free_offset + child * capacity + run_counts[child]
                    buffer[offset, 0], buffer[offset, 1], buffer[offset, 2] = row, low, high
                    run_counts[child] += 1
                    child_areas[child] += high - low
        code = 0
        for child in range(4):
            child_left, child_right = (x, right) if child & 1 else (left, x)
            child_top, child_bottom = (y, bottom) if child & 2 else (top, y)
            is_dense = child_areas[child] * (right - left) * (bottom - top) >= total * (
                child_right - child_left
            ) * (child_bottom - child_top)
            if is_dense and child_areas[child] > 0:
                code |= 1 << child
            if cell < output_cell_count:
                points[cell, 0] = x
                points[cell, 1] = y
                fractions[cell, child] = child_areas[child] / total
            if level + 1 < levels and run_counts[child]:
                offset = free_offset + child * capacity
                stack.append(
                    (
                        level + 1,
                        4 * cell + 1 + child,
                        offset,
                        offset + run_counts[child],
                        free_offset + 4 * capacity,
                        child_left,
                        child_top,
                        child_right,
                        child_bottom,
                    )
                )
        codes[level, code] += 1
    return points, fractions, codes
