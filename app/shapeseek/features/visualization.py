"""RGB visualizations of the descriptors' intermediate results."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.line_art.primitives import Kind
from shapeseek.features.region_context import RegionContext

_MARGIN = 16
_KIND_COLORS = {Kind.END: (0, 150, 0), Kind.JUNCTION: (215, 30, 30), Kind.CORNER: (235, 140, 0)}
# One hue for each chain code, counterclockwise from east (red).
_CODE_COLORS = [
    (230, 25, 25),
    (235, 140, 0),
    (120, 180, 0),
    (0, 160, 80),
    (0, 170, 200),
    (30, 80, 230),
    (140, 50, 220),
    (220, 40, 160),
]


def _create_canvas(region: RegionContext, min_side: int, max_side: int) -> tuple[Array, float]:
    """Return the mask in light gray, with its longer side in that range, and the scale."""
    side = max(region.mask.shape)
    scale = min(max(side, min_side), max_side) / side
    size = [max(round(length * scale), 1) for length in region.mask.shape[::-1]]
    gray = cv2.resize(
        255 - region.mask.view(np.uint8) * np.uint8(45), size, interpolation=cv2.INTER_AREA
    )
    return cv2.cvtColor(np.pad(gray, _MARGIN, constant_values=255), cv2.COLOR_GRAY2RGB), scale


def _to_canvas_coordinates(points: Array, scale: float) -> Array:
    coordinates: Array = ((points + 0.5) * scale + _MARGIN).astype(np.int32)
    return coordinates


def draw_contours(region: RegionContext, vector: Array | None = None) -> Array:
    """Draw the contours, colored by chain code, and each 8 x 8 matrix of `vector` as a bitmap."""
    canvas, scale = _create_canvas(region, 320, 640)
    codes, starts, points = region.chains
    next_indexes = np.arange(1, len(points) + 1)
    next_indexes[starts[1:] - 1] = starts[:-1]
    links = _to_canvas_coordinates(np.stack([points, points[next_indexes]], axis=1), scale)
    for code, color in enumerate(_CODE_COLORS):
        cv2.polylines(canvas, list(links[codes == code]), False, color, 2)
    height = max(len(canvas), 160 + 2 * _MARGIN)
    panels = [canvas]
    if vector is not None:
        for matrix in vector.reshape(-1, 8, 8):
            intensities = 255 * matrix / max(matrix.max(), 1e-9)
            bitmap = np.kron(intensities, np.ones((20, 20))).astype(np.uint8)
            panels.append(np.dstack([np.pad(bitmap, _MARGIN, constant_values=255)] * 3))
    return np.hstack(
        [
            np.pad(panel, ((0, height - len(panel)), (0, 0), (0, 0)), constant_values=255)
            for panel in panels
        ]
    )


def draw_skeleton(region: RegionContext, directions: int) -> Array:
    """Draw the skeleton, its links in blue, and each primitive's coded arms, colored by kind."""
    canvas, scale = _create_canvas(region, 480, 2400)
    primitives = region.primitives
    (classes, links, _) = region.classify_primitives(directions)
    centers = _to_canvas_coordinates(primitives.points[:, ::-1], scale)
    cv2.polylines(canvas, list(centers[links]), False, (130, 175, 255), 1, cv2.LINE_AA)
    canvas[tuple(_to_canvas_coordinates(region.skeleton.points, scale).T)] = 40
    codes = primitives.get_direction_codes(directions)
    for kind, color in _KIND_COLORS.items():
        is_kind = (primitives.kinds == kind) & (classes >= 0)
        cv2.polylines(canvas, list(np.stack([centers[is_kind]] * 2, axis=1)), False, color, 5)
        for bit, angle in enumerate(np.arange(directions) * 2 * np.pi / directions):
            starts = centers[is_kind & (codes >> bit & 1 > 0)]
            tips = starts + np.rint([10 * np.cos(angle), 10 * np.sin(angle)]).astype(np.int32)
            cv2.polylines(
                canvas, list(np.stack([starts, tips], axis=1)), False, color, 2, cv2.LINE_AA
            )
    return canvas
