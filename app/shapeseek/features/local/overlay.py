"""Overlaying the lines of two drawings, to refine an alignment and find coinciding lines.

An alignment is a matrix whose first two rows map one drawing's cells to the other's.
"""

import math

import numpy as np

from shapeseek.core.arrays import Array, kernel

_MAX_ANGLE_DIFFERENCE = 11  # Between two lines that coincide, in units of 360 / 256 degrees.
_COSINES, _SINES = (wave(np.arange(256) * math.tau / 256) for wave in (np.cos, np.sin))


@kernel
def render_direction_map(ridge_points: Array, spacing: float) -> Array:
    """Rasterize the lines through the ridge points: 128 plus the direction on a line, else 0."""
    width = height = 0
    for point in ridge_points:
        width, height = max(width, point["x"] // 32), max(height, point["y"] // 32)
    radius = int(0.8 * spacing) + 1
    direction_map = np.zeros((height + radius + 2, width + radius + 2), np.uint8)
    for point in ridge_points:
        dx, dy = _COSINES[point["angle"]] / 2, _SINES[point["angle"]] / 2
        for step in range(-2 * radius, 2 * radius + 1):
            x, y = point["x"] / 32 + step * dx + 0.5, point["y"] / 32 + step * dy + 0.5
            if x >= 0 and y >= 0:
                direction_map[int(y), int(x)] = 128 | point["angle"]
    return direction_map


@kernel
def _find_line_offsets(
    ridge_points: Array, matrix: Array, direction_map: Array, radius: float, offsets: Array
) -> None:
    """Fill `offsets` (n, 3) with each mapped point's normal and its distance to a parallel line.

    The distance is signed, along the normal, and NaN if there is no such line within `radius`.
    """
    normals = np.empty((128, 2))
    expected_angles = np.empty(128, np.int64)
    for code in range(128):
        x, y = _COSINES[code], _SINES[code]
        dx, dy = matrix[0, 0] * x + matrix[0, 1] * y, matrix[1, 0] * x + matrix[1, 1] * y
        length = math.sqrt(dx * dx + dy * dy)
        normals[code, 0], normals[code, 1] = -dy / length, dx / length
        expected_angles[code] = round(math.atan2(dy, dx) * 256 / math.tau)
    height, width = direction_map.shape
    for index, point in enumerate(ridge_points):
        source_x = point["x"] / 32
        source_y = point["y"] / 32
        code = point["angle"] & 127
        x = matrix[0, 0] * source_x + matrix[0, 1] * source_y + matrix[0, 2] + 0.5
        y = matrix[1, 0] * source_x + matrix[1, 1] * source_y + matrix[1, 2] + 0.5
        offsets[index, 0] = normals[code, 0]
        offsets[index, 1] = normals[code, 1]
        offsets[index, 2] = np.nan
        if not (-radius < x < width + radius and -radius < y < height + radius):
            continue
        for step in range(1, 2 * int(radius / 0.6) + 2):
            distance = 0.6 * (step // 2) * (1 if step & 1 else -1)
            column, row = x + distance * normals[code, 0], y + distance * normals[code, 1]
            if 0 <= column < width and 0 <= row < height:
                value = direction_map[int(row), int(column)]
                if (
                    value
                    and (value - expected_angles[code] + _MAX_ANGLE_DIFFERENCE) & 127
                    <= 2 * _MAX_ANGLE_DIFFERENCE
                ):
                    offsets[index, 2] = distance
                    break


@kernel
def build_normal_equations(
    ridge_points: Array, matrix: Array, direction_map: Array, radius: float
) -> Array:
    """Return the (6, 7) normal equations of the update to `matrix` that moves points onto lines."""
    offsets = np.empty((len(ridge_points), 3))
    sums = np.zeros((6, 7))
    row = np.empty(7)
    _find_line_offsets(ridge_points, matrix, direction_map, radius, offsets)
    for index, point in enumerate(ridge_points):
        if not math.isnan(offsets[index, 2]):
            for axis in range(2):
                row[3 * axis] = offsets[index, axis] * point["x"] / 32
                row[3 * axis + 1] = offsets[index, axis] * point["y"] / 32
                row[3 * axis + 2] = offsets[index, axis]
            row[6] = offsets[index, 2]
            for i in range(6):
                for j in range(7):
                    sums[i, j] += row[i] * row[j]
    return sums


@kernel
def mark_on_lines(ridge_points: Array, matrix: Array, direction_map: Array, radius: float) -> Array:
    """Return a mask of the ridge points that `matrix` maps onto a line of the same direction."""
    offsets = np.empty((len(ridge_points), 3))
    _find_line_offsets(ridge_points, matrix, direction_map, radius, offsets)
    return ~np.isnan(offsets[:, 2])
