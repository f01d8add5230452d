"""Layout analysis: a sheet's figures, without headers, frames, captions, body text and noise.

Lengths are in `unit`s, 1% of the page's longer side, so that they do not depend on resolution.
"""

from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import ConnectedComponents
from shapeseek.imaging.drawings.captions import CaptionReader, SheetCaptions
from shapeseek.imaging.drawings.dashed_lines import bridge_dashed_lines
from shapeseek.imaging.drawings.figure_candidates import ComponentGrid, FigureCandidate
from shapeseek.imaging.drawings.figure_grouping import compute_group_boxes, group_candidates
from shapeseek.imaging.drawings.hole_filling import fill_pinholes
from shapeseek.imaging.drawings.non_figures import (
    MAX_LABEL_DISTANCE,
    MIN_BODY_LINE_LENGTH,
    MIN_TEXT_PAGE_GLYPH_COUNT,
    detect_body_text,
    detect_frames,
    detect_marginalia,
    detect_rules,
    detect_specks,
    detect_uncaptioned_tables,
    get_corners,
    is_short_text_page,
    is_standalone,
)
from shapeseek.imaging.drawings.text_detection import TextLayout, detect_text
from shapeseek.imaging.drawings.typeset_graphics import are_formulas, select_within
from shapeseek.imaging.drawings.words import Word, find_isolated_words, has_paper_aspect
from shapeseek.imaging.run_length import Runs

_MIN_FIGURE_SIZE = 4.5  # smaller candidates are reference numerals or symbols
_MAX_PINHOLE_SIZE = 0.15  # a larger hole may be the counter of a letter
_MAX_WORD_SIZE = 10  # a larger candidate is a drawing, even if its parts are aligned like glyphs
_MAX_INLINE_CAPTION_DISTANCE = 7  # on a text page; each more distant word would cost an OCR call


class SheetLayout(NamedTuple):
    figures: list[Runs]  # from top to bottom; empty for a text page
    foreground: Runs  # the union of the figures, or all foreground if there are none
    quarter_rotations: int = 0  # counterclockwise rotations that make the captions upright
    captions: SheetCaptions | None = None  # None without a `CaptionReader` or without figures


class _Partition(NamedTuple):
    figures: list[Runs]
    foreground: Runs
    captions: list[Word]  # those outside the figures
    clearances: Array  # from each component to the nearest figure; 0 if it cannot be a caption
    is_text_page: bool
    max_figure_count: int  # that more captions could produce


def clean_drawing(foreground: Runs, page: Box) -> ConnectedComponents:
    """Return the components of `foreground` after filling pinholes and bridging dashed lines."""
    max_hole_size = round(_MAX_PINHOLE_SIZE * max(page[2:]) / 100)
    return bridge_dashed_lines(fill_pinholes(foreground, max_hole_size), page)


def analyze_layout(foreground: Runs, page: Box, reader: CaptionReader | None = None) -> SheetLayout:
    """Split the `foreground` of a sheet into figures.

    `reader` reads only the words that would add a figure if they were captions.
    """
    if not len(foreground):
        return SheetLayout([], foreground)
    unit = max(page[2:]) / 100
    components = clean_drawing(foreground, page)
    text = detect_text(components, unit)
    rotations = text.quarter_rotations
    partition = _partition_sheet(components, text, page)
    if not reader or not partition.max_figure_count:
        return SheetLayout(partition.figures, partition.foreground, rotations)
    words = find_isolated_words(components, partition.clearances, page, rotations)
    if partition.is_text_page:
        words = [word for word in words if is_standalone(components, word, text.line_lengths > 0)]
    captions = SheetCaptions(components, partition.captions, words, reader)
    figure_count = len(partition.figures)
    if partition.max_figure_count > figure_count and (
        additional := captions.find_additional(figure_count)
    ):
        text = text._replace(captions=text.captions + additional)
        partition = _partition_sheet(components, text, page)
    return SheetLayout(partition.figures, partition.foreground, rotations, captions)


def _partition_sheet(components: ConnectedComponents, text: TextLayout, page: Box) -> _Partition:
    unit = max(page[2:]) / 100
    line_lengths, in_words, captions, _ = text
    is_frame = detect_frames(components, captions, page)
    kept = ~is_frame
    for caption in captions:
        kept[caption.component_labels] = False
    grid = ComponentGrid(components, page)
    is_rule = detect_rules(components, unit)
    is_body_text = detect_body_text(components, line_lengths, unit)
    max_sides = components.max_sides
    min_sides = components.sizes.min(axis=1)

    is_graphic = kept & (line_lengths == 0) & ~is_rule
    is_large_graphic = is_graphic & (max_sides > 3 * unit) & (min_sides > 1.8 * unit)
    has_body_text = int(np.count_nonzero(is_body_text)) >= MIN_TEXT_PAGE_GLYPH_COUNT
    tables = detect_uncaptioned_tables(components, text, page, is_body_text)
    tables = [table for table in tables if not (captions and is_frame[table])]
    in_tables = select_within(components, tables)
    is_body_text |= in_tables & in_words & (max_sides < 2 * unit)
    is_graphic[tables] = False
    is_rule[tables] = True
    if has_body_text or tables:
        is_graphic &= (min_sides > 0.5 * unit) & (max_sides > 2 * unit)  # no leaders or glyphs
    if not captions and not is_large_graphic.any() and line_lengths.any():
        is_graphic &= max_sides < 0.3 * unit  # only stippling could still be a figure
    if (is_graphic & (max_sides > 30 * unit)).any():
        is_graphic &= ~in_words | (max_sides > 6 * unit)  # beside a large figure, they are text
    candidates = [
        candidate
        for candidate in grid.find_candidates(is_graphic)
        if candidate.size.max() >= _MIN_FIGURE_SIZE * unit
        and (captions or candidate.size.min() >= unit)
    ]
    nearest, distances = grid.find_nearest_candidates(candidates)
    for caption in captions:  # one that a figure encloses is part of that figure
        kept[caption.component_labels] = not distances[caption.component_labels].any()
    captions = [caption for caption in captions if not kept[caption.component_labels].any()]
    is_body_text &= distances > 0
    has_body_text = int(np.count_nonzero(is_body_text)) >= MIN_TEXT_PAGE_GLYPH_COUNT
    is_text_page = bool(tables) or has_body_text or is_short_text_page(components, text, page)
    max_figure_count = len(candidates)
    is_drawn = (distances == 0) & ~in_words & (max_sides > unit)
    drawings = _exclude_large_words(candidates, set(nearest[is_drawn].tolist()), unit)
    has_large_words = len(drawings) < len(candidates)
    clearances = grid.find_nearest_candidates(drawings)[1] if has_large_words else distances
    if is_text_page:  # a front page, or a figure within the text
        captions = [
            caption
            for caption in captions
            if is_standalone(components, caption, line_lengths > 0)
            and not in_tables[caption.component_labels].any()
        ]
        large_indexes = set(nearest[is_large_graphic & (distances == 0)])
        candidates = [
            candidate
            for index, candidate in enumerate(candidates)
            if index in large_indexes and _is_inline_figure(candidate, page, unit)
        ]
        max_figure_count = max(len(candidates), len(tables))
        nearest, distances = grid.find_nearest_candidates(candidates)
        clearances = _compute_inline_clearances(components, distances, tables, unit)
        if not captions and has_paper_aspect(page) and are_formulas(candidates, components, unit):
            candidates = []
    if not candidates:
        # A table or a listing is a figure if it has a caption.
        if captions and kept.any() and (not is_text_page or len(captions) == 1):
            figure = components.select_runs(kept)
            return _Partition([figure], figure, captions, clearances, is_text_page, 1)
        return _Partition([], components.runs, captions, clearances, is_text_page, max_figure_count)

    caption_corners = [get_corners(components, caption) for caption in captions]
    groups = group_candidates(candidates, caption_corners, unit)
    component_groups = groups[nearest]
    boxes = compute_group_boxes(candidates, groups)
    is_inside = (
        (components.centers >= boxes[component_groups, :2])
        & (components.centers <= boxes[component_groups, 2:])
    ).all(axis=1)
    is_near = distances <= MAX_LABEL_DISTANCE * unit
    if is_text_page:
        kept &= ~is_body_text & ~is_rule & (is_inside | (is_near & (line_lengths < 6)))
    else:
        is_numeral = (line_lengths > 0) & (line_lengths < 6)
        is_near |= is_numeral & (distances <= MAX_LABEL_DISTANCE * unit + max_sides)
        is_near &= (line_lengths < MIN_BODY_LINE_LENGTH) & ~is_rule
        kept &= ~detect_marginalia(components, is_near | is_inside, is_rule, candidates, page, unit)
        if not captions:  # distant words may be a caption in another language
            kept &= ~(in_words & ~is_near & ~is_inside)
    kept &= ~detect_specks(components, distances, unit)
    order = sorted(
        set(component_groups[kept]), key=lambda group: (boxes[group, 1], boxes[group, 0])
    )
    figures = [components.select_runs(kept & (component_groups == group)) for group in order]
    if not figures:
        return _Partition([], components.runs, captions, clearances, is_text_page, 0)
    foreground = figures[0] if len(figures) == 1 else components.select_runs(kept)
    return _Partition(figures, foreground, captions, clearances, is_text_page, max_figure_count)


def _exclude_large_words(
    candidates: list[FigureCandidate], drawn_indexes: set[int], unit: float
) -> list[FigureCandidate]:
    """Return the candidates that are larger than a word, or whose index is in `drawn_indexes`."""
    return [
        candidate
        for index, candidate in enumerate(candidates)
        if index in drawn_indexes or candidate.size.max() > _MAX_WORD_SIZE * unit
    ]


def _compute_inline_clearances(
    components: ConnectedComponents, distances: Array, tables: list[int], unit: float
) -> Array:
    """Return the distances to a text page's figures and tables, and 0 for the distant text."""
    for table in tables:
        edges = components.edges[table]
        gaps = np.maximum(edges[:2] - components.centers, components.centers - edges[2:])
        distances = np.minimum(distances, gaps.max(axis=1).clip(0))
    return np.where(distances <= _MAX_INLINE_CAPTION_DISTANCE * unit, distances, 0)


def _is_inline_figure(candidate: FigureCandidate, page: Box, unit: float) -> bool:
    """Whether a candidate on a text page is more than a bracket, an underline or a logo."""
    is_at_top = candidate.outline[:, 1].max() < 0.16 * page.height
    is_logo = is_at_top and candidate.size.max() < 15 * unit
    return bool(candidate.size.min() >= 3 * unit and not is_logo)
