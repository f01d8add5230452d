"""Keypoint detection: extrema of the determinant of the Hessian over position and scale.

The determinant is zero along a line, so it selects enclosed areas, corners, crossings and clusters.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel

_BASE_SIGMA = 1.6  # in cells
_LEVELS_PER_OCTAVE = 2
_OCTAVE_COUNT = 5
_SIGMA_RATIO = 2 ** (1 / _LEVELS_PER_OCTAVE)
_MIN_STRENGTH = 0.01
# Blurring weakens thin lines. An exponent of 1 compensates fully; a lower one keeps more detail.
_COARSE_BIAS = 0.8


class Level(NamedTuple):
    image: Array  # one level less blurred than its blobs
    downscale_factor: int
    blobs: Array  # (n, 4): x, y and sigma in this level's cells, and strength


def _blur_image(image: Array, sigma: float) -> Array:
    result: Array = cv2.GaussianBlur(image, (2 * math.ceil(2.5 * sigma) + 1,) * 2, sigma)
    return result


def blur_base_level(density: Array) -> Array:
    return _blur_image(density, _BASE_SIGMA / _SIGMA_RATIO)


def find_blobs(base_image: Array) -> list[Level]:
    sigmas = _BASE_SIGMA * _SIGMA_RATIO ** np.arange(-1, _LEVELS_PER_OCTAVE + 1)
    levels = []
    for downscale_factor in 2 ** np.arange(_OCTAVE_COUNT):
        images = [base_image]
        for sigma in sigmas[:-1]:
            images.append(_blur_image(images[-1], sigma * math.sqrt(_SIGMA_RATIO**2 - 1)))
        responses = list(map(_compute_hessian_determinant, images, sigmas, strict=False))
        for step in range(_LEVELS_PER_OCTAVE):
            below, center, above = responses[step : step + 3]
            peaks = _find_extrema(below, center, above, (_MIN_STRENGTH / downscale_factor) ** 2)
            peaks[:, 2] = _BASE_SIGMA * _SIGMA_RATIO ** (step + peaks[:, 2])
            peaks[:, 3] *= (peaks[:, 2] * downscale_factor) ** _COARSE_BIAS
            levels.append(Level(images[step], int(downscale_factor), peaks))
        base_image = np.ascontiguousarray(images[_LEVELS_PER_OCTAVE][::2, ::2])
    return levels


def select_strongest_blobs(levels: list[Level], count: int) -> list[Level]:
    strengths = [level.blobs[:, 3] for level in levels]
    is_selected = np.zeros(sum(map(len, strengths)), bool)
    is_selected[np.argsort(-np.concatenate(strengths), kind="stable")[:count]] = True
    level_masks = np.split(is_selected, np.cumsum([len(values) for values in strengths]))
    return [
        level._replace(blobs=level.blobs[mask])
        for level, mask in zip(levels, level_masks, strict=False)
    ]


@kernel
def _compute_hessian_determinant(image: Array, sigma: float) -> Array:
    response = np.zeros(image.shape, np.float32)
    scale = np.float32(sigma**4)
    quarter = np.float32(0.25)
    for row in range(1, len(image) - 1):
        up = image[row - 1]
        center = image[row]
        down = image[row + 1]
        out = response[row, 1:]
        for x in range(len(center) - 2):
            twice = center[x + 1] + center[x + 1]
            xx, yy = center[x] + center[x + 2] - twice, up[x + 1] + down[x + 1] - twice
            xy = (up[x] + down[x + 2] - up[x + 2] - down[x]) * quarter
            out[x] = (xx * yy - xy * xy) * scale
    return response


@kernel
def _find_extrema(below: Array, center: Array, above: Array, min_response: float) -> Array:
    """Return (n, 4) blobs and saddles: x, y, the offset in levels, and the strength."""
    height, width = center.shape
    peaks = np.empty((height * width // 4 + 1, 4))
    count = 0
    is_candidate = np.zeros(width, np.bool_)
    floor = np.float32(min_response)
    for y in range(2, height - 2):
        up = center[y - 1, 1:]
        row = center[y]
        down = center[y + 1, 1:]
        candidates = is_candidate[1:]
        for x in range(width - 2):  # branch-free, so that it vectorizes
            neighbor_maximum = max(max(abs(row[x]), abs(row[x + 2])), max(abs(up[x]), abs(down[x])))
            candidates[x] = abs(row[x + 1]) >= max(neighbor_maximum, floor)
        for x in range(2, width - 2):
            if not is_candidate[x]:
                continue
            value = center[y, x]
            sign = 1.0 if value > 0 else -1.0
            is_extremum = sign * below[y, x] <= abs(value) > sign * above[y, x]
            for neighbor in range(9):
                other = sign * center[y - 1 + neighbor // 3, x - 1 + neighbor % 3]
                is_extremum &= other <= abs(value) if neighbor <= 4 else other < abs(value)
            if is_extremum:
                peaks[count, 0] = x + _interpolate_peak(center[y, x - 1], value, center[y, x + 1])
                peaks[count, 1] = y + _interpolate_peak(center[y - 1, x], value, center[y + 1, x])
                peaks[count, 2] = _interpolate_peak(below[y, x], value, above[y, x])
                peaks[count, 3] = math.sqrt(abs(value))
                count += 1
    return peaks[:count].copy()


@kernel
def _interpolate_peak(before: float, center: float, after: float) -> float:
    """Return the offset of the vertex of the parabola through three equally spaced values."""
    return 0.5 * (before - after) / (before + after - 2.0 * center)
