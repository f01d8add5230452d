"""Conversion of any Pillow mode to opaque 8-bit gray or RGB, without `convert`'s clipping."""

import cv2
import numpy as np
from PIL import Image, ImageCms

from shapeseek.core.arrays import Array

# Artwork with nothing darker than this was drawn for a dark background.
_MIN_LIGHT_LEVEL = 160
# At most this fraction of samples can be sensor faults. It admits one hot column in 500.
_MAX_OUTLIER_FRACTION = 0.002


def convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Return the image as a viewer shows it, in mode 1, L or RGB."""
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        gray = Image.fromarray(scale_to_bytes(samples))
        if "transparency" not in image.info:
            return gray
        gray.putalpha(Image.fromarray(samples != image.info["transparency"]))
        image = gray
    if image.mode == "La":  # premultiplied
        image = image.convert("LA")
    if image.has_transparency_data:
        return _composite_on_background(
            image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        )
    if image.mode == "LAB":
        lab = ImageCms.createProfile("LAB")
        screen = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(lab, screen, "LAB", "RGB").apply(image)
    if image.mode == "P" and has_gray_palette(image):
        return image.convert("L")
    return image if image.mode in ("1", "L", "RGB") else image.convert("RGB")


def has_gray_palette(image: Image.Image) -> bool:
    colors = np.reshape(image.getpalette() or [], (-1, 3))
    return bool((colors == colors[:, :1]).all())


def are_outliers(selected: Array) -> bool:
    """Whether the selected samples are few, and thinner than 3 pixels, as hot pixels are."""
    count = np.count_nonzero(selected)
    if count > max(selected.size * _MAX_OUTLIER_FRACTION, 1):
        return False
    kernel = np.ones((3, 3), np.uint8)
    return not count or not cv2.erode(selected.astype(np.uint8), kernel, borderValue=0).any()


def scale_to_bytes(samples: Array) -> Array:
    """Scale samples to uint8 by the bit depth in use: cameras store 10, 12 or 14 bits in 16."""
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
    low, high = float(samples.min()), float(samples.max())
    ranges = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    if samples.dtype.kind == "f":
        ranges.insert(0, 1)
    full_scale = next(
        (
            full_scale
            for full_scale in ranges
            if high <= full_scale or are_outliers(samples > full_scale)
        ),
        None,
    )
    if (low < 0 and not are_outliers(samples < 0)) or full_scale is None:
        offset = low
        span = high - low or 1
    else:
        offset = 0
        span = full_scale
    scaled = samples.astype(np.float32)
    scaled -= offset
    scaled *= 255 / span
    scaled.clip(0, 255, out=scaled)
    result: Array = np.rint(scaled, out=scaled).astype(np.uint8)
    return result


def _composite_on_background(image: Image.Image) -> Image.Image:
    """Composite on white, or on black if the artwork would be invisible on white."""
    alpha = image.getchannel("A")
    opaque = image.convert(image.mode[:-1])
    if alpha.getextrema() == (255, 255):
        return opaque
    histogram = opaque.convert("L").histogram(alpha)
    is_light = not any(histogram[:_MIN_LIGHT_LEVEL])
    background = Image.new(opaque.mode, opaque.size, "black" if is_light else "white")
    return Image.composite(opaque, background, alpha)
