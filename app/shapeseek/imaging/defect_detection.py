"""Defect detection in an image without a mask, by contrast with the local background."""

import math

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import find_components
from shapeseek.imaging.run_length import Runs, find_runs, get_bounding_box, rasterize_runs

_CELL_SIZE = 8  # pixels
_BACKGROUND_WINDOW = 13  # cells; the background is their median
# Noise peaks at about sqrt(2 ln n) standard deviations among n pixels. A defect exceeds that by
# this margin: lower detects fainter defects, with more false positives.
_THRESHOLD_MARGIN = 2.6
_MIN_NOISE = 0.004  # as a fraction of the surface's brightness
_MIN_STAIN_CONTRAST = 0.12  # in log intensity
_MIN_STAIN_TO_GRAIN_RATIO = 9
_MIN_STAIN_EDGE_RATIO = 4  # of its gradient to the median gradient; shading has no such edge
_MIN_ROUGHNESS_RATIO = 4  # of a rough patch's gradient to that of the smoothest tenth
_MIN_BASELINE_ROUGHNESS = 0.008
_MIN_CONTRAST = 0.06  # less is surface texture, however smooth the surface is
_BOUNDARY_FRACTION = 0.33  # a defect extends to this fraction of its peak contrast
_MERGE_DISTANCE = 6  # cells; closer detections are one defect
_MAX_DEFECT_COUNT = 50
_MAX_POLYGON_COUNT = 50
# Downscale factors and blur windows, applied at half size: for faint vertical lines, faint
# horizontal lines and faint stains.
_COARSE_FILTERS = ((1, (1, 11)), (1, (11, 1)), (2, (3, 3)))


def compute_log_intensity(gray: Array) -> Array:
    """Return the log of each pixel's ratio to the median, which is invariant to exposure."""
    counts = cv2.calcHist([gray], [0], None, [256], [0, 256]).ravel().cumsum()
    median = max(np.interp(counts[-1] / 2, counts, np.arange(256) + 0.5), 1)
    log_intensity: Array = cv2.LUT(gray, np.log(np.arange(256) / median + 0.1).astype(np.float32))
    return log_intensity


def detect_defects(gray: Array) -> list[Runs]:
    """Return the defects, strongest first. A clean or uniformly rough surface has none."""
    residual = _subtract_background(compute_log_intensity(gray))
    contrast = np.abs(cv2.blur(residual, (3, 3)))
    mask, _ = _threshold_response(contrast, strictness=1)
    # Detected pixels are removed, since the wider windows would only smear them.
    undetected = ~cv2.dilate(mask * np.uint8(255), np.ones((3, 3), np.uint8))
    remainder = _downscale(cv2.copyTo(residual, undetected), 2)
    for factor, window in _COARSE_FILTERS:
        response = np.abs(cv2.blur(_downscale(remainder, factor), window))
        coarse_mask, peak = _threshold_response(response, strictness=1.5 if mask.any() else 1)
        if peak:  # the blur has widened the defect, so keep only pixels with contrast themselves
            mask |= _upscale_mask(coarse_mask, gray) & (contrast > _BOUNDARY_FRACTION * peak)
    runs = find_runs(mask | (_detect_stains(residual) & (contrast > _MIN_STAIN_CONTRAST / 3)))
    if not len(runs):
        runs = _detect_rough_patches(gray, residual, contrast)
    return _group_detections(runs, contrast)


def _downscale(image: Array, factor: int) -> Array:
    size = [max(side // factor, 1) for side in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if factor > 1 else image


def _upscale_mask(mask: Array, template: Array) -> Array:
    upscaled: Array = cv2.resize(mask, template.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return upscaled


def _subtract_background(log_intensity: Array) -> Array:
    """Subtract the local median, computed on 8-bit values as OpenCV's wide median requires."""
    cells = _downscale(log_intensity, _CELL_SIZE)
    low, high = cv2.minMaxLoc(cells)[:2]
    step = max(high - low, 1e-6) / 255
    quantized = cv2.convertScaleAbs(cells - np.float32(low), alpha=1 / step)
    background = cv2.medianBlur(quantized, _BACKGROUND_WINDOW) * np.float32(step) + np.float32(low)
    # Noise falls only with the square root of the light, so dark areas are weighted down.
    weights = np.exp(np.minimum(background, 0) / 2)
    residual: Array = cv2.resize(background, log_intensity.shape[::-1])
    np.subtract(log_intensity, residual, out=residual)
    residual *= cv2.resize(weights, log_intensity.shape[::-1])
    return residual


def _estimate_quantile(values: Array, fraction: float) -> float:
    sample = np.sort(values.ravel()[:: values.size // 8000 * 2 + 1])
    return float(sample[int(len(sample) * fraction)])


def _compute_gradient_magnitude(image: Array) -> Array:
    gradient_x = cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=0.25)
    gradient_y = cv2.Sobel(image, cv2.CV_32F, 0, 1, scale=0.25)
    magnitude: Array = cv2.magnitude(gradient_x, gradient_y)
    return magnitude


def _detect_stains(residual: Array) -> Array:
    """Return a mask of wide, high-contrast areas, which can dominate the noise estimate."""
    cells = _downscale(residual, 4)
    smoothed = cv2.blur(cells, (3, 3))
    grain = float(np.abs(cells - smoothed).mean())
    threshold = max(_MIN_STAIN_CONTRAST, _MIN_STAIN_TO_GRAIN_RATIO * grain)
    contrast = np.abs(smoothed)
    is_strong = contrast >= threshold
    if not is_strong.any():
        return np.zeros(residual.shape, np.uint8)
    gradient = _compute_gradient_magnitude(cells)
    min_edge_gradient = _MIN_STAIN_EDGE_RATIO * _estimate_quantile(gradient, 0.5)
    is_near_edge = cv2.dilate(gradient, np.ones((7, 7), np.uint8)) > min_edge_gradient
    stains = _apply_hysteresis(is_strong & is_near_edge, contrast > threshold / 2)
    return _upscale_mask(stains, residual)


def _detect_rough_patches(gray: Array, residual: Array, contrast: Array) -> Runs:
    """Detect defects too dense or fine to be outliers, if part of the surface is smooth."""
    roughness = _downscale(_compute_gradient_magnitude(_downscale(residual, 2)), _CELL_SIZE)
    brightness = cv2.resize(gray[::4, ::4], roughness.shape[::-1], interpolation=cv2.INTER_AREA)
    # Glare and black margins are clipped, so they only appear smooth.
    unclipped = roughness[(brightness > 4) & (brightness < 240)]
    baseline = _estimate_quantile(unclipped, 0.1) if unclipped.size else 0
    threshold = _MIN_ROUGHNESS_RATIO * max(baseline, _MIN_BASELINE_ROUGHNESS)
    patches = _apply_hysteresis(roughness > threshold, roughness > threshold / 2)
    patch_contrast = contrast * _upscale_mask(patches, gray) if patches.any() else patches
    return find_runs(patch_contrast > _BOUNDARY_FRACTION * patch_contrast.max())


def _threshold_response(response: Array, strictness: float) -> tuple[Array, float]:
    """Return a mask of what exceeds the noise, and the peak response, which is 0 if none does."""
    noise = max(_estimate_quantile(response, 0.75) / 1.15, _MIN_NOISE)
    peak = float(response.max())
    high_threshold = noise * (math.sqrt(2 * math.log(response.size + 1)) + _THRESHOLD_MARGIN)
    high_threshold = max(high_threshold, _MIN_CONTRAST)
    if peak < strictness * high_threshold:
        return np.zeros(response.shape, np.uint8), 0
    low_threshold = max(2.5 * noise, min(_BOUNDARY_FRACTION * peak, 0.99 * high_threshold))
    return _apply_hysteresis(response >= high_threshold, response > low_threshold), peak


def _apply_hysteresis(strong: Array, weak: Array) -> Array:
    """Return the components of the mask `weak` that contain a pixel of its subset `strong`."""
    strong_runs = find_runs(strong)
    if not len(strong_runs):
        return np.zeros(weak.shape, np.uint8)
    components = find_components(find_runs(weak))
    weak_keys, strong_keys = (
        runs[:, 0].astype(np.int64) << 32 | runs[:, 1] for runs in (components.runs, strong_runs)
    )
    is_selected = np.zeros(len(components), bool)
    is_selected[components.labels[np.searchsorted(weak_keys, strong_keys, "right") - 1]] = True
    box = Box(0, 0, *weak.shape[::-1])
    return rasterize_runs(components.select_runs(is_selected), box).view(np.uint8)


def _group_detections(runs: Runs, contrast: Array) -> list[Runs]:
    """Merge nearby runs into defects, ordered by their total contrast."""
    if not len(runs):
        return []
    cells = np.zeros(np.array(contrast.shape) // _CELL_SIZE + 1, np.uint8)
    rows = runs[:, 0] // _CELL_SIZE
    first_columns = runs[:, 1] // _CELL_SIZE
    last_columns = (runs[:, 2] - 1) // _CELL_SIZE
    spans = zip(rows.tolist(), first_columns.tolist(), last_columns.tolist(), strict=True)
    for row, first, last in set(spans):
        cells[row, first : last + 1] = 1
    dilated = cv2.dilate(cells, np.ones((_MERGE_DISTANCE, _MERGE_DISTANCE), np.uint8))
    groups = cv2.connectedComponents(dilated)[1][rows, first_columns]
    run_weights = (runs[:, 2] - runs[:, 1]) * contrast[runs[:, 0], runs[:, 1]] + 1e-9
    weights = np.bincount(groups, run_weights)
    defect_count = min(np.count_nonzero(weights), _MAX_DEFECT_COUNT)
    return [runs[groups == group] for group in np.argsort(-weights, kind="stable")[:defect_count]]


def trace_outline(runs: Runs) -> list[list[int]]:
    """Return each component's outer contour as a COCO polygon: x, y, x, y, ..."""
    box = get_bounding_box(runs)
    return trace_mask_outline(rasterize_runs(runs, box), box)


def trace_mask_outline(mask: Array, box: Box) -> list[list[int]]:
    """The same for the boolean `mask` of `box`."""
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    longest = sorted(contours, key=len, reverse=True)[:_MAX_POLYGON_COUNT]
    return [
        (cv2.approxPolyDP(contour, 0.7, True)[:, 0] + box[:2]).ravel().tolist()
        for contour in longest
    ]
