"""Pixel masks of the defects in an anomaly map."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.learning.anomaly.preprocessing import (
    PATCH_SIZE,
    PreparedFrame,
    convert_to_gray,
    find_bounding_box,
)

_EXTENT_LEVEL = 0.55  # of the way from the normal score to the peak. Lower gives larger outlines
_SLOPE_LEVEL = 0.4  # on the same scale. Connected patches below it are not a further defect
_BIN_COUNT = 32  # of gray levels
_MIN_POSTERIOR = 0.7  # that a gray level belongs to the defect and not to its surroundings
_MIN_REFINED_FRACTION = 0.03  # of the coarse mask. With less, the defect is a change of texture
_MIN_FRAGMENT_FRACTION = 0.2  # of the largest fragment. Smaller ones are speckle
_CLOSING_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)
_REACH_KERNEL = np.ones((PATCH_SIZE + 1, PATCH_SIZE + 1), np.uint8)
_RING_KERNEL = np.ones((2 * PATCH_SIZE + 1, 2 * PATCH_SIZE + 1), np.uint8)


class Outline(NamedTuple):
    box: Box  # in the frame
    mask: Array  # bool, of `box.shape`

    def build_frame_mask(self, frame_shape: tuple[int, int]) -> Array:
        frame_mask = np.zeros(frame_shape, bool)
        frame_mask[self.box.window] = self.mask
        return frame_mask


def find_components(anomaly_map: Array, threshold: float, normal_score: float) -> Iterator[Array]:
    """Disjoint patch masks, one around each peak above `threshold`, highest first."""
    remaining = anomaly_map.copy()
    while (peak := remaining.max()) > max(threshold, 0):
        level = min(normal_score + _EXTENT_LEVEL * (peak - normal_score), peak)
        _, labels = cv2.connectedComponents((remaining >= level).astype(np.uint8))
        peak_index = remaining.argmax()
        component = labels == labels.flat[peak_index]
        yield component
        # The slopes of a high peak are above the threshold too, and are not further defects.
        _, labels = cv2.connectedComponents((remaining > threshold).astype(np.uint8))
        is_adjacent = cv2.dilate(component.astype(np.uint8), _NEIGHBOR_KERNEL) > 0
        is_slope = is_adjacent | (remaining < normal_score + _SLOPE_LEVEL * (peak - normal_score))
        remaining[component | (is_slope & (labels == labels.flat[peak_index]))] = 0


def refine_outline(frame: PreparedFrame, component: Array) -> Outline:
    """The pixels of the patch mask `component` whose gray level is rare around it."""
    size = frame.pixel_mask.shape[::-1]
    coarse_mask = cv2.resize(component.astype(np.float32), size) > 0.4
    if not (coarse_mask & frame.pixel_mask).any():
        coarse_mask = frame.pixel_mask
    coarse_mask = coarse_mask & frame.pixel_mask
    gray = cv2.GaussianBlur(convert_to_gray(frame.pixels), (0, 0), 0.8)
    surroundings = cv2.dilate(coarse_mask.astype(np.uint8), _RING_KERNEL) > 0
    ring_mask = surroundings & ~coarse_mask & frame.pixel_mask
    bins = gray // (256 // _BIN_COUNT)
    inside = _compute_histogram(bins[coarse_mask])
    posterior = inside / (inside + _compute_histogram(bins[ring_mask]) + 1e-3)
    # A defect can reach into patches that it barely changes.
    reach = cv2.dilate(coarse_mask.astype(np.uint8), _REACH_KERNEL) > 0
    is_defect = reach & frame.pixel_mask & (posterior[bins] > _MIN_POSTERIOR)
    mask = cv2.morphologyEx(is_defect.astype(np.uint8), cv2.MORPH_CLOSE, _CLOSING_KERNEL)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    min_area = _MIN_FRAGMENT_FRACTION * max(areas, default=0)
    fragments = [contour for contour, area in zip(contours, areas, strict=True) if area >= min_area]
    mask = cv2.drawContours(np.zeros_like(mask), fragments, -1, 1, cv2.FILLED)
    is_refined = mask.sum() >= _MIN_REFINED_FRACTION * coarse_mask.sum()
    return _project_to_frame(frame, mask if is_refined else coarse_mask)


def get_inspected_outline(frame: PreparedFrame) -> Outline:
    mask = np.ones(frame.box.shape, bool) if frame.inspected_mask is None else frame.inspected_mask
    return Outline(frame.box, mask)


def _compute_histogram(bins: Array) -> Array:
    return np.bincount(bins, minlength=_BIN_COUNT) / max(len(bins), 1)


def _project_to_frame(frame: PreparedFrame, pixel_mask: Array) -> Outline:
    values = cv2.resize(pixel_mask.astype(np.uint8) * np.uint8(255), frame.box.shape[::-1])
    if frame.inspected_mask is not None:
        values[~frame.inspected_mask] = 0
    mask = values >= values.max() / 2
    if frame.inspected_mask is not None:
        mask &= frame.inspected_mask
    box = find_bounding_box(mask)
    frame_box = box._replace(x=frame.box.x + box.x, y=frame.box.y + box.y)
    return Outline(frame_box, mask[box.window].copy())
