"""A prepared frame as patch features, in a form that can be cached between trainings."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.learning.anomaly.preprocessing import (
    PATCH_SIZE,
    PreparedFrame,
    compute_coverage,
    convert_to_gray,
)

FEATURE_VERSION = 1  # raise it when a frame gives other features, which invalidates cached ones
# An early block sees faint changes of texture, and later blocks see shapes and missing parts.
DEPTHS = 4 / 12, 8 / 12, 10 / 12
_MAX_TILE_PATCH_COUNT = 576  # attention is quadratic in it
_MAX_TILE_SIDE = 48
_THUMBNAIL_SIZE = 32, 32


class MapFunction(Protocol):
    """The built-in `map`, or one that runs on several threads."""

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], /
    ) -> Iterable[Result]: ...


class PatchEncoder(Protocol):
    def encode_patches(self, image: Array, grid_shape: tuple[int, int]) -> Sequence[Array]:
        """Return the patch tokens at each of `DEPTHS`."""


class FrameFeatures(NamedTuple):
    patches: Array  # int8, inspected patches x blocks x width, in row-major order
    patch_mask: Array  # bool, rows x columns: True for the inspected patches
    statistics: Array  # the values of `FrameStatistics`
    thumbnail: Array  # a unit vector of high-pass gray levels, which identifies near-duplicates
    frame_shape: Array
    box: Box  # of the inspected pixels in the frame

    def to_arrays(self) -> dict[str, Array]:
        """The stored `box` is top, left, bottom and right."""
        x, y, width, height = self.box
        return self._asdict() | {"box": np.array([y, x, y + height, x + width])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> FrameFeatures:
        top, left, bottom, right = arrays["box"].tolist()
        fields = {name: arrays[name] for name in cls._fields if name != "box"}
        return cls(**fields, box=Box(left, top, right - left, bottom - top))

    def get_unit_patches(self, indices: Array | slice = slice(None)) -> Array:
        return normalize_vectors(self.patches[indices].astype(np.float32))

    def compute_digest(self) -> bytes:
        return hashlib.sha256(self.patches.tobytes()).digest()

    def build_map(self, patch_scores: Array) -> Array:
        """Scores on the grid, with 0 for the patches that are not inspected."""
        anomaly_map = np.zeros(self.patch_mask.shape, np.float32)
        anomaly_map[self.patch_mask] = patch_scores
        return anomaly_map


def encode_frame(
    frame: PreparedFrame, encoder: PatchEncoder, map_tiles: MapFunction = map
) -> FrameFeatures:
    def encode_tile(tile: tuple[slice, slice]) -> Array:
        rows, columns = tile
        pixels = frame.pixels[_scale_slice(rows), _scale_slice(columns)]
        grid_shape = rows.stop - rows.start, columns.stop - columns.start
        blocks = encoder.encode_patches(pixels, grid_shape)
        return _quantize_vectors(np.stack(blocks, axis=1))

    tiles = _split_grid(frame.grid_shape)
    patch_mask = compute_coverage(frame.pixel_mask, frame.grid_shape) > 0
    patch_indices = np.arange(patch_mask.size).reshape(patch_mask.shape)
    tile_order = np.concatenate([patch_indices[tile].ravel() for tile in tiles])
    patches = np.concatenate(list(map_tiles(encode_tile, tiles)))[
        np.argsort(tile_order)[patch_mask.ravel()]
    ]
    return FrameFeatures(
        patches,
        patch_mask,
        np.array(frame.statistics),
        _compute_thumbnail(frame.pixels),
        np.array(frame.frame_shape),
        frame.box,
    )


def compute_norms(vectors: Array) -> Array:
    """Along the last axis. Several times faster than `np.linalg.norm`."""
    norms: Array = np.sqrt(np.vecdot(vectors, vectors))
    return norms


def normalize_vectors(vectors: Array) -> Array:
    unit_vectors: Array = vectors / np.maximum(compute_norms(vectors), 1e-12)[..., None]
    return unit_vectors


def _quantize_vectors(vectors: Array) -> Array:
    """Only directions are compared, so the scale of each vector is dropped."""
    scales = 127 / np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-12)
    quantized: Array = np.rint(vectors * scales).astype(np.int8)
    return quantized


def _split_grid(grid_shape: tuple[int, int]) -> list[tuple[slice, slice]]:
    is_one_pass = math.prod(grid_shape) <= _MAX_TILE_PATCH_COUNT
    max_side = _MAX_TILE_SIDE if is_one_pass else math.isqrt(_MAX_TILE_PATCH_COUNT)
    rows, columns = (_split_axis(length, max_side) for length in grid_shape)
    return list(itertools.product(rows, columns))


def _split_axis(length: int, max_length: int) -> list[slice]:
    count = math.ceil(length / max_length)
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]


def _scale_slice(patches: slice) -> slice:
    return slice(patches.start * PATCH_SIZE, patches.stop * PATCH_SIZE)


def _compute_thumbnail(pixels: Array) -> Array:
    gray = convert_to_gray(pixels).astype(np.float32)
    thumbnail = np.log(cv2.resize(gray, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA) + 16)
    return normalize_vectors((thumbnail - cv2.blur(thumbnail, (5, 5))).ravel())
