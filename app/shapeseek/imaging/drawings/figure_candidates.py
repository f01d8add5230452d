"""Figure candidates: clusters of components with all that they enclose, on a coarse grid."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import ConnectedComponents
from shapeseek.imaging.run_length import Runs

_GRID_SIZE = 256  # along the page's longer side. Components up to 2 cells apart are merged
_MAX_CANDIDATE_COUNT = 60  # the largest; each of the others joins the nearest one
_MAX_OUTLINE_POINTS = 120


@dataclass(frozen=True)
class FigureCandidate:
    outline: Array  # (n, 2): x and y in pixels
    size: Array  # width and height
    area: float


class ComponentGrid:
    def __init__(self, components: ConnectedComponents, page: Box) -> None:
        self._components = components
        self._cell_size = max(math.ceil(max(page[2:]) / _GRID_SIZE), 1)
        self._shape = page.height // self._cell_size + 3, page.width // self._cell_size + 3

    def _rasterize_cells(self, is_selected: Array) -> Array:
        cells = np.zeros(self._shape, np.uint8)
        _fill_cells(
            self._components.runs, self._components.labels, is_selected, self._cell_size, cells
        )
        return cells

    def find_candidates(self, is_selected: Array) -> list[FigureCandidate]:
        """Return the candidates that the selected components form, largest first."""
        cells = cv2.dilate(self._rasterize_cells(is_selected), np.ones((2, 2), np.uint8))
        contours = cv2.findContours(cells, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        candidates = []
        for contour in sorted(contours, key=len, reverse=True)[:_MAX_CANDIDATE_COUNT]:
            size = (np.array(cv2.boundingRect(contour)[2:]) - 1.5) * self._cell_size
            area = cv2.contourArea(contour) * self._cell_size**2
            candidates.append(FigureCandidate((contour[:, 0] - 1) * self._cell_size, size, area))
        return candidates

    def find_nearest_candidates(self, candidates: list[FigureCandidate]) -> tuple[Array, Array]:
        """Return each component's nearest candidate, and the distance: 0 if it is enclosed."""
        components = self._components
        if not candidates:
            return np.zeros(len(components), np.int64), np.full(len(components), np.inf)
        candidate_map = np.full(self._shape, -1, np.int32)
        for index, candidate in enumerate(candidates):
            cv2.fillPoly(candidate_map, [candidate.outline // self._cell_size + 1], index)
        distances, sources = cv2.distanceTransformWithLabels(
            (candidate_map < 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        cells = _find_closest_cells(
            components.runs, components.labels, len(components), self._cell_size, distances
        )
        nearest = candidate_map[candidate_map >= 0][sources.ravel()[cells] - 1]
        return nearest, distances.ravel()[cells] * self._cell_size


def compute_outline_distance(first: Array, second: Array) -> float:
    """Return the minimum distance between two subsampled outlines of shape (n, 2)."""
    a, b = (
        points[:: len(points) // _MAX_OUTLINE_POINTS + 1] @ [1, 1j] for points in (first, second)
    )
    return float(np.abs(a[:, None] - b).min())


@kernel
def _fill_cells(
    runs: Runs, labels: Array, is_selected: Array, cell_size: int, cells: Array
) -> None:
    scale = 1 / cell_size
    for i in range(len(runs)):
        if is_selected[labels[i]]:
            row = int((runs[i, 0] + 0.5) * scale) + 1
            for column in range(
                int((runs[i, 1] + 0.5) * scale), int((runs[i, 2] - 0.5) * scale) + 1
            ):
                cells[row, column + 1] = 1


@kernel
def _find_closest_cells(
    runs: Runs, labels: Array, count: int, cell_size: int, distances: Array
) -> Array:
    """Return the flat index of each component's cell with the least value in `distances`."""
    closest = np.zeros(count, np.int64)
    min_distances = np.full(count, np.inf)
    scale = 1 / cell_size
    for i in range(len(runs)):
        if min_distances[labels[i]] > 0:
            row = int((runs[i, 0] + 0.5) * scale) + 1
            for column in range(
                int((runs[i, 1] + 0.5) * scale), int((runs[i, 2] - 0.5) * scale) + 1
            ):
                if distances[row, column + 1] < min_distances[labels[i]]:
                    min_distances[labels[i]] = distances[row, column + 1]
                    closest[labels[i]] = row * distances.shape[1] + column + 1
    return closest
