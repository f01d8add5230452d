"""Decoding of mask files into one area for each class value."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError
from shapeseek.core.limits import Limits
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.decode import get_pixel_bytes, read_raw_values
from shapeseek.imaging.io.pixel_conversion import has_gray_palette
from shapeseek.imaging.masks.polarity import infer_background
from shapeseek.imaging.run_length import Runs, find_runs
from shapeseek.imaging.segmentation_options import MaskBackground, MaskClass, SegmentationOptions

_MAX_CLASS_NUMBER = 32  # a mask with nothing brighter looks black, so its values are class numbers
_VOID = 255  # among class numbers, Pascal VOC's value for an object's uncertain boundary


class MaskArea(NamedTuple):
    value: int | None  # None in a binary mask
    runs: Runs


def read_mask(
    data: bytes, page: Box | None, limits: Limits, options: SegmentationOptions | None = None
) -> list[MaskArea]:
    """Return the foreground areas in order of value. An empty mask has none."""
    options = options or SegmentationOptions()
    try:
        image, is_lossy = read_raw_values(data, limits)
    except InvalidInputError as error:
        raise type(error)(error.code, f"Mask: {error.cause}", error.advice) from None
    if page and image.size != page[2:]:
        raise InvalidInputError(
            "mask-size",
            f"The mask is {image.width} x {image.height} pixels, "
            f"and the image is {page.width} x {page.height}.",
            "Send a mask of the image's size.",
        )
    if options.label_map:
        return _read_label_map_areas(image, options.label_map)
    background = options.mask_background
    if background is None and _VOID not in (options.classes or {}):
        background = infer_background(image)
    if background == "white":
        values = _invert_values(image, is_lossy)
        is_indexed = False
    else:
        values, is_indexed = _read_values(image, is_lossy)
    max_value = values.max()
    if max_value <= 0:
        return []
    if is_lossy or values.dtype.kind == "f":
        return [MaskArea(None, find_runs(values > max_value / 2))]
    flat = values.ravel()
    levels = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))  # one for each run
    levels = levels[levels > 0]
    if len(levels) > 1 and max_value == _VOID and levels[-2] <= _MAX_CLASS_NUMBER and is_indexed:
        levels = levels[:-1]
    elif (
        len(levels) > 1
        and max_value > _MAX_CLASS_NUMBER
        and not is_indexed
        and _is_antialiased(values, max_value)
    ):
        return [MaskArea(None, find_runs(values > max_value // 2))]
    is_named = len(levels) == 1 and int(levels[0]) in (options.classes or {})
    if (
        len(levels) == 1
        and not is_named
        and not 1 < levels[0] <= (254 if is_indexed else _MAX_CLASS_NUMBER)
    ):
        return [MaskArea(None if levels[0] != 1 else 1, find_runs(values == levels[0]))]
    limits.check_regions(len(levels))
    return [MaskArea(int(level), find_runs(values == level)) for level in levels]


def detect_mask_background(data: bytes, limits: Limits) -> MaskBackground | None:
    """The background color that a mask shows, or None if it is uniform."""
    image, is_lossy = read_raw_values(data, limits)
    values, _ = _read_values(image, is_lossy)
    return None if values.min() == values.max() else infer_background(image)


def _read_label_map_areas(image: Image.Image, label_map: list[MaskClass]) -> list[MaskArea]:
    """Look each pixel up by its color or, in an index mask, by its value."""
    values = _pack_colors(np.asarray(image.convert("RGB")))
    indices = {entry.color: index for index, entry in enumerate(label_map)}
    levels = np.unique(values).tolist()
    unknown_colors = [color for color in levels if color and color not in indices]
    if unknown_colors:
        values = np.asarray(image)
        levels = np.unique(values).tolist()
        indices = {index: index for index in range(len(label_map))}
        if values.ndim > 2 or not set(levels) <= {*indices, _VOID}:
            raise InvalidInputError(
                "mask-color",
                f"The mask has the color {tuple(unknown_colors[0].to_bytes(3))}, "
                "which its label map does not list.",
                "Export the masks as PNG together with their label map, and do not resize them.",
            )
    present = sorted((indices[level], level) for level in levels if level in indices)
    return [
        MaskArea(index, find_runs(values == level))
        for index, level in present
        if label_map[index].label
    ]


def _invert_values(image: Image.Image, is_lossy: bool) -> Array:
    """The values of a mask with a white background, which becomes 0."""
    if image.mode.startswith(("I", "F")):
        samples = np.nan_to_num(np.asarray(image))
        return np.where(samples < samples.max() / 2, 255, 0).astype(np.uint8)
    flattened = Image.new("RGBA", image.size, "white")
    flattened.alpha_composite(image.convert("RGBA"))
    colors = flattened.convert("RGB")
    inverted = get_pixel_bytes(ImageOps.invert(colors))[..., :3]
    if is_lossy and inverted.max() <= _MAX_CLASS_NUMBER:  # compression noise on a blank mask
        return np.zeros(inverted.shape[:2], np.uint8)
    offset = int(inverted.min())  # the background may be off-white
    return _convert_colors_to_values(inverted - offset, is_lossy)


def _pack_colors(colors: Array) -> Array:
    packed: Array = colors.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    return packed


def _read_values(image: Image.Image, is_lossy: bool) -> tuple[Array, bool]:
    """Return each pixel's value, 0 for the background, and whether they are palette indices."""
    if image.mode.startswith(("I", "F")):
        return np.nan_to_num(np.asarray(image)), False
    if image.mode == "P":
        brightness = np.asarray(image.convert("RGB")).max(axis=2)
        indices = np.asarray(image)
        zero_is_background = not brightness[indices == 0].any() or brightness.all()
        if not brightness.any() or (zero_is_background and not has_gray_palette(image)):
            return indices, True
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
    if image.mode in ("1", "L"):
        values = get_pixel_bytes(image)
    else:
        values = _convert_colors_to_values(get_pixel_bytes(image.convert("RGB"))[..., :3], is_lossy)
    if alpha is None or alpha.min() == alpha.max():
        return values, False
    is_opaque = alpha > alpha.max() // 2
    # Any color on a transparent layer is foreground, including black.
    return np.where(is_opaque, values, 0) if values[is_opaque].all() else alpha, False


def _convert_colors_to_values(colors: Array, is_lossy: bool) -> Array:
    """Return each pixel's brightness or, if there are several flat colors, its 0xRRGGBB."""
    brightness: Array = np.maximum(np.maximum(colors[..., 0], colors[..., 1]), colors[..., 2])
    if is_lossy or (colors == brightness[..., None]).all():
        return brightness
    packed = _pack_colors(colors)
    return brightness if _is_antialiased(packed, packed.max()) else packed


def _is_antialiased(values: Array, max_value: int) -> bool:
    """Whether the values below `max_value` are a soft boundary rather than flat areas."""
    is_intermediate = (values > 0) & (values < max_value)
    corner = values[:-1, :-1]
    is_flat = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    return bool(
        4 * np.count_nonzero(is_flat & is_intermediate[:-1, :-1])
        < np.count_nonzero(is_intermediate)
    )
