"""Rasterizing runs to a small image of foreground coverage."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.run_length import Runs


def rasterize_density(runs: Runs, width: int, height: int, scale: float, margin: int) -> Array:
    """Return each cell's foreground fraction, at `scale` cells per pixel, with a zero margin."""
    raster_scale = min(scale, 1.0)
    cells = np.zeros((int(height * raster_scale) + 2, int(width * raster_scale) + 2), np.float32)
    _accumulate_coverage(runs, raster_scale, cells)
    if scale > 1:
        cells = cv2.resize(cells, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
    padded: Array = cv2.copyMakeBorder(cells, *[margin] * 4, cv2.BORDER_CONSTANT)
    return padded


@kernel
def _accumulate_coverage(runs: Runs, scale: float, cells: Array) -> None:
    for i in range(len(runs)):
        top = runs[i, 0] * scale
        left = runs[i, 1] * scale
        right = runs[i, 2] * scale
        row = int(top)
        upper_height = min(row + 1 - top, scale)
        for column in range(int(left), int(right) + 1):
            covered_width = min(right, column + 1) - max(left, column)
            cells[row, column] += covered_width * upper_height
            cells[row + 1, column] += covered_width * (scale - upper_height)
