"""Telling a mask from a photograph, and converting mask files to outlines."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.limits import Limits
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.decode import read_raw_values
from shapeseek.imaging.masks.decode import read_mask
from shapeseek.imaging.run_length import merge_runs, rasterize_runs
from shapeseek.imaging.segmentation_options import SegmentationOptions

_TEXTURE_WINDOW = 15  # pixels; wider than the soft edge of a mask
_MAX_TEXTURED_FRACTION = 0.05  # a lower one rejects blurred masks, a higher one accepts dark photos
_MIN_COPY_CORRELATION = 0.9
_MAX_COPY_DIFFERENCE = 8  # gray levels; JPEG compression changes an image by less


def _decode_gray(data: bytes, limits: Limits) -> Array:
    image, _ = read_raw_values(data, limits)
    has_high_depth = image.mode.startswith(("I", "F"))
    return np.asarray(image if has_high_depth else image.convert("L"), np.float32)


def is_mask_of(data: bytes, image_data: bytes, limits: Limits) -> bool:
    """Whether `data` consists of flat areas, and is not `image_data` in another file format."""
    values = _decode_gray(data, limits)
    changes = np.diff(values, axis=1, prepend=values[:, :1]) != 0
    changes |= np.diff(values, axis=0, prepend=values[:1]) != 0
    density = cv2.blur(changes.astype(np.float32), (_TEXTURE_WINDOW, _TEXTURE_WINDOW))
    if np.mean(density > 0.5) > _MAX_TEXTURED_FRACTION and len(np.unique(values)) > 2:
        return False
    image = _decode_gray(image_data, limits)
    if image.shape != values.shape or not (np.ptp(values) and np.ptp(image)):
        return True
    if np.abs(image - values).mean() > _MAX_COPY_DIFFERENCE:
        return True
    return bool(np.corrcoef(image.ravel(), values.ravel())[0, 1] < _MIN_COPY_CORRELATION)


def encode_mask_outlines(
    masks: Sequence[bytes], options: SegmentationOptions, limits: Limits
) -> list[dict[str, Any]]:
    """Return one RLE annotation for each mask that is not empty."""
    outlines = []
    for data in masks:
        width, height = read_raw_values(data, limits)[0].size
        if areas := read_mask(data, None, limits, options):
            pixels = rasterize_runs(
                merge_runs(*(area.runs for area in areas)), Box(0, 0, width, height)
            )
            edges = np.flatnonzero(np.diff(pixels.T.ravel(), prepend=False))
            counts = np.diff(edges, prepend=0, append=pixels.size)
            outlines.append({"rle": {"size": (height, width), "counts": counts.tolist()}})
    return outlines


def is_empty_mask(data: bytes, options: SegmentationOptions, limits: Limits) -> bool:
    return not read_mask(data, None, limits, options)
