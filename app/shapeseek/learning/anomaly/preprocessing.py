"""A decoded frame as the input of a patch encoder. Needs no model, so a worker can run it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box

PATCH_SIZE = 14  # pixels; an encoder with another patch size resizes its input
BASE_PATCH_COUNT = 360  # one encoder pass. Frame time is proportional to it
MAX_PATCH_COUNT = 4096
_MAX_REDUCTION = 4  # larger frames get more patches, so that a small defect stays visible
_MIN_GRID_SIDE = 8  # strips get more patches, so that their short side keeps some detail
_MAX_GRID_SIDE = MAX_PATCH_COUNT // _MIN_GRID_SIDE
_CHANNEL_SHAPES = (), (3,)
_TARGET_MEAN = 115
_TARGET_HIGHLIGHT = 235  # for the 95th percentile: a bright part on black must not saturate


class EmptyAreaError(ValueError):
    pass


class FrameStatistics(NamedTuple):
    """Of the inspected pixels. `validity` compares them with those of the good frames."""

    brightness: float  # mean gray level before exposure normalization, plus 1
    saturated_fraction: float
    sharpness: float  # the amplitude of fine detail, relative to `brightness`


class PreparedFrame(NamedTuple):
    pixels: Array  # uint8, gray or RGB: `box`, resized to whole patches, exposure normalized
    pixel_mask: Array  # bool, like `pixels`: True where the frame is inspected
    frame_shape: tuple[int, int]
    box: Box  # the bounding box of the inspected pixels in the frame
    inspected_mask: Array | None  # bool, of `box.shape`; None if the whole frame is inspected
    statistics: FrameStatistics

    @property
    def grid_shape(self) -> tuple[int, int]:
        return self.pixels.shape[0] // PATCH_SIZE, self.pixels.shape[1] // PATCH_SIZE


def prepare_frame(
    image: Array, region_of_interest: Array | None = None, ignore_mask: Array | None = None
) -> PreparedFrame:
    """`image` is uint8, gray or RGB. The masks are nonzero inside, and are stretched over it.

    Pixels that are not inspected have no influence on any result.
    """
    is_image = image.size > 0 and image.ndim >= 2 and image.shape[2:] in _CHANNEL_SHAPES
    if image.dtype != np.uint8 or not is_image:
        raise ValueError(f"image must be gray or RGB uint8, got {image.dtype} {image.shape}.")
    frame_shape = image.shape[0], image.shape[1]
    box = Box(0, 0, *frame_shape[::-1])
    inspected_mask = _combine_masks(frame_shape, region_of_interest, ignore_mask)
    if inspected_mask is not None:
        box = find_bounding_box(inspected_mask)
        inspected_mask = inspected_mask[box.window]
        image = image[box.window].copy()
        image[~inspected_mask] = image[inspected_mask].mean(axis=0)
    row_count, column_count = select_grid_shape(box.shape)
    shape = row_count * PATCH_SIZE, column_count * PATCH_SIZE
    pixels = _resize_pixels(image, shape)
    pixel_mask = np.ones(shape, bool)
    if inspected_mask is not None:
        pixel_mask = resize_mask(inspected_mask, shape)
    statistics = _compute_statistics(convert_to_gray(pixels), pixel_mask)
    pixels = _normalize_exposure(pixels, pixel_mask)
    return PreparedFrame(pixels, pixel_mask, frame_shape, box, inspected_mask, statistics)


def select_grid_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Rows and columns of patches that are about square in a frame of `shape`."""
    height, width = shape
    patch_count = max(
        BASE_PATCH_COUNT,
        height * width / (_MAX_REDUCTION * PATCH_SIZE) ** 2,
        _MIN_GRID_SIDE**2 * max(shape) / min(shape),
    )
    patch_count = min(patch_count, MAX_PATCH_COUNT)
    row_count = round(math.sqrt(patch_count * height / width))
    row_count = min(max(row_count, _MIN_GRID_SIDE), _MAX_GRID_SIDE)
    return row_count, max(round(patch_count / row_count), _MIN_GRID_SIDE)


def convert_to_gray(pixels: Array) -> Array:
    gray: Array = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return gray


def find_bounding_box(mask: Array) -> Box:
    return Box(*cv2.boundingRect(mask.astype(np.uint8)))


def compute_coverage(mask: Array, shape: tuple[int, int]) -> Array:
    """The fraction of each cell of a grid of `shape` that is nonzero in `mask`."""
    values = (mask != 0).astype(np.float32)
    # OpenCV averages only if no axis grows, so each axis is resized alone.
    values = cv2.resize(values, (shape[1], mask.shape[0]), interpolation=cv2.INTER_AREA)
    coverage: Array = cv2.resize(values, shape[::-1], interpolation=cv2.INTER_AREA)
    return coverage


def resize_mask(mask: Array, shape: tuple[int, int]) -> Array:
    """True in each cell that `mask` touches, so that a thin mask does not vanish."""
    return mask != 0 if mask.shape == shape else compute_coverage(mask, shape) > 0


def _combine_masks(
    shape: tuple[int, int], region_of_interest: Array | None, ignore_mask: Array | None
) -> Array | None:
    if region_of_interest is None and ignore_mask is None:
        return None
    mask = np.ones(shape, bool)
    if region_of_interest is not None:
        mask &= resize_mask(region_of_interest, shape)
    if ignore_mask is not None:
        mask &= ~resize_mask(ignore_mask, shape)
    if not mask.any():
        raise EmptyAreaError("region_of_interest and ignore_mask leave no pixel to inspect.")
    return mask


def _resize_pixels(image: Array, shape: tuple[int, int]) -> Array:
    interpolation = cv2.INTER_AREA if image.shape[0] > shape[0] else cv2.INTER_CUBIC
    resized: Array = cv2.resize(image, shape[::-1], interpolation=interpolation)
    return resized


def _normalize_exposure(pixels: Array, pixel_mask: Array) -> Array:
    samples = pixels if pixel_mask.all() else pixels[pixel_mask]
    gain = min(
        _TARGET_MEAN / max(samples.mean(), 1),
        _TARGET_HIGHLIGHT / max(np.percentile(samples, 95), 1),
    )
    table = np.clip(np.arange(256) * gain + 0.5, 0, 255).astype(np.uint8)
    normalized: Array = cv2.LUT(pixels, table)
    return normalized


def _compute_statistics(gray: Array, pixel_mask: Array) -> FrameStatistics:
    values = gray.astype(np.float32)
    # A band-pass, because quantization noise would dominate a high-pass of a blurred frame.
    detail = cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 1.2)
    samples = gray[pixel_mask]
    brightness = float(samples.mean()) + 1
    return FrameStatistics(
        brightness,
        saturated_fraction=float(np.mean(samples >= 250)),
        sharpness=float(detail[pixel_mask].std() + 0.01) / brightness,
    )
