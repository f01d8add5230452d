"""The MPEG-7 color structure descriptor."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array

# HMMD space is split by saturation (max - min) into five subspaces, each with its own number of hue
# and sum levels.
_SATURATION_EDGES = [6, 20, 60, 110]
_HUE_LEVELS = np.array([1, 4, 16, 16, 16])
_SUM_LEVELS = np.array([32, 8, 4, 4, 4])
_FIRST_BINS = np.cumsum(_HUE_LEVELS * _SUM_LEVELS) - _HUE_LEVELS * _SUM_LEVELS
_WINDOW = np.ones((8, 8), np.uint8)


def compute_color_structure(pixels: Array) -> Array:
    """Return, for each of 256 colors, the fraction of 8 x 8 windows that contain it.

    `pixels` is an 8-bit gray or RGB image.
    """
    step = 2 ** max(round(np.log2(pixels.shape[0] * pixels.shape[1]) / 2 - 8), 0)
    sample = np.ascontiguousarray(pixels[::step, ::step])
    rgb = sample if sample.ndim == 3 else cv2.cvtColor(sample, cv2.COLOR_GRAY2RGB)
    high, low = rgb.max(axis=2).astype(int), rgb.min(axis=2)
    hue = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)[..., 0]
    subspace = np.digitize(high - low, _SATURATION_EDGES)
    bins = (
        _FIRST_BINS[subspace]
        + hue * _HUE_LEVELS[subspace] // 256 * _SUM_LEVELS[subspace]
        + (high + low) * _SUM_LEVELS[subspace] // 512
    )
    valid_windows = slice(max(bins.shape[0] - 7, 1)), slice(max(bins.shape[1] - 7, 1))
    fractions = np.zeros(256)
    for color in np.flatnonzero(np.bincount(bins.ravel())):
        contains_color = cv2.dilate((bins == color).view(np.uint8), _WINDOW, anchor=(0, 0))
        fractions[color] = contains_color[valid_windows].mean()
    return fractions
