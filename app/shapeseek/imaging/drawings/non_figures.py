"""Detection of what surrounds the figures: body text, tables, rules, frames, margins and noise.

Lengths are in `unit`s, 1% of the page's longer side.
"""

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import ConnectedComponents
from shapeseek.imaging.drawings.figure_candidates import (
    FigureCandidate,
)
from shapeseek.imaging.drawings.text_detection import TextLayout
from shapeseek.imaging.drawings.typeset_graphics import detect_tables, select_within
from shapeseek.imaging.drawings.words import Word, has_paper_aspect

MAX_LABEL_DISTANCE = 2  # text this close to a figure belongs to it
_MARGIN_WIDTH = 13  # headers and sheet numbers are this close to an edge
_MAX_BODY_GLYPH_SIZE = 1.5  # larger glyphs are labels in a cropped drawing, not body text
MIN_BODY_LINE_LENGTH = 12  # glyphs in a line of body text
MIN_TEXT_PAGE_GLYPH_COUNT = 250  # glyphs of body text on a text page
# A page with less text than that is still a text page if it has almost nothing else.
_MIN_SHORT_PAGE_LETTER_COUNT = 70  # more than the header of a drawing sheet has
_MIN_LETTER_AREA_FRACTION = 0.5  # the rest is punctuation, leaders, rules and joined letters
_MAX_JOINED_TEXT_SIZE = 3  # a component that is wider and higher is a drawing


def is_short_text_page(components: ConnectedComponents, text: TextLayout, page: Box) -> bool:
    """Whether an uncaptioned page has only some lines, such as the end of a list of references."""
    unit = max(page[2:]) / 100
    min_sides = components.sizes.min(axis=1)
    if not has_paper_aspect(page) or min_sides.max() > _MAX_JOINED_TEXT_SIZE * unit:
        return False
    # Within dense text, some glyphs resemble "FIG" by chance.
    if any(is_standalone(components, caption, text.line_lengths > 0) for caption in text.captions):
        return False
    is_letter = text.in_words & (min_sides > 0.25 * unit)  # dots and dashes are thinner
    return bool(
        np.count_nonzero(is_letter) >= _MIN_SHORT_PAGE_LETTER_COUNT
        and components.areas[is_letter].sum() >= _MIN_LETTER_AREA_FRACTION * components.areas.sum()
    )


def detect_body_text(components: ConnectedComponents, line_lengths: Array, unit: float) -> Array:
    is_body_text: Array = line_lengths >= MIN_BODY_LINE_LENGTH
    glyph_sizes = components.max_sides[is_body_text]
    if len(glyph_sizes) and np.median(glyph_sizes) > _MAX_BODY_GLYPH_SIZE * unit:
        return np.zeros_like(is_body_text)
    return is_body_text


def detect_uncaptioned_tables(
    components: ConnectedComponents, text: TextLayout, page: Box, is_body_text: Array
) -> list[int]:
    """Return the rules of the page's tables, or none if it has a caption: then it is a drawing."""
    if not has_paper_aspect(page):
        return []
    unit = max(page[2:]) / 100
    has_body_text = np.count_nonzero(is_body_text) >= MIN_TEXT_PAGE_GLYPH_COUNT
    tables = detect_tables(components, text.in_words, unit, bool(has_body_text))
    in_tables = select_within(components, tables)
    if not tables or np.count_nonzero(is_body_text & ~in_tables) >= MIN_TEXT_PAGE_GLYPH_COUNT:
        return tables  # on a front page, the caption belongs to the abstract's figure
    for caption in text.captions:
        # A search report cites figures within its table, in the size of body text.
        is_small = caption.height <= _MAX_BODY_GLYPH_SIZE * unit
        is_citation = is_small and in_tables[caption.component_labels].any()
        if not is_citation and is_standalone(components, caption, text.line_lengths > 0):
            return []
    return tables


def detect_rules(components: ConnectedComponents, unit: float) -> Array:
    """Return a mask of the long horizontal or vertical lines, such as the one under a header."""
    is_thin = components.sizes.min(axis=1) < unit
    is_thin &= components.areas < 0.3 * unit * components.max_sides
    is_rule: Array = is_thin & (components.max_sides > 25 * unit)
    return is_rule


def detect_frames(components: ConnectedComponents, captions: list[Word], page: Box) -> Array:
    """Return a mask of the rectangles around the sheet.

    A rectangle whose caption is outside it is part of the figure.
    """
    is_frame = np.zeros(len(components), bool)
    if len(components) < 2:
        return is_frame
    unit = max(page[2:]) / 100
    page_fractions = (components.sizes / page[2:]).min(axis=1)
    is_paper = has_paper_aspect(page)
    points = [get_corners(components, caption).mean(axis=0) for caption in captions]
    for index in np.flatnonzero(page_fractions > 0.7)[:4]:
        edges = components.edges[index]
        left, top, right, bottom = edges
        encloses_caption = any(
            ((edges[:2] < point) & (point < edges[2:])).all() for point in points
        )
        if encloses_caption or (not captions and is_paper and page_fractions[index] > 0.85):
            rows, starts, stops = components.runs[components.labels == index].T
            inset = np.minimum.reduce([rows - top, bottom - rows, stops - left, right - starts])
            has_corner = (np.maximum(rows - top, starts - left) < 2 * unit).any()
            has_both_sides = len(rows) > 1.8 * (bottom - top)
            is_frame[index] = has_corner and has_both_sides and inset.max() < 3 * unit
    return is_frame


def detect_specks(components: ConnectedComponents, distances: Array, unit: float) -> Array:
    """Return a mask of noise: much smaller than a period, or as small and far from any figure.

    Dense dots are not noise but a dithered gray line or area.
    """
    max_sizes = np.where(distances > MAX_LABEL_DISTANCE * unit, 0.3, 0.08) * unit
    is_speck: Array = components.max_sides < max_sizes
    cells = (components.centers[is_speck] // max(round(0.6 * unit), 1)) @ [1, 1 << 20]
    _, cell_indexes, dot_counts = np.unique(cells, return_inverse=True, return_counts=True)
    is_speck[is_speck] = dot_counts[cell_indexes] < 3
    return is_speck


def detect_marginalia(
    components: ConnectedComponents,
    in_figure: Array,
    is_rule: Array,
    candidates: list[FigureCandidate],
    page: Box,
    unit: float,
) -> Array:
    """Return a mask of what is in a margin outside all figures, or above a header rule."""
    centers = components.centers
    outline = np.concatenate([candidate.outline for candidate in candidates])
    low = np.minimum(outline.min(axis=0), _MARGIN_WIDTH * unit)
    high = np.maximum(outline.max(axis=0), np.array(page[2:]) - _MARGIN_WIDTH * unit)
    in_margin: Array = ((centers < low) | (centers > high)).any(axis=1) & ~in_figure
    is_header_rule = is_rule & (centers[:, 1] < low[1]) & (components.sizes[:, 0] > page.width / 2)
    in_header: Array = centers[:, 1] < components.edges[is_header_rule, 3].max(initial=0)
    return in_margin | in_header


def is_standalone(components: ConnectedComponents, caption: Word, is_text: Array) -> bool:
    """Whether `caption` has no other text nearby, as the last words of a paragraph would."""
    corners = get_corners(components, caption)
    margin = 1.5 * np.ptp(corners, axis=0).min()
    centers = components.centers
    is_near = (centers > corners.min(axis=0) - margin) & (centers < corners.max(axis=0) + margin)
    nearby_text = np.flatnonzero(is_near.all(axis=1) & is_text)
    return not np.setdiff1d(nearby_text, caption.component_labels).size


def get_corners(components: ConnectedComponents, caption: Word) -> Array:
    if not len(caption.component_labels):
        x, y, width, height = caption.box
        return np.array([[x, y], [x + width, y + height]])
    return components.edges[caption.component_labels].reshape(-1, 2)
