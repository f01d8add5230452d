"""The scale space of a drawing, on a grid scaled to its size. Several descriptors share it."""

import math
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.local.blobs import (
    Level,
    blur_base_level,
    find_blobs,
    select_strongest_blobs,
)
from shapeseek.features.local.density import rasterize_density
from shapeseek.features.local.patches import describe_patches
from shapeseek.features.local.ridge_points import find_ridges
from shapeseek.imaging.run_length import Runs, get_bounding_box

PROJECTION_PATH = Path(__file__).with_name("projection.npz")  # made by tools/make_projection.py
SIDE = 480  # cells: the geometric mean of the drawing's width and height
MARGIN = 20  # cells
_MAX_SIDE_RATIO = 2.5  # limits the longer side of a narrow drawing, relative to SIDE
KEYPOINT_COUNT = 420


@cache
def load_projection() -> dict[str, Array]:
    with np.load(PROJECTION_PATH) as arrays:
        return dict(arrays)


class ScaleSpace:
    """A `detail` below 1 omits the finest scales. The time is proportional to its square."""

    def __init__(self, runs: Runs, detail: float = 1) -> None:
        self.detail = detail
        _, _, width, height = get_bounding_box(runs)
        size = max(math.sqrt(width * height), max(width, height) / _MAX_SIDE_RATIO, SIDE / 8)
        self.scale = detail * SIDE / size
        self.image = blur_base_level(rasterize_density(runs, width, height, self.scale, MARGIN))

    @cached_property
    def _levels(self) -> list[Level]:
        return find_blobs(self.image)

    @cached_property
    def ridges(self) -> Array:
        return find_ridges(self.image)

    @cached_property
    def keypoints(self) -> tuple[Array, Array]:
        return self.describe_keypoints(round(KEYPOINT_COUNT * self.detail**2), 1.0)

    def describe_keypoints(self, count: int, min_peak_ratio: float) -> tuple[Array, Array]:
        """Return the frames (x, y, sigma, angle) and descriptors of the `count` strongest blobs."""
        frames = []
        vectors = []
        for level in select_strongest_blobs(self._levels, count):
            level_frames, level_vectors = describe_patches(level.image, level.blobs, min_peak_ratio)
            factor = level.downscale_factor
            frames.append(level_frames * [factor, factor, factor, 1])
            vectors.append(level_vectors)
        return np.concatenate(frames), np.concatenate(vectors)
