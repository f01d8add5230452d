"""A region as the image that the model gets."""

from math import ceil

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.local.density import rasterize_density
from shapeseek.features.neural.model_input import ModelInput, NeuralParams
from shapeseek.features.neural.photograph import is_photograph, render_object
from shapeseek.features.region_context import RegionContext
from shapeseek.imaging.box import Box
from shapeseek.imaging.defect_detection import compute_log_intensity

# The resolution that SigLIP was trained on. A finer grid is slower and retrieves no better.
_DRAWING_SIDE = 224
_DRAWING_GRID_SIDE = 14
_DRAWING_MARGIN = 0.02  # of the side
_MIN_INK_DARKNESS = 0.05  # a patch with no darker pixel is blank
_PHOTOGRAPH_MARGIN = 0.15  # of the side of the edges' bounding box, so that background is included
# On a smaller page the model resolves each figure in the page's input, so another pass per figure
# costs time and gains nothing.
_MAX_SHARED_PAGE_SIDE = 700

_DEFECT_PATCH_SIDE = 14  # pixels
_DEFECT_PATCH_COUNT = 100  # the model's time is proportional to this
_DEFECT_SURROUND = 32  # pixels of context. More dilutes a small defect
_DEFECT_CONTRAST = 0.6  # brightness per factor of e. More saturates strong defects


def shares_page_input(region: RegionContext, page_box: Box) -> bool:
    """Whether `region` takes the model input of its page's first region, the whole sheet."""
    is_small_page = max(page_box.width, page_box.height) <= _MAX_SHARED_PAGE_SIDE
    return region.is_partial_figure and is_small_page


def create_model_input(region: RegionContext, params: NeuralParams) -> ModelInput:
    if params.input_kind == "drawing":
        return _create_drawing_input(region)
    assert region.image is not None
    return _create_surface_input(region.image, region.box, region.mask)


def _create_surface_input(image: Array, box: Box, mask: Array) -> ModelInput:
    """Return the defect with its surround, in intensities that do not depend on the exposure."""
    window = box.expand(_DEFECT_SURROUND).intersect(Box(0, 0, image.shape[1], image.shape[0]))
    aspect_ratio = np.clip(window.height / window.width, 1 / 16, 16)
    row_count = round((_DEFECT_PATCH_COUNT * aspect_ratio) ** 0.5)
    column_count = round(_DEFECT_PATCH_COUNT / row_count)
    pixels = _resize(
        image[window.window], row_count * _DEFECT_PATCH_SIDE, column_count * _DEFECT_PATCH_SIDE
    )
    intensity = compute_log_intensity(pixels.reshape(len(pixels), -1)).reshape(pixels.shape)
    brightness = 0.5 + _DEFECT_CONTRAST * (intensity - 0.1)  # the median intensity is about 0.1
    window_mask = np.zeros((window.height, window.width), np.float32)
    window_mask[Box(box.x - window.x, box.y - window.y, *mask.shape[::-1]).window] = mask
    coverage = cv2.resize(window_mask, (column_count, row_count), interpolation=cv2.INTER_AREA)
    return ModelInput(_convert_to_bytes(brightness), _convert_to_bytes(coverage))


def _create_drawing_input(region: RegionContext) -> ModelInput:
    """Return the figure upright, with its own aspect ratio and at full contrast."""
    darkness = _render_photograph(region)
    if darkness is None:
        darkness = np.rot90(_render_darkness(region), region.quarter_rotations)
    darkness = _fit_to_square(darkness)
    lines = darkness[darkness > 0.04 * darkness.max()]
    if len(lines):
        darkness = darkness / np.percentile(lines, 98)
    patch_side = _DRAWING_SIDE // _DRAWING_GRID_SIDE
    patches = darkness.reshape(_DRAWING_GRID_SIDE, patch_side, _DRAWING_GRID_SIDE, patch_side)
    coverage = (patches > _MIN_INK_DARKNESS).mean(axis=(1, 3))
    return ModelInput(_convert_to_bytes(1 - darkness), _convert_to_bytes(coverage))


def _render_photograph(region: RegionContext) -> Array | None:
    """Return the photographed object as a shaded drawing, or None if `region` is a drawing."""
    if region.gray_page is None:
        return None
    page = region.gray_page if region.color_page is None else region.color_page
    margin = ceil(_PHOTOGRAPH_MARGIN * max(region.box.width, region.box.height, 1))
    box = region.box.expand(margin).intersect(Box(0, 0, page.shape[1], page.shape[0]))
    if not is_photograph(region.gray_page[box.window]):
        return None
    scale = 2 * _DRAWING_SIDE / max(box.width, box.height)
    return render_object(
        _resize(page[box.window], ceil(scale * box.height), ceil(scale * box.width))
    )


def _render_darkness(region: RegionContext) -> Array:
    """Return the region's ink density or, on a gray page, its difference from the paper."""
    width = max(region.box.width, 1)
    height = max(region.box.height, 1)
    scale = min(2 * _DRAWING_SIDE / max(width, height), 1)
    ink = rasterize_density(region.runs, width, height, scale, 0)
    ink = ink[: max(round(height * scale), 1), : max(round(width * scale), 1)]
    if region.gray_page is None:
        return ink
    gray = _resize(region.gray_page[region.box.window], *ink.shape).astype(np.float32)
    paper = np.median(gray[ink <= ink.min() + 0.01])
    # The box can contain captions and parts of other figures.
    shading: Array = np.abs(gray - paper) / max(paper, 255 - paper) * _fill_outline(ink > 0.01)
    return shading


def _fill_outline(is_ink: Array) -> Array:
    """Return the mask of the lines, their antialiased borders and all that they enclose."""
    lines = cv2.dilate(is_ink.astype(np.uint8), np.ones((5, 5), np.uint8))
    outlines, _ = cv2.findContours(lines, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled: Array = cv2.drawContours(lines, outlines, -1, 1, cv2.FILLED)
    return filled


def _fit_to_square(darkness: Array) -> Array:
    scale = _DRAWING_SIDE * (1 - 2 * _DRAWING_MARGIN) / max(darkness.shape)
    height, width = (max(round(length * scale), 1) for length in darkness.shape)
    square = np.zeros((_DRAWING_SIDE, _DRAWING_SIDE), np.float32)
    box = Box((_DRAWING_SIDE - width) // 2, (_DRAWING_SIDE - height) // 2, width, height)
    square[box.window] = _resize(darkness, height, width).clip(0, 1)
    return square


def _resize(image: Array, height: int, width: int) -> Array:
    is_reduced = height * width < image.shape[0] * image.shape[1]
    interpolation = cv2.INTER_AREA if is_reduced else cv2.INTER_CUBIC
    resized: Array = cv2.resize(image, (width, height), interpolation=interpolation)
    return resized


def _convert_to_bytes(fractions: Array) -> Array:
    values: Array = np.rint(255 * fractions.clip(0, 1)).astype(np.uint8)
    return values
