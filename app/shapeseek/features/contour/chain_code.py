"""Freeman chain codes of a mask's contours (CCM paper, section 2.1).

Code 0 is east, and codes increase counterclockwise on screen, so 2 and 6 are vertical.
"""

from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel

# The code of a step, by [row step + 1, column step + 1].
_CODE_OF_STEP = np.array([[3, 2, 1], [4, 0, 0], [5, 6, 7]], np.uint8)


class Chains(NamedTuple):
    """Contour i has the links codes[starts[i]:starts[i + 1]]. Link k starts at points[k]."""

    codes: Array
    starts: Array
    points: Array  # (n, 2): x and y


def trace_chain_codes(mask: Array) -> Chains:
    """Trace the outer contour of each 8-connected component of a boolean mask.

    Contours run counterclockwise. A shape that touches the border is closed along it. A single
    pixel has an empty chain.

    >>> trace_chain_codes(np.ones((2, 3), bool)).codes.tolist()
    [6, 0, 0, 2, 4, 4]
    """
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    points = np.concatenate(contours) if contours else np.empty(0, np.int32)
    lengths = np.array([len(contour) for contour in contours], np.int64)
    return Chains(*_encode_outer_contours(points.reshape(-1, 2), lengths))


@kernel
def _encode_outer_contours(points: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """Encode the counterclockwise contours. The clockwise ones bound holes."""
    codes = np.empty(len(points), np.uint8)
    outer_points = np.empty_like(points)
    starts = np.zeros(len(lengths) + 1, np.int64)
    contour_count = first = 0
    for length in lengths:
        output_start = starts[contour_count]
        twice_area = 0
        for link in range(length):
            x, y = points[first + link, 0], points[first + link, 1]
            next_point = first + link + 1 if link + 1 < length else first
            codes[output_start + link] = _CODE_OF_STEP[
                points[next_point, 1] - y + 1, points[next_point, 0] - x + 1
            ]
            outer_points[output_start + link, 0], outer_points[output_start + link, 1] = x, y
            twice_area += y * points[next_point, 0] - x * points[next_point, 1]
        if length > 1 and twice_area >= 0:
            contour_count += 1
            starts[contour_count] = output_start + length
        first += length
    return (
        codes[: starts[contour_count]],
        starts[: contour_count + 1],
        outer_points[: starts[contour_count]],
    )


def get_longest_contour(chains: Chains) -> Array:
    """Return the (n, 2) x and y coordinates of the longest contour."""
    if len(chains.starts) < 2:
        return chains.points
    index = np.diff(chains.starts).argmax()
    return chains.points[chains.starts[index] : chains.starts[index + 1]]


def resample_contour(contour: Array, count: int) -> Array:
    """Return (count, 2) points at equal arc length intervals along a closed contour."""
    closed = np.concatenate([contour, contour[:1]])
    arc_lengths = np.concatenate([[0], np.hypot(*np.diff(closed, axis=0).T).cumsum()])
    sample_positions = np.linspace(0, arc_lengths[-1], count, endpoint=False)
    return np.stack(
        [np.interp(sample_positions, arc_lengths, values) for values in closed.T], axis=1
    )
