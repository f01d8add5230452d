"""Comparing a whole frame with defect-free reference frames, cell by cell.

A frame is a `GRID_SIZE` x `GRID_SIZE` grid of intensity, color and texture statistics. All are
logarithms of ratios, so a distance has the same meaning in every collection.
"""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array

GRID_SIZE = 16
_MAX_PIXEL_COUNT = 2**21  # larger frames are downscaled: faster, but the smallest specks are lost
_OCTAVE_COUNT = 3
_INTENSITY_OFFSET = 16  # gray levels added before the logarithm, to limit noise in shadows
# Contrast below these floors is sensor or compression noise. Higher floors hide fainter defects.
_GRADIENT_FLOOR = 0.004
_PEAK_FLOOR = 0.03
_COLOR_WEIGHT = 3.0
_EXPOSURE_WEIGHT = 0.5  # higher rejects more frames for a change of lighting alone
_FINEST_GRADIENTS = slice(4, 6)

# A limit is a margin times a quantile of the references' leave-one-out distances. Higher margins
# reject fewer good frames and pass more defective ones. The lower bound serves near-identical
# references; the upper bound keeps dissimilar references from admitting any frame at all.
_LIMIT_QUANTILE = 0.9
_CELL_MARGIN = 1.1
_CELL_LIMIT_RANGE = (1.0, 3.5)
_LAYOUT_MARGIN = 1.35
_LAYOUT_LIMIT_RANGE = (1.3, 1.5)
_SHARPNESS_MARGIN = 0.12  # below the least sharp reference, as the logarithm of a ratio
_MAX_CALIBRATION_COUNT = 64


class FrameLimits(NamedTuple):
    typical_cell_distance: float  # of a good frame's most distant cell
    max_cell_distance: float
    max_layout_distance: float
    min_sharpness: float


class FrameMatch(NamedTuple):
    is_valid: bool  # the frame as a whole resembles a reference, and is in focus
    cell_distances: Array  # (GRID_SIZE, GRID_SIZE), each to the nearest reference
    anomalous_cells: Array  # (GRID_SIZE, GRID_SIZE) flags: beyond `max_cell_distance`
    unusual_cells: Array  # the same for `typical_cell_distance`


def _pool_mean(values: Array) -> Array:
    pooled: Array = cv2.resize(values, (GRID_SIZE, GRID_SIZE), interpolation=cv2.INTER_AREA)
    return pooled


def _pool_max(values: Array) -> Array:
    rows, columns = (np.arange(GRID_SIZE) * side // GRID_SIZE for side in values.shape)
    pooled: Array = np.maximum.reduceat(np.maximum.reduceat(values, columns, 1), rows, 0)
    return pooled


def compute_frame_features(pixels: Array) -> Array:
    """(GRID_SIZE, GRID_SIZE, 16) values for an 8-bit gray or RGB frame."""
    scale = (_MAX_PIXEL_COUNT / (pixels.shape[0] * pixels.shape[1])) ** 0.5
    if scale < 1:
        size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    log_intensity = cv2.LUT(gray, np.log(np.arange(256, dtype=np.float32) + _INTENSITY_OFFSET))
    cell_intensities = _pool_mean(log_intensity)
    exposure = cell_intensities.mean()
    channels = np.atleast_3d(np.log(_pool_mean(pixels).astype(np.float32) + _INTENSITY_OFFSET))
    tints = _COLOR_WEIGHT * (channels - channels.mean(axis=2, keepdims=True))
    features = [
        cell_intensities - exposure,
        np.full_like(cell_intensities, _EXPOSURE_WEIGHT * exposure),
        tints[..., 0],
        tints[..., -1],
    ]
    for _ in range(_OCTAVE_COUNT):
        for x_order, y_order in ((1, 0), (0, 1)):
            gradient = np.abs(cv2.Sobel(log_intensity, cv2.CV_32F, x_order, y_order, scale=1 / 8))
            features.append(np.log(_pool_mean(gradient) + _GRADIENT_FLOOR))
        contrast = cv2.blur(log_intensity, (3, 3)) - cv2.blur(log_intensity, (15, 15))
        for peaks in (_pool_max(contrast), _pool_max(-contrast)):
            features.append(np.log(peaks.clip(0) + _PEAK_FLOOR))
        log_intensity = cv2.pyrDown(log_intensity)
    return np.stack(features, axis=-1).astype(np.float32)


def _compute_distances(features: Array, references: Array) -> tuple[Array, float]:
    """Each cell's distance to the nearest reference cell, and the nearest reference's RMS distance.

    A cell is compared with the same position and its eight neighbors, so a part may shift.
    """
    padded = np.pad(references, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    squared_distances = np.full(references.shape[:3], np.inf, np.float32)
    for row, column in product(range(3), repeat=2):
        differences = padded[:, row : row + GRID_SIZE, column : column + GRID_SIZE] - features
        np.minimum(
            squared_distances,
            np.einsum("nijk,nijk->nij", differences, differences),
            out=squared_distances,
        )
    return np.sqrt(squared_distances.min(axis=0)), float(
        np.sqrt(squared_distances.mean(axis=(1, 2)).min())
    )


def _compute_sharpness(features: Array) -> float:
    """The logarithm of the mean gradient at full resolution, which defocus lowers."""
    return float(np.log(np.exp(features[..., _FINEST_GRADIENTS]).mean()))


def fit_frame_limits(references: Array) -> FrameLimits:
    """`references` stacks the features of one or more frames. One alone gets the lower bounds."""
    distances = np.zeros((min(len(references), _MAX_CALIBRATION_COUNT), 2))
    if len(references) > 1:
        for index in range(len(distances)):
            other_references = np.delete(references, index, axis=0)
            cells, layout = _compute_distances(references[index], other_references)
            distances[index] = cells.max(), layout
    cell_distance, layout_distance = np.quantile(distances, _LIMIT_QUANTILE, axis=0)
    max_cell_distance = float(np.clip(_CELL_MARGIN * cell_distance, *_CELL_LIMIT_RANGE))
    return FrameLimits(
        typical_cell_distance=min(float(np.median(distances[:, 0])), max_cell_distance),
        max_cell_distance=max_cell_distance,
        max_layout_distance=float(np.clip(_LAYOUT_MARGIN * layout_distance, *_LAYOUT_LIMIT_RANGE)),
        min_sharpness=min(map(_compute_sharpness, references)) - _SHARPNESS_MARGIN,
    )


def match_frame(features: Array, references: Array, limits: FrameLimits) -> FrameMatch:
    cells, layout = _compute_distances(features, references)
    is_sharp = _compute_sharpness(features) >= limits.min_sharpness
    return FrameMatch(
        is_valid=is_sharp and layout <= limits.max_layout_distance,
        cell_distances=cells,
        anomalous_cells=cells > limits.max_cell_distance,
        unusual_cells=cells > limits.typical_cell_distance,
    )
