"""The trivial lines of an aligned pair: its convex hull and its largest rectangle.

Unrelated drawings share borders, boxes and circles, so agreement on these is no evidence of a copy.
"""

import math

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel

_STRAIGHT_LINE_COUNT = 4  # parallel or perpendicular to the longest line, as in a rectangle
_MAX_SINE = math.sin(
    math.radians(12)
)  # of the angle between a ridge point and a line that it lies on
_MAX_CANDIDATE_COUNT = 96  # points that propose a line. The time is linear in it


def find_trivial_segments(shared: Array, tolerance: float) -> Array:
    """Return the trivial lines of the `shared` ridge points as (n, 2) complex end points.

    Ridge points are (n, 2) complex arrays of position and unit direction.
    """
    points = np.column_stack([shared[:, 0].real, shared[:, 0].imag]).astype(np.float32)
    hull = cv2.approxPolyDP(cv2.convexHull(points), tolerance / 4, closed=True)[:, 0] @ [1, 1j]
    segments = np.column_stack([hull, np.roll(hull, 1)])
    remaining = shared[~mark_on_segments(shared, segments, tolerance)]
    [[start, end]] = _find_longest_line(shared, tolerance)
    # Doubled angles, so that the sine is 0 both along the longest line and across it.
    doubled_sines = abs(((remaining[:, 1] / (end - start)) ** 2).imag)
    remaining = remaining[doubled_sines <= 2 * _MAX_SINE]
    for _ in range(_STRAIGHT_LINE_COUNT):
        if len(remaining) < 2:
            break
        line = _find_longest_line(remaining, tolerance)
        segments = np.vstack([segments, line])
        remaining = remaining[~mark_on_segments(remaining, line, tolerance)]
    return segments


@kernel
def mark_on_segments(ridge_points: Array, segments: Array, tolerance: float) -> Array:
    """Return which ridge points lie along the infinite line through any of the segments."""
    is_on_segment = np.zeros(len(ridge_points), np.bool_)
    for segment in range(len(segments)):
        start = segments[segment, 0]
        step = segments[segment, 1] - start
        if abs(step) > 0:
            direction = step / abs(step)
            for index in range(len(ridge_points)):
                is_on_segment[index] |= _is_on_line(
                    ridge_points[index], start, direction, tolerance
                )
    return is_on_segment


@kernel
def _is_on_line(point: Array, start: complex, direction: complex, tolerance: float) -> bool:
    offset = ((point[0] - start) * direction.conjugate()).imag
    sine = (point[1] * direction.conjugate()).imag
    return bool(abs(offset) <= tolerance and abs(sine) <= _MAX_SINE)


@kernel
def _find_longest_line(ridge_points: Array, tolerance: float) -> Array:
    """Return a (1, 2) segment of the straight line that the most ridge points lie on."""
    best_count = 0
    line = np.zeros((1, 2), np.complex128)
    for candidate in range(0, len(ridge_points), len(ridge_points) // _MAX_CANDIDATE_COUNT + 1):
        start = ridge_points[candidate, 0]
        count = 0
        for index in range(len(ridge_points)):
            if _is_on_line(ridge_points[index], start, ridge_points[candidate, 1], tolerance):
                count += 1
        if count > best_count:
            best_count = count
            line[0, 0] = start
            line[0, 1] = start + ridge_points[candidate, 1]
    return line
