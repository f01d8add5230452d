"""Region-based shape: MPEG-7's angular radial transform."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array

_RADIAL_ORDERS = 3
_ANGULAR_ORDERS = 12
_MAX_SIDE = 100  # A larger mask is downscaled to this, which does not affect such low orders.


def compute_art_magnitudes(mask: Array) -> Array:
    """Return the 35 values |F(n, m)| / |F(0, 0)| for n < 3 and m < 12, without F(0, 0)."""
    size = [min(side, _MAX_SIDE) for side in mask.shape[::-1]]
    coverage = cv2.resize(mask.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
    rows, columns = np.nonzero(coverage)
    if len(rows) < 2:
        return np.zeros(_RADIAL_ORDERS * _ANGULAR_ORDERS - 1)
    weights = coverage[rows, columns] / coverage.sum()
    points = columns * mask.shape[1] / size[0] + 1j * rows * mask.shape[0] / size[1]
    points -= weights @ points
    radii = np.abs(points)
    max_radius = max(radii[weights >= weights.max() / 2].max(), 1e-9)
    radial = np.cos(np.pi * np.arange(_RADIAL_ORDERS)[:, None] * radii / max_radius)
    radial[1:] *= 2
    angular = np.vander(points.conj() / np.maximum(radii, 1e-9), _ANGULAR_ORDERS, increasing=True)
    magnitudes: Array = np.abs((radial * weights) @ angular).ravel()[1:]
    return magnitudes
