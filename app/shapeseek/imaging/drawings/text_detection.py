"""Detection of text lines and "FIG." captions by glyph shape, in all four orientations."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.connected_components import ConnectedComponents
from shapeseek.imaging.drawings.words import Word, create_word

# Heights are in percent of the page's longer side.
_MIN_GLYPH_HEIGHT = 0.3
_MAX_TEXT_HEIGHT = 2.6
_MAX_CAPTION_HEIGHT = 10
_MAX_GLYPH_COUNT = 40_000  # more than any printed page has: it is a coarse halftone
_MAX_CAPTION_CANDIDATES = 80  # whose pixels are examined
# Without a caption, a sheet is sideways if it has this many sideways letters (fewer can be
# chance), and this many times as many as upright ones.
_MIN_SIDEWAYS_LETTER_COUNT = 30
_MIN_SIDEWAYS_RATIO = 1.5
_MAX_CAPTION_LENGTH = 11  # in glyph heights: a longer line is a sentence that starts with "FIG."


class TextLayout(NamedTuple):
    line_lengths: Array  # per component, the number of glyphs in its line; 0 if it is not text
    in_words: Array  # per component, whether it is aligned with a neighbor as glyphs are
    captions: list[Word]
    quarter_rotations: int  # counterclockwise, to make the captions or else the text upright


def detect_text(components: ConnectedComponents, unit: float) -> TextLayout:
    lengths = np.zeros(len(components), np.int64)
    captions = []
    in_words = np.zeros(len(components), bool)
    votes = np.zeros(4)
    letter_counts = np.zeros(2)  # in upright lines of text, and in sideways ones
    for is_sideways in (False, True):
        edges = components.edges[:, [1, 0, 3, 2]] if is_sideways else components.edges
        heights, widths = edges[:, 3] - edges[:, 1], edges[:, 2] - edges[:, 0]
        has_glyph_height = (heights >= max(_MIN_GLYPH_HEIGHT * unit, 5)) & (
            heights <= _MAX_CAPTION_HEIGHT * unit
        )
        glyphs = np.flatnonzero(has_glyph_height & (widths <= 8 * heights))
        if len(glyphs) > _MAX_GLYPH_COUNT:
            continue
        glyphs = glyphs[np.argsort(edges[glyphs, 0], kind="stable")]
        next_glyphs, previous_glyphs, lines = _link_glyphs(np.ascontiguousarray(edges), glyphs)
        counts = np.bincount(lines)[lines]
        is_text = (counts >= 3) & (heights <= _MAX_TEXT_HEIGHT * unit)
        lengths = np.maximum(lengths, np.where(is_text, counts, 0))
        in_words |= counts >= 2
        # A dash or a dot fills its box, and a stroke of hatching is thin or leaves it empty.
        fill_ratios = components.areas / (widths * heights)
        is_letter = (
            (fill_ratios > 0.25) & (fill_ratios < 0.65) & (2 * widths >= heights) & (heights >= 10)
        )
        letter_counts[int(is_sideways)] = np.count_nonzero(
            is_text & is_letter & (2 * widths <= 3 * heights)
        )
        for is_reversed, forward, backward in (
            (False, next_glyphs, previous_glyphs),
            (True, previous_glyphs, next_glyphs),
        ):
            detector = _CaptionDetector(components, edges, is_sideways, is_reversed)
            detected = detector.detect_captions(forward, backward)
            captions += [
                create_word(components, labels, detector.quarter_rotations) for labels in detected
            ]
            votes[detector.quarter_rotations] = len(detected)
    if not captions and letter_counts[1] >= max(
        _MIN_SIDEWAYS_LETTER_COUNT, _MIN_SIDEWAYS_RATIO * letter_counts[0]
    ):
        votes[3] = 1  # patent offices require the top of a sideways figure at the left
    return TextLayout(lengths, in_words, captions, int(votes.argmax()))


@kernel
def _link_glyphs(edges: Array, glyphs: Array) -> tuple[Array, Array, Array]:
    """Return each component's next and previous glyph in its line (or -1), and its line's id."""
    next_glyphs = np.full(len(edges), -1)
    previous_glyphs = np.full(len(edges), -1)
    lines = np.arange(len(edges))
    for position, glyph in enumerate(glyphs):
        left, top, right, bottom = edges[glyph]
        height = bottom - top
        for other in glyphs[position + 1 :]:
            if edges[other, 0] > right + 2 * height:
                break
            other_height = edges[other, 3] - edges[other, 1]
            min_height = min(height, other_height)
            max_height = max(height, other_height)
            overlap = min(bottom, edges[other, 3]) - max(top, edges[other, 1])
            is_to_the_right = (
                edges[other, 2] > right and 2 * edges[other, 0] > left + right - 0.3 * height
            )
            is_near = edges[other, 0] - right <= 1.2 * max_height
            if (
                is_to_the_right
                and is_near
                and max_height <= 2.1 * min_height
                and overlap >= 0.55 * min_height
            ):
                next_glyphs[glyph] = other
                previous_glyphs[other] = glyph
                lines[other] = lines[glyph]
                break
    return next_glyphs, previous_glyphs, lines


class _CaptionDetector:
    """Finds captions in one of the four reading directions."""

    def __init__(
        self, components: ConnectedComponents, edges: Array, is_sideways: bool, is_reversed: bool
    ) -> None:
        self._components = components
        self.quarter_rotations = (1 if is_sideways else 0) + (2 if is_reversed else 0)
        self._edges = edges * [-1, 1, -1, 1] if is_reversed else edges
        if is_reversed:
            self._edges = self._edges[:, [2, 1, 0, 3]]

    def detect_captions(self, next_glyphs: Array, previous_glyphs: Array) -> list[Array]:
        areas = self._components.areas
        edges = self._edges
        f = np.flatnonzero(
            (previous_glyphs < 0) & (next_glyphs >= 0) & (next_glyphs[next_glyphs] >= 0)
        )
        i = next_glyphs[f]
        g = next_glyphs[next_glyphs[f]]
        height, width = edges[f, 3] - edges[f, 1], edges[f, 2] - edges[f, 0]
        is_plausible = (height >= 12) & (width > 0.25 * height) & (width < 1.5 * height)
        is_plausible &= (areas[i] < areas[f]) & (areas[g] > 1.05 * areas[i])
        is_plausible &= (edges[g, 2] - edges[g, 0] > 0.35 * height) & (areas[g] > 0.7 * areas[f])
        is_plausible &= (edges[i, 3] - edges[i, 1] < 1.2 * height) & (
            edges[i, 0] - edges[f, 2] < height
        )
        is_plausible &= areas[i] > 0.04 * height * height  # hatching is thinner than any typeface
        candidates = np.flatnonzero(is_plausible)[
            np.argsort(-height[is_plausible])[:_MAX_CAPTION_CANDIDATES]
        ]
        words = np.stack([f, i, g], axis=1)[candidates]
        is_fig = [_spells_fig(map(self._render_upright, word[[1, 0, 2]])) for word in words]
        # A sheet's captions share a typeface, so degraded ones match a recognized one in size.
        measures = np.hstack([self._components.sizes[words].reshape(-1, 6), areas[words] ** 0.5])
        is_similar = (
            np.abs(measures[:, None] - measures[is_fig]) <= 0.08 * measures[is_fig] + 1
        ).all(axis=2)
        lines = (self._collect_line(word[0]) for word in words[is_similar.any(axis=1)])
        return [line for line in lines if len(line)]

    def _render_upright(self, label: int) -> Array:
        glyph = self._components.rasterize_component(label, 2).view(np.uint8)
        if max(glyph.shape) > 28:  # dithering frays a glyph's edge
            glyph = cv2.morphologyEx(glyph, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        inner = glyph[2:-2, 2:-2]
        return np.rot90(inner, self.quarter_rotations) > 0

    def _collect_line(self, first: int) -> Array:
        """Return the caption's components with its number and underline; none for a sentence."""
        left, top, right, bottom = self._edges.T
        height = bottom[first] - top[first]
        end = right[first]
        on_line = (top >= top[first] - 0.7 * height) & (bottom <= bottom[first] + 0.7 * height)
        on_line &= left >= left[first] - 0.5 * height
        middle = (top[first] + bottom[first]) / 2
        glyphs = np.flatnonzero(
            on_line & (top < middle + 0.1 * height) & (bottom > middle - 0.1 * height)
        )
        for glyph in glyphs[np.argsort(left[glyphs])]:
            if left[glyph] > end + 2.2 * height:
                break
            end = max(end, right[glyph])
        is_short = end - left[first] <= _MAX_CAPTION_LENGTH * height
        return np.flatnonzero(on_line & (right <= end + 0.6 * height) & is_short)


def _spells_fig(glyphs: Iterator[Array]) -> bool:
    """Whether three upright glyphs are I, F and G, in either case, of any slant and weight.

    They are rendered lazily in that order, since most words fail at the I.
    """
    i = next(glyphs)
    stem = i[len(i) // 4 : len(i) - len(i) // 4]
    starts, ends = _find_first_strokes(stem)
    is_forked = np.count_nonzero(ends - starts < stem.sum(axis=1) - 2) > 0.2 * len(stem)
    if is_forked:
        return False
    f = next(glyphs)
    if np.sort(ends - starts)[len(stem) // 2] > 0.4 * len(f):
        return False
    slant = (starts[-1] + ends[-1] - starts[0] - ends[0]) / 2 / max(len(stem) - 1, 1)
    steps = np.arange(len(f))
    starts, ends = ((side - slant * steps) / len(f) for side in _find_first_strokes(f))
    rows = (steps / len(f)).tolist()
    extents: list[float] = (ends - np.sort(starts)[len(f) // 2]).tolist()

    def get_extents(top: float, bottom: float) -> list[float]:
        return extents[bisect_left(rows, top) : bisect_right(rows, bottom)]

    # From the stem outwards an F is long, short, long, and then short down to its foot.
    leg = min(get_extents(0.65, 0.88))
    top_bar = max(get_extents(0, 0.25))
    bars = top_bar > leg + 0.13 and max(get_extents(0.35, 0.65)) > leg + 0.1
    notch = min(get_extents(0.15, 0.42)) < leg + 0.07
    foot = max(get_extents(0.8, 1)) < 0.85 * top_bar
    back = starts[bisect_right(rows, 0.25) : bisect_left(rows, 0.8)]
    if not (bars and notch and foot and np.ptp(back) < 0.11):
        return False
    spaces = cv2.connectedComponents(np.pad(~f, 1, constant_values=True).view(np.uint8))[1]
    g = next(glyphs)
    starts, ends = _find_first_strokes(g)
    is_hollow = np.mean(ends - starts < g.sum(axis=1)) >= 0.12
    return bool(is_hollow and np.count_nonzero(spaces > 1) < 0.02 * f.size)  # a P is closed


def _find_first_strokes(glyph: Array) -> tuple[Array, Array]:
    """Return the start and end columns of the first stroke in each row."""
    starts = glyph.argmax(axis=1)
    is_after_stroke = ~glyph & (np.arange(glyph.shape[1]) > starts[:, None])
    has_end = is_after_stroke.any(axis=1)
    return starts, np.where(has_end, is_after_stroke.argmax(axis=1), glyph.shape[1])
