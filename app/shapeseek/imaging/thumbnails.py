"""Thumbnails of pages and regions, in which line art stays legible."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.limits import Limits
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.decode import ImageFile, Page
from shapeseek.imaging.segmentation import clip_box_to_page

_TARGET_LINE_INTENSITY = 0.35  # lower makes lines bolder, and fills in hatching sooner
_GAMMA_RANGE = 1.6, 7.0  # below this range bold lines look washed out, and above it grain shows
_LINE_THRESHOLD = 0.96  # a pixel below this fraction of the background is part of a line


class Thumbnail(NamedTuple):
    png: bytes
    box: Box  # the part of the page that it shows


def render_thumbnail(
    data: bytes, limits: Limits, page_number: int, box: Box | None, max_side: int, is_line_art: bool
) -> Thumbnail:
    """Return a PNG of the page, or of `box` with a margin, at most `max_side` pixels a side."""
    return downscale_page(
        ImageFile(data, limits, is_color=not is_line_art).decode_page(page_number),
        box,
        max_side,
        is_line_art,
    )


def downscale_page(page: Page, box: Box | None, max_side: int, is_line_art: bool) -> Thumbnail:
    crop_box = page.box
    if box:
        box = clip_box_to_page(box, page)
        crop_box = box.expand(max(max(box[2:]) // 20, 16)).intersect(page.box)
    pixels = (page.gray if is_line_art else page.pixels)[crop_box.window]
    if (factor := max(crop_box[2:]) / max_side) > 1:
        pixels = _downscale_by_area(pixels, factor)
        if is_line_art:
            pixels = _darken_lines(pixels)
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return Thumbnail(cv2.imencode(".png", pixels)[1].tobytes(), crop_box)


def _downscale_by_area(pixels: Array, factor: float) -> Array:
    """Average all pixels, so that no hairline is lost. Halving is OpenCV's fast path."""
    output_size = [max(round(side / factor), 1) for side in pixels.shape[1::-1]]
    while factor >= 3 and min(pixels.shape[:2]) > 1:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        factor /= 2
    downscaled: Array = cv2.resize(pixels, output_size, interpolation=cv2.INTER_AREA)
    return downscaled


def _darken_lines(gray: Array) -> Array:
    """Restore the darkness that thin lines lose when they are averaged with the background."""
    background = float(np.quantile(gray, 0.75))
    lines = gray[gray < _LINE_THRESHOLD * background]
    if background < 128 or not len(lines):  # light lines on a dark background, or no lines
        return gray
    line_intensity = max(float(np.quantile(lines, 0.4)), 1) / background
    gamma = np.clip(math.log(_TARGET_LINE_INTENSITY) / math.log(line_intensity), *_GAMMA_RANGE)
    curve: Array = np.rint(255 * np.minimum(np.arange(256) / background, 1) ** gamma).astype(
        np.uint8
    )
    return curve.take(gray)
