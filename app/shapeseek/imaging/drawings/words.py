"""Short lines of text that stand apart from a sheet's figures, as captions in any script do."""

from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import ConnectedComponents

# In percent of the page's longer side.
_MIN_WORD_HEIGHT = 0.6
_MAX_WORD_HEIGHT = 10
_HEADER_HEIGHT = 12
_FOOTER_HEIGHT = 8.5
_CELL_SIZE = 0.2
# In word heights. A wider gap joins "FIG." and its number more often, but also a nearby numeral.
_MAX_GLYPH_GAP = 1.3
_MAX_NUMBER_GAP = 3.5  # a typewriter or a wide typeface sets the number this far from "FIG"
_MIN_FIGURE_CLEARANCE = 0.4  # a reference numeral is closer to its leader line
_MIN_WORD_LENGTH = 1.2
_MAX_WORD_LENGTH = 6.5
_MAX_GLYPH_COUNT = 3000  # more components outside the figures are stippling or text
_MIN_HEADER_GLYPH_COUNT = 16  # a row with fewer may be the captions of two figures


class Word(NamedTuple):
    component_labels: Array  # empty for typeset text whose font is neither embedded nor installed
    box: Box
    quarter_rotations: int  # counterclockwise, to make it upright

    @property
    def height(self) -> int:
        return self.box.width if self.quarter_rotations % 2 else self.box.height


def create_word(components: ConnectedComponents, labels: Array, quarter_rotations: int) -> Word:
    left, top = components.edges[labels, :2].min(axis=0).tolist()
    right, bottom = components.edges[labels, 2:].max(axis=0).tolist()
    return Word(labels, Box(left, top, right - left, bottom - top), quarter_rotations)


def find_enclosed_components(components: ConnectedComponents, box: Box) -> Array:
    """Return the labels of the components that are entirely in `box`."""
    left, top, right, bottom = components.edges.T
    is_in_columns = (left >= box.x) & (right <= box.x + box.width)
    return np.flatnonzero(is_in_columns & (top >= box.y) & (bottom <= box.y + box.height))


def append_distant_number(components: ConnectedComponents, word: Word) -> Word | None:
    """Return `word` with the glyphs that follow it after a wide space, or None without any."""
    x, y, width, height = word.box.expand(word.height // 3)
    reach = round((_MAX_NUMBER_GAP + 2) * word.height)
    line = (
        Box(x, y, width + reach, height),
        Box(x, y, width, height + reach),
        Box(x - reach, y, width + reach, height),
        Box(x, y - reach, width, height + reach),
    )[word.quarter_rotations]
    labels = find_enclosed_components(components, line)
    added = np.setdiff1d(labels, word.component_labels)
    if components.max_sides[added].max(initial=0) < 0.7 * word.height:
        return None
    return create_word(components, np.union1d(added, word.component_labels), word.quarter_rotations)


def find_isolated_words(
    components: ConnectedComponents, clearances: Array, page: Box, quarter_rotations: int
) -> list[Word]:
    """Return the short lines with nothing else nearby.

    `clearances` is each component's distance to the nearest figure, or 0 to ignore it.
    """
    unit = max(page[2:]) / 100
    sides = components.max_sides
    labels = np.flatnonzero(
        (clearances > 0) & (sides > 0.1 * unit) & (sides <= _MAX_WORD_HEIGHT * unit)
    )
    if not 2 <= len(labels) <= _MAX_GLYPH_COUNT:
        return []
    clusters = _cluster_glyphs(components, labels, page)
    words = []
    for cluster in np.flatnonzero(np.bincount(clusters) >= 2):
        members = labels[clusters == cluster]
        word = create_word(components, members, 2 if quarter_rotations == 2 else 0)
        if word.box.height > word.box.width:
            word = word._replace(quarter_rotations=1 if quarter_rotations == 1 else 3)
        if (
            _MIN_WORD_HEIGHT * unit <= word.height <= 1.8 * sides[members].max()
            and _MIN_WORD_LENGTH <= max(word.box[2:]) / word.height <= _MAX_WORD_LENGTH
            and clearances[members].min() >= _MIN_FIGURE_CLEARANCE * word.height
            and not _has_arrow(components, word)
            and not _is_header_or_footer(word.box, components.centers[labels], page)
        ):
            words.append(word)
    return words


def _cluster_glyphs(components: ConnectedComponents, labels: Array, page: Box) -> Array:
    """Return a cluster id for each of `labels`. Larger glyphs are joined over wider gaps."""
    cell_size = _CELL_SIZE * max(page[2:]) / 100
    cells = np.zeros((int(page.height / cell_size) + 1, int(page.width / cell_size) + 1), np.uint8)
    sizes = components.sizes[labels]
    # Joined letters and underlines are much longer than their line is high.
    glyph_sizes = np.minimum(sizes.max(axis=1), 4 * sizes.min(axis=1))
    margins = _MAX_GLYPH_GAP / 2 * glyph_sizes[:, None] * [-1, -1, 1, 1]
    expanded = (np.maximum(components.edges[labels] + margins, 0) / cell_size).astype(int)
    for left, top, right, bottom in expanded.tolist():
        cells[top : bottom + 1, left : right + 1] = 1
    columns, rows = (components.centers[labels] / cell_size).astype(int).T
    clusters: Array = cv2.connectedComponents(cells)[1][rows, columns]
    return clusters


def _has_arrow(components: ConnectedComponents, word: Word) -> bool:
    """Whether a long stroke lies beside the glyphs, unlike an underline or joined letters."""
    sizes = components.sizes[word.component_labels]
    longest = sizes[sizes.max(axis=1).argmax()]
    is_flat = longest.min() < 0.8 * word.height and longest.max() > 3 * longest.min()
    return bool(is_flat and 1.3 * word.height < longest.max() < 0.8 * max(word.box[2:]))


def _is_header_or_footer(box: Box, glyph_centers: Array, page: Box) -> bool:
    if not has_paper_aspect(page) or page.width > page.height:
        return False
    unit = page.height / 100
    is_centered = abs(box.x + box.width / 2 - page.width / 2) < 4 * unit
    if box.y > page.height - _FOOTER_HEIGHT * unit:
        return is_centered and page.height - box.y - box.height > unit  # else the sheet is cropped
    if box.y > _HEADER_HEIGHT * unit:
        return False
    rows = glyph_centers[:, 1]
    glyph_count = np.count_nonzero((rows >= box.y) & (rows < box.y + box.height))
    is_sheet_number = is_centered and box.width < 2.5 * box.height
    return is_sheet_number or bool(glyph_count >= _MIN_HEADER_GLYPH_COUNT)


def has_paper_aspect(page: Box) -> bool:
    """Whether `page` has the proportions of A4 or US Letter, as an uncropped page does."""
    return 1.25 < max(page[2:]) / min(page[2:]) < 1.45
