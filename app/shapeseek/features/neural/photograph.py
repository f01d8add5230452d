"""Recognizing a photograph of an object, and separating the object from its background."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array

_ANALYSIS_SIDE = 128  # pixels. GrabCut's time is proportional to the area
_LINE_FILTER_SIDE = 7  # a median filter of this size erases lines, and keeps surfaces
_PAPER_TOLERANCE = 14  # gray levels. Less takes a soft shadow on paper for an object
_MIN_SURFACE_FRACTION = 0.06  # of the image. Less takes a drawing's solid fills for an object
_MIN_WHITE_LEVEL = 240
_MIN_WHITE_FRACTION = 0.2  # of the border. More takes a crop of a dense drawing for a photograph
_BORDER_FRACTION = 0.03  # of each side, assumed to be background
_GRABCUT_ITERATION_COUNT = 3
_MIN_OBJECT_FRACTION = 0.02  # a smaller result is a failed segmentation
_SURFACE_DARKNESS = 0.25  # relative to an edge. More keeps more shading, which drawings lack


def is_photograph(gray: Array) -> bool:
    """Whether `gray` has continuous-tone surfaces on a background that is not white paper.

    Lines on unevenly lit paper are a drawing. So is an object on white, which needs no treatment.
    """
    # Sampled, because averaging would turn dense hatching into a gray surface.
    samples = cv2.resize(gray, (_ANALYSIS_SIDE, _ANALYSIS_SIDE), interpolation=cv2.INTER_NEAREST)
    border = samples[_create_border_mask(samples.shape)]
    if np.mean(border >= _MIN_WHITE_LEVEL) > _MIN_WHITE_FRACTION:
        return False
    surfaces = cv2.medianBlur(_reduce(gray), _LINE_FILTER_SIDE)
    deviations = np.abs(surfaces - _fit_illumination(surfaces))
    return bool(np.mean(deviations > _PAPER_TOLERANCE) > _MIN_SURFACE_FRACTION)


def segment_object(image: Array) -> Array:
    """Return the boolean mask of the object in a gray or RGB `image`, or if none is found, of all.

    The method is GrabCut (Rother et al., 2004), with the image's border as the background.
    """
    small = _reduce(image)
    if small.ndim == 2:
        small = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB)
    is_border = _create_border_mask(small.shape[:2])
    labels = np.where(is_border, cv2.GC_BGD, cv2.GC_PR_FGD).astype(np.uint8)
    cv2.setRNGSeed(0)  # GrabCut initializes its color models by k-means
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(
        small, labels, (0, 0, 0, 0), *models, _GRABCUT_ITERATION_COUNT, cv2.GC_INIT_WITH_MASK
    )
    mask = _keep_large_components((labels == cv2.GC_PR_FGD).astype(np.uint8))
    if mask.mean() < _MIN_OBJECT_FRACTION:
        return np.ones(image.shape[:2], bool)
    is_object: Array = cv2.resize(mask.astype(np.float32), image.shape[1::-1]) > 0.5
    return is_object


def render_object(image: Array) -> Array:
    """Return the darkness of a drawing of the object in `image`: its edges, and light shading."""
    is_object = segment_object(image)
    left, top, width, height = cv2.boundingRect(is_object.astype(np.uint8))
    pixels = np.atleast_3d(cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1))
    gradients = np.hypot(*(cv2.Sobel(pixels, -1, dx, 1 - dx) for dx in (0, 1)))
    edges = np.atleast_3d(gradients).max(axis=2)
    # The median is noise and surface texture. The outline would otherwise set the contrast.
    weak_edge, strong_edge = np.percentile(edges[is_object], [50, 92])
    lines = ((edges - weak_edge) / (strong_edge - weak_edge + 1)).clip(0, 1)
    gray = pixels.mean(axis=2)
    darkest, lightest = np.percentile(gray[is_object], [2, 98])
    shading = ((lightest - gray) / (lightest - darkest + 1)).clip(0, 1)
    darkness = _SURFACE_DARKNESS * shading + (1 - _SURFACE_DARKNESS) * lines
    # The mask is coarser than the image, so its dilation keeps the whole outline.
    darkness *= cv2.dilate(is_object.astype(np.uint8), np.ones((7, 7), np.uint8))
    cropped: Array = darkness[
        max(top - 3, 0) : top + height + 3, max(left - 3, 0) : left + width + 3
    ]
    return cropped


def _reduce(image: Array) -> Array:
    size = _ANALYSIS_SIDE, _ANALYSIS_SIDE
    reduced: Array = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return reduced


def _create_border_mask(shape: tuple[int, ...]) -> Array:
    width = round(_BORDER_FRACTION * max(shape))
    is_border = np.ones(shape, bool)
    is_border[width:-width, width:-width] = False
    return is_border


def _fit_illumination(gray: Array) -> Array:
    """Return the least-squares quadratic surface through `gray`."""
    rows, columns = np.indices(gray.shape).reshape(2, -1) / len(gray)
    terms = np.stack([np.ones(gray.size), rows, columns, rows**2, columns**2, rows * columns], 1)
    coefficients = np.linalg.lstsq(terms, gray.ravel())[0]
    surface: Array = (terms @ coefficients).reshape(gray.shape)
    return surface


def _keep_large_components(mask: Array) -> Array:
    """Return the components with at least a quarter of the largest one's area, without holes."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    min_area = max(map(cv2.contourArea, outlines), default=0) / 4
    large = [outline for outline in outlines if cv2.contourArea(outline) >= min_area]
    filled: Array = cv2.drawContours(np.zeros_like(mask), large, -1, 1, cv2.FILLED)
    return filled
