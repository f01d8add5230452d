"""Global descriptors of a drawing, invariant to scale, line width and the square's symmetries."""

import math

import cv2
import numpy as np

from shapeseek.core.arrays import Array, normalize_sum, summing_kernel
from shapeseek.features.local.scale_space import MARGIN, ScaleSpace, load_projection

MOTIF_AXES = 24  # of each parity
MOTIFS_LENGTH = (MOTIF_AXES + 1) ** 2
_CANVAS_SIDE = 64
_GRID_SIZE = 6
OUTLINE_LENGTH = 4 * (_GRID_SIZE // 2) ** 2 * 8
_RING_COUNT = 9
_RING_EDGES = np.array([2, *3 * 2 ** (np.arange(1, _RING_COUNT) / 1.3)], np.float32)  # in cells
_ANGLE_COSINES = np.cos(np.radians([3, 9, 22, 45, 68, 84])).astype(np.float32)
_BEARING_COSINES = np.cos(np.radians([5, 22, 55, 80])).astype(np.float32)
PAIRS_LENGTH = _RING_COUNT * 7 * 5
# More points give more stable counts, and the time is proportional to the number of pairs.
_MAX_ANCHOR_COUNT = 300
_MAX_POINT_COUNT = 1000


def compute_motifs(scale_space: ScaleSpace) -> Array:
    """Return the matrix square root of the second moments of the keypoint descriptors.

    Axes that are even and odd under reflection are pooled separately, which makes the result
    invariant to reflection.
    """
    frames, vectors = scale_space.keypoints
    values = (vectors - load_projection()["mean"]) @ load_projection()["motifs"]
    # The constant column adds the first moments.
    values = np.column_stack([np.full(len(values), 0.3), values])
    weights = (
        np.sqrt(frames[:, 2]) / (values * values).sum(axis=1) / max(np.sqrt(frames[:, 2]).sum(), 1)
    )
    parts = []
    for parity_values in np.split(values, [MOTIF_AXES + 1], axis=1):
        eigenvalues, eigenvectors = np.linalg.eigh((parity_values.T * weights) @ parity_values)
        root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
        parts.append((root * np.where(np.eye(len(root)), 1, 2**0.5))[np.triu_indices(len(root))])
    return np.concatenate(parts)


def compute_outline_histogram(scale_space: ScaleSpace) -> Array:
    """Return gradient histograms of the filled silhouette in 6 x 6 cells, pooled by symmetry."""
    cropped = scale_space.image[MARGIN - 2 : 2 - MARGIN, MARGIN - 2 : 2 - MARGIN]
    # The square root halves the influence of the aspect ratio.
    side_ratios = np.sqrt(np.divide(cropped.shape[::-1], max(cropped.shape)))
    width, height = (2 * max(round(ratio * (_CANVAS_SIDE / 2 - 4)), 1) for ratio in side_ratios)
    resized = cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA) > 0.007
    canvas = np.pad(
        resized.view(np.uint8), [((_CANVAS_SIDE - side) // 2,) for side in (height, width)]
    )
    canvas = cv2.morphologyEx(canvas, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    cv2.drawContours(
        canvas, cv2.findContours(canvas, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], -1, 1, -1
    )
    gradient_y, gradient_x = np.gradient(cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), 1.0))
    rows, columns = np.nonzero(np.abs(gradient_y) + np.abs(gradient_x) > 0.05)
    gradients = gradient_x[rows, columns] + 1j * gradient_y[rows, columns]
    bin_distances = np.abs((np.angle(gradients)[:, None] * 8 / np.pi - np.arange(8) + 4) % 8 - 4)
    cell_positions = (np.arange(_CANVAS_SIDE) + 0.5) * _GRID_SIZE / _CANVAS_SIDE - 0.5
    cell_weights = np.exp(-(((cell_positions[:, None] - np.arange(_GRID_SIZE)) / 0.7) ** 2))
    cells = (cell_weights[rows, :, None] * cell_weights[columns, None]).reshape(-1, _GRID_SIZE**2)
    counts = cells.T @ (np.maximum(1 - bin_distances, 0) * np.abs(gradients)[:, None])
    return _pool_symmetries(
        np.sqrt(normalize_sum(counts.ravel())).reshape(_GRID_SIZE, _GRID_SIZE, 8)
    )


def _pool_symmetries(cells: Array) -> Array:
    """Return sums and absolute differences that no reflection of the square changes."""
    half = _GRID_SIZE // 2
    reflected_bins = -np.arange(8)
    a, b, c, d = (
        reflection[:half, :half]
        for reflection in (
            cells,
            cells[:, ::-1, reflected_bins],
            cells[::-1, :, reflected_bins],
            cells[::-1, ::-1],
        )
    )
    parts = np.abs([a + b + c + d, a - b + c - d, a + b - c - d, a - b - c + d])
    indexes = np.arange(parts.size).reshape(parts.shape)
    # Reflection across the diagonal.
    transposed_indexes = indexes[[0, 2, 1, 3]].transpose(0, 2, 1, 3)[..., (4 - np.arange(8)) % 8]
    transposed = parts.ravel()[transposed_indexes]
    pooled = np.where(indexes <= transposed_indexes, parts + transposed, np.abs(parts - transposed))
    return pooled.ravel() / 8**0.5


def compute_line_pair_histogram(scale_space: ScaleSpace) -> Array:
    """Return a histogram of ridge point pairs by distance, relative angle and bearing."""
    ridges = scale_space.ridges
    # With golden ratio steps, every prefix of the sample covers the raster order evenly.
    sample_indexes = (
        np.arange(min(len(ridges), _MAX_POINT_COUNT)) * 0.6180339887 % 1 * len(ridges)
    ).astype(int)
    xs, ys, angles = ridges[sample_indexes].T.copy()
    counts = _count_point_pairs(
        xs, ys, np.cos(angles), np.sin(angles), _RING_EDGES * np.float32(scale_space.detail)
    )
    roots: Array = np.sqrt(counts / (counts.sum(axis=1, keepdims=True) + 20))
    return roots.ravel()


@summing_kernel
def _count_point_pairs(xs: Array, ys: Array, cosines: Array, sines: Array, edges: Array) -> Array:
    counts = np.zeros((_RING_COUNT + 1) * 35)
    bins = np.empty(len(xs), np.float32)
    zero = np.float32(0)
    one = np.float32(1)
    five = np.float32(5)
    ring = np.float32(35)
    for i in range(min(len(xs), _MAX_ANCHOR_COUNT)):
        for j in range(len(xs)):
            x, y = xs[j] - xs[i], ys[j] - ys[i]
            distance = math.sqrt(x * x + y * y)
            angle_cosine = abs(cosines[i] * cosines[j] + sines[i] * sines[j])
            bearing = abs(x * cosines[i] + y * sines[i])
            bin_index = zero
            for k in range(_RING_COUNT):
                bin_index += ring if distance > edges[k] else zero
            for k in range(6):
                bin_index += five if angle_cosine < _ANGLE_COSINES[k] else zero
            for k in range(4):
                bin_index += one if bearing < _BEARING_COSINES[k] * distance else zero
            bins[j] = bin_index
        for pair_bin in bins:
            counts[np.uint32(pair_bin)] += 1
    return counts[35:].reshape(_RING_COUNT, 35)  # Ring 0 is the point's immediate neighborhood.
