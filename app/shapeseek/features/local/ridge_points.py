"""Ridge points: evenly spaced samples of a drawing's lines, each with the line's direction."""

import math

import numpy as np

from shapeseek.core.arrays import Array, kernel

_MIN_CURVATURE = 0.012  # of the density across a line
_MAX_CURVATURE_RATIO = 0.45  # along a ridge, relative to across it
# With fewer points on long lines, those on text and stippling are kept too.
_MIN_LONG_LINE_POINTS = 200


def sample_ridge_points(ridges: Array, shape: tuple[int, int], count: int) -> tuple[Array, float]:
    """Return about `count` of the (n, 3) `ridges`, and their spacing in cells."""
    is_on_long_line = _mark_long_lines(ridges, *shape)
    if np.count_nonzero(is_on_long_line) > _MIN_LONG_LINE_POINTS:
        ridges = ridges[is_on_long_line]
    spacing = max(len(ridges) / count, 2.0)
    for _ in range(4):  # Iterate, because a short stroke yields one point at any spacing.
        selected = ridges[_mark_spaced_points(ridges, *shape, spacing)]
        if len(selected) <= 1.1 * count:
            break
        spacing = min(spacing * len(selected) / count, 24.0)
    sample_count = min(len(selected), int(1.1 * count))
    indexes = np.linspace(0, len(selected), sample_count, endpoint=False, dtype=int)
    return selected[indexes], spacing


@kernel
def find_ridges(image: Array) -> Array:
    """Return (n, 3): x, y and direction of each ridge cell of a blurred density image."""
    height, width = image.shape
    ridges = np.empty((height * width // 2, 3), np.float32)
    count = 0
    for y in range(1, height - 1):
        up = image[y - 1]
        center = image[y]
        down = image[y + 1]
        for x in range(1, width - 1):
            xx = center[x - 1] + center[x + 1] - 2.0 * center[x]
            yy = up[x] + down[x] - 2.0 * center[x]
            if xx + yy > -_MIN_CURVATURE or count == len(ridges):
                continue
            # The maximum must lie within half a cell, along the axis most perpendicular to the
            # ridge.
            slope = center[x + 1] - center[x - 1] if xx < yy else down[x] - up[x]
            offset = -0.5 * slope / min(xx, yy)
            if not -0.5 <= offset < 0.5:
                continue
            xy = (up[x - 1] + down[x + 1] - up[x + 1] - down[x - 1]) / 4
            anisotropy = math.sqrt((xx - yy) ** 2 + 4 * xy * xy)
            if abs(xx + yy + anisotropy) < _MAX_CURVATURE_RATIO * (anisotropy - xx - yy):
                ridges[count, 0] = x + (offset if xx < yy else 0.0)
                ridges[count, 1] = y + (0.0 if xx < yy else offset)
                ridges[count, 2] = math.atan2(2 * xy, xx - yy) / 2
                count += 1
    return ridges[:count].copy()


@kernel
def _mark_long_lines(ridges: Array, height: int, width: int) -> Array:
    """Return a mask of the points on lines that are longer than the strokes of a numeral."""
    angles = np.full((height + 20, width + 20), np.nan, np.float32)
    for x, y, angle in ridges:
        row, column = int(y + 10.5), int(x + 10.5)
        angles[row, column] = angles[row + 1, column] = angles[row, column + 1] = angle
        angles[row - 1, column] = angles[row, column - 1] = angle
    is_on_long_line = np.zeros(len(ridges), np.bool_)
    for index, (x, y, angle) in enumerate(ridges):
        dx = math.cos(angle)
        dy = math.sin(angle)
        match_count = 0
        for step in (-7, -5, -3, 3, 5, 7):
            difference = abs(angles[int(y + 10.5 + step * dy), int(x + 10.5 + step * dx)] - angle)
            if min(difference, math.pi - difference) < 0.35:
                match_count += 1
        is_on_long_line[index] = match_count >= 4
    return is_on_long_line


@kernel
def _mark_spaced_points(ridges: Array, height: int, width: int, spacing: float) -> Array:
    """Select points greedily: each suppresses its line for `spacing` cells in both directions."""
    covered = np.zeros((height + 2, width + 2), np.bool_)
    selected = np.zeros(len(ridges), np.bool_)
    for index in range(len(ridges)):
        x, y = ridges[index, 0] + 0.5, ridges[index, 1] + 0.5
        if covered[int(y) + 1, int(x) + 1]:
            continue
        selected[index] = True
        dx, dy = math.cos(ridges[index, 2]), math.sin(ridges[index, 2])
        for step in range(1 - int(spacing), int(spacing)):
            row, column = int(y + step * dy), int(x + step * dx)
            if 0 <= row < height and 0 <= column < width:
                covered[row + 1, column : column + 3] = True
                covered[row, column + 1] = covered[row + 2, column + 1] = True
    return selected
