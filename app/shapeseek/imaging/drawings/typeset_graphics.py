"""Detection of the graphics that belong to typeset text: ruled tables, forms and formulas.

Lengths are in `unit`s, 1% of the page's longer side.
"""

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import ConnectedComponents
from shapeseek.imaging.drawings.figure_candidates import FigureCandidate
from shapeseek.imaging.run_length import clip_runs, rasterize_runs

_CELL_SIZE = 0.12  # lines are measured on cells of this size, which absorb a scan's skew
_MIN_LINE_LENGTH = 1.5  # shorter strokes are glyphs, arrowheads or parts of curves
_MIN_TABLE_WIDTH = 25  # a column of a two-column page is slightly wider
_MAX_TABLE_COUNT = 8  # bounds the time per page
# Fewer glyphs are the labels of a drawn grid, such as a keypad. A text page needs less evidence.
_MIN_GLYPH_COUNT = 150
_MIN_GLYPH_COUNT_ON_TEXT_PAGE = 12
_MIN_LINE_FRACTION = 0.85  # of a table's pixels; the rest is text that touches its rules
# The lines of a table cross it, whereas most lines of a diagram end at the corners of its boxes.
_MIN_CROSSING_FRACTION = 0.55
_MIN_CROSSING_LENGTH = 0.6  # as a fraction of the table's width or height
_MAX_GRAPHIC_FRACTION = 0.25  # of the pixels in a table, for its check boxes and stamps
_MAX_FORMULA_HEIGHT = 7  # a fraction with limits, or two fused rings with substituents
_MIN_FORMULA_GAP = 2.5  # graphics that are vertically closer are parts of one drawing or formula
_MIN_RING_SIZE = 1  # a smaller hole is the counter of a letter
_MAX_RING_SIZE = 5  # a larger closed outline is not part of a structural formula
_MIN_RING_FRACTION = 0.6  # of the holes in a structural formula; bridged rings have other shapes


def detect_tables(
    components: ConnectedComponents, in_words: Array, unit: float, is_text_page: bool
) -> list[int]:
    """Return the labels of the components that are the rules of a table or a form."""
    is_glyph = in_words & (components.max_sides < 2 * unit)
    min_glyph_count = _MIN_GLYPH_COUNT_ON_TEXT_PAGE if is_text_page else _MIN_GLYPH_COUNT
    if np.count_nonzero(is_glyph) < min_glyph_count:
        return []
    widths, heights = components.sizes.T
    is_large = (widths >= _MIN_TABLE_WIDTH * unit) & (heights >= 2 * unit)
    is_sparse = components.areas < 0.2 * widths * heights
    is_graphic = (components.max_sides > 3 * unit) & (np.minimum(widths, heights) > unit)
    tables = []
    for label in np.flatnonzero(is_large & is_sparse)[:_MAX_TABLE_COUNT].tolist():
        is_inside = select_within(components, [label])
        is_inside[label] = False
        if np.count_nonzero(is_inside & is_glyph) < min_glyph_count:
            continue
        graphic_area = components.areas[is_inside & is_graphic].sum()
        has_graphics = graphic_area > _MAX_GRAPHIC_FRACTION * components.areas[is_inside].sum()
        if (is_text_page or not has_graphics) and _is_ruling(components, label, unit):
            tables.append(label)
    return tables


def select_within(components: ConnectedComponents, labels: list[int]) -> Array:
    """Return a mask of the components whose center is in the bounding box of one of `labels`."""
    is_within = np.zeros(len(components), bool)
    for edges in components.edges[labels]:
        is_within |= ((components.centers >= edges[:2]) & (components.centers < edges[2:])).all(1)
    return is_within


def _is_ruling(components: ConnectedComponents, label: int, unit: float) -> bool:
    """Whether a component consists of horizontal and vertical lines that mostly cross it."""
    cell_size = max(round(_CELL_SIZE * unit), 1)
    pixels = components.rasterize_component(label, 0).view(np.uint8)
    cells = cv2.dilate(pixels, np.ones((cell_size + 1,) * 2, np.uint8))[::cell_size, ::cell_size]
    kernel = np.ones((1, round(_MIN_LINE_LENGTH * unit / cell_size) | 1), np.uint8)
    horizontal = cv2.morphologyEx(cells, cv2.MORPH_OPEN, kernel)
    vertical = cv2.morphologyEx(cells, cv2.MORPH_OPEN, kernel.T)
    return bool(
        np.count_nonzero(horizontal | vertical) >= _MIN_LINE_FRACTION * np.count_nonzero(cells)
        and _compute_crossing_fraction(horizontal) >= _MIN_CROSSING_FRACTION
        and _compute_crossing_fraction(vertical.T) >= _MIN_CROSSING_FRACTION
    )


def _compute_crossing_fraction(lines: Array) -> float:
    """Return the fraction of the length of the horizontal `lines` that is in long ones."""
    lengths = cv2.connectedComponentsWithStats(lines)[2][1:, cv2.CC_STAT_WIDTH]
    is_crossing = lengths >= _MIN_CROSSING_LENGTH * lines.shape[1]
    return float(lengths[is_crossing].sum() / max(lengths.sum(), 1))


def are_formulas(
    candidates: list[FigureCandidate], components: ConnectedComponents, unit: float
) -> bool:
    """Whether the `candidates` of a text page are only equations and structural formulas."""
    return all(
        box.height < _MAX_FORMULA_HEIGHT * unit or _is_structural_formula(components, box, unit)
        for box in _merge_rows(candidates, unit)
    )


def _merge_rows(candidates: list[FigureCandidate], unit: float) -> list[Box]:
    """Return the bounding box of each group of candidates that no line of text can separate."""
    rows: list[Array] = []
    for outline in sorted((other.outline for other in candidates), key=lambda xy: xy[:, 1].min()):
        if rows and outline[:, 1].min() - rows[-1][:, 1].max() < _MIN_FORMULA_GAP * unit:
            rows[-1] = np.concatenate([rows[-1], outline])
        else:
            rows.append(outline)
    return [Box(*cv2.boundingRect(row.astype(np.int32))) for row in rows]


def _is_structural_formula(components: ConnectedComponents, box: Box, unit: float) -> bool:
    """Whether the closed outlines in `box` are all small, and most are regular polygons."""
    box = box.expand(round(unit))
    pixels = rasterize_runs(clip_runs(components.runs, box), box).view(np.uint8)
    contours, hierarchy = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [
        contour
        for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True)
        if parent >= 0 and min(cv2.boundingRect(contour)[2:]) >= _MIN_RING_SIZE * unit
    ]
    if not holes or any(max(cv2.boundingRect(hole)[2:]) > _MAX_RING_SIZE * unit for hole in holes):
        return False
    return sum(map(_is_ring, holes)) >= _MIN_RING_FRACTION * len(holes)


def _is_ring(hole: Array) -> bool:
    """Whether `hole` is a nearly regular pentagon or hexagon."""
    hull = cv2.convexHull(hole)
    perimeter = cv2.arcLength(hull, closed=True)
    corner_count = len(cv2.approxPolyDP(hull, 0.025 * perimeter, closed=True))
    return corner_count in (5, 6) and 4 * np.pi * cv2.contourArea(hull) > 0.82 * perimeter**2
