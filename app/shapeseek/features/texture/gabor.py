"""MPEG-7's homogeneous texture descriptor."""

from functools import cache

import numpy as np

from shapeseek.core.arrays import Array

_PATCH_SIDE = 128
_OCTAVE_COUNT = 5
_ANGLE_COUNT = 6


@cache
def _build_filter_bank() -> Array:
    """Return the squared frequency responses of Gabor filters that overlap at half maximum.

    The shape is (30, 128 * 128), with the finest octave first.
    """
    frequency_y, frequency_x = np.meshgrid(*[2 * np.fft.fftfreq(_PATCH_SIDE)] * 2, indexing="ij")
    radius = np.hypot(frequency_y, frequency_x).ravel()
    angle = np.degrees(np.arctan2(-frequency_y, frequency_x)).ravel()
    octave = 0.5 ** np.arange(_OCTAVE_COUNT)[:, None, None]
    filter_angle = 30 * np.arange(_ANGLE_COUNT)[:, None]
    squared_offset = ((radius - 0.75 * octave) / (0.25 * octave)) ** 2 + (
        ((angle - filter_angle + 90) % 180 - 90) / 15
    ) ** 2
    filters: Array = (0.5**squared_offset).reshape(_OCTAVE_COUNT * _ANGLE_COUNT, -1) ** 2
    return filters


def compute_homogeneous_texture(gray: Array) -> Array:
    """Return 62 values: mean, deviation, and 30 channels' log energies and log deviations.

    They describe the central 128 x 128 pixels. A smaller image is padded by reflection.
    """
    top, left = (max(side - _PATCH_SIDE, 0) // 2 for side in gray.shape)
    center_crop = gray[top : top + _PATCH_SIDE, left : left + _PATCH_SIDE]
    patch = np.pad(
        center_crop, [(0, _PATCH_SIDE - side) for side in center_crop.shape], "symmetric"
    )
    power = np.abs(np.fft.fft2(patch - patch.mean()) / _PATCH_SIDE).ravel() ** 2
    filters = _build_filter_bank()
    energy = filters @ power
    squared_sum = np.einsum("cf,cf,f->c", filters, filters, power**2)
    deviation = np.sqrt(np.maximum(squared_sum - energy**2 / len(power), 0))
    return np.concatenate(
        [[center_crop.mean(), center_crop.std()], np.log10(1 + energy), np.log10(1 + deviation)]
    )
