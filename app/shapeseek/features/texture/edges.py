"""Edge directions: MPEG-7's edge histogram, and the edge orientation autocorrelogram."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array, normalize_sum

_SQRT2 = 2**0.5
# Applied to the four quadrants of a block: vertical, horizontal, 45 degrees, 135 degrees, non-
# directional.
_FILTERS = np.array(
    [
        [1, -1, 1, -1],
        [1, 1, -1, -1],
        [_SQRT2, 0, 0, -_SQRT2],
        [0, _SQRT2, -_SQRT2, 0],
        [2, -2, -2, 2],
    ]
)
# MPEG-7's reference values
_BLOCK_COUNT = 1100
_EDGE_THRESHOLD = 11
_ORIENTATION_COUNT = 36
_DISTANCES = (1, 3, 5, 7)
EOAC_LENGTH = _ORIENTATION_COUNT * len(_DISTANCES)


def compute_edge_histogram(gray: Array) -> Array:
    """Return shape (16, 5): per sub-image (4 x 4), the fraction of blocks of each edge type."""
    block_side = max((gray.size / _BLOCK_COUNT) ** 0.5, 2)
    # Blocks per sub-image.
    block_rows, block_columns = (max(round(length / block_side / 4), 1) for length in gray.shape)
    quadrants = cv2.resize(
        gray.astype(np.float32), (8 * block_columns, 8 * block_rows), interpolation=cv2.INTER_AREA
    )
    blocks = quadrants.reshape(4, block_rows, 2, 4, block_columns, 2).transpose(0, 3, 1, 4, 2, 5)
    strengths = np.abs(blocks.reshape(16, -1, 4) @ _FILTERS.T)
    edge_types = np.where(strengths.max(axis=2) >= _EDGE_THRESHOLD, strengths.argmax(axis=2), -1)
    fractions: Array = (edge_types[..., None] == np.arange(5)).mean(axis=1)
    return fractions


def compute_eoac(gray: Array) -> Array:
    """Return the autocorrelogram: element (j, k) counts edge pixel pairs of orientation j.

    Orientations are in steps of 5 degrees, and 0 is a vertical edge. Index k selects the chessboard
    distance of the pair: 1, 3, 5 or 7. The result is flat, with unit sum.
    """
    smoothed = cv2.GaussianBlur(gray, (0, 0), 1)
    gradient_x, gradient_y = (cv2.Sobel(smoothed, cv2.CV_16S, dx, 1 - dx) for dx in (1, 0))
    rows, columns = np.nonzero(cv2.Canny(gradient_x, gradient_y, 25, 50, L2gradient=True))
    angles = np.arctan2(gradient_y[rows, columns], gradient_x[rows, columns], dtype=float)
    bins = np.rint(angles * _ORIENTATION_COUNT / np.pi).astype(np.int8) % _ORIENTATION_COUNT
    margin = max(_DISTANCES)
    bin_map: Array = np.full(np.add(gray.shape, 2 * margin), -1, np.int8)
    indexes = (rows + margin) * bin_map.shape[1] + columns + margin
    bin_map.ravel()[indexes] = bins
    counts = []
    for distance in _DISTANCES:  # Half of the ring suffices, because pairs are unordered.
        ring = [distance * bin_map.shape[1] + x for x in range(-distance, distance + 1)]
        ring += [y * bin_map.shape[1] + distance for y in range(1 - distance, distance)]
        match_counts = sum(
            (bin_map.ravel()[indexes + offset] == bins).view(np.uint8) for offset in ring
        )
        counts.append(np.bincount(bins, match_counts, _ORIENTATION_COUNT))
    return normalize_sum(np.stack(counts, axis=1).ravel())
