"""Mean line thickness from the granulometric pattern spectrum (LPH paper, equation 1)."""

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.run_length import Runs


def compute_line_thickness(runs: Runs) -> float:
    """Return the mean of the pattern spectrum: 3.0 for a bar 3 pixels wide, 0.0 if empty."""
    spectrum = compute_pattern_spectrum(runs)
    return float(spectrum @ np.arange(len(spectrum)) / max(spectrum.sum(), 1))


def compute_pattern_spectrum(runs: Runs) -> Array:
    """Bin k counts the pixels that an opening by a k x k square keeps and a larger one removes.

    k is the side of the largest foreground square that contains the pixel, so no opening is
    computed. The time is linear in the foreground area, for any thickness.
    """
    if not len(runs):
        return np.zeros(1, np.int64)
    width = int(runs[:, 2].max())
    along_rows = _compute_covering_maximum(_compute_square_sides(runs, width))
    sides = _compute_covering_maximum(_to_column_order(runs, along_rows, width))
    return _count_values(sides, int(sides.max()))


@kernel
def _count_values(sides: Array, largest: int) -> Array:
    """Equivalent to `np.bincount`, without its conversion of every value to 64 bits."""
    counts = np.zeros(largest + 1, np.int64)
    for side in sides:
        counts[side] += 1
    return counts


@kernel
def _compute_square_sides(runs: Runs, width: int) -> Array:
    """Return, in raster order, the largest square's side with each pixel at its lower right."""
    count = 0
    for i in range(len(runs)):
        count += runs[i, 2] - runs[i, 1]
    sides = np.empty(count, np.uint16)
    last_side = np.zeros(width, np.int64)
    last_row = np.full(width, -2, np.int32)
    index = 0
    for i in range(len(runs)):
        row = runs[i, 0]
        left = 0
        diagonal = 0
        for column in range(runs[i, 1], runs[i, 2]):
            above = last_side[column] if last_row[column] == row - 1 else 0
            left = min(left, above, diagonal) + 1
            diagonal = above
            sides[index] = left
            last_side[column] = left
            last_row[column] = row
            index += 1
    return sides


@kernel
def _compute_covering_maximum(sides: Array) -> Array:
    """Return the largest side that covers each index. A side s at i covers i - s + 1 to i.

    These intervals never cross the end of a run and start in order, so this is a sliding maximum
    with a monotonic queue.
    """
    largest = np.empty_like(sides)
    # A ring buffer: the queue is never longer than the largest side.
    queue = np.empty(2**16, np.int64)
    head = tail = 0
    for index in range(len(sides) - 1, -1, -1):
        while tail > head and sides[queue[(tail - 1) & 0xFFFF]] <= sides[index]:
            tail -= 1
        queue[tail & 0xFFFF] = index
        tail += 1
        while queue[head & 0xFFFF] - sides[queue[head & 0xFFFF]] >= index:
            head += 1
        largest[index] = sides[queue[head & 0xFFFF]]
    return largest


@kernel
def _to_column_order(runs: Runs, values: Array, width: int) -> Array:
    """Reorder one value per foreground pixel from row-major to column-major order."""
    steps = np.zeros(width + 1, np.int64)
    for i in range(len(runs)):
        steps[runs[i, 1]] += 1
        steps[runs[i, 2]] -= 1
    column_offsets = np.zeros(width + 1, np.int64)
    height = 0
    for column in range(width):
        height += steps[column]
        column_offsets[column + 1] = column_offsets[column] + height
    reordered = np.empty_like(values)
    index = 0
    for i in range(len(runs)):
        for column in range(runs[i, 1], runs[i, 2]):
            reordered[column_offsets[column]] = values[index]
            column_offsets[column] += 1
            index += 1
    return reordered
