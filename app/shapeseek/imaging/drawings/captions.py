"""The captions of a sheet and their labels, which are read only when they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import ConnectedComponents
from shapeseek.imaging.drawings.caption_matching import assign_labels, measure_gap
from shapeseek.imaging.drawings.words import (
    Word,
    append_distant_number,
    find_enclosed_components,
)
from shapeseek.imaging.run_length import Runs, rasterize_runs

_MAX_HEIGHT_RATIO = 1.3  # between two captions of one sheet
_MAX_MISS_COUNT = 2  # consecutive words without a label that end the search; each is an OCR call
_MAX_CAPTION_COUNT = 40  # bounds the OCR calls per sheet


class Reading(NamedTuple):
    label: str | None  # None if it is doubtful
    is_bare_prefix: bool = False  # the line is "FIG." without a number


class CaptionReader(Protocol):
    """Reads the captions of one page."""

    def read_label(self, pixels: Array) -> Reading:
        """Read one upright line, dark on light."""
        ...

    def find_typeset_labels(self) -> list[tuple[Box, str]]:
        """Return the box and label of each caption in the page's text layer."""
        ...


class Caption(NamedTuple):
    word: Word
    label: str | None


@dataclass(frozen=True, eq=False)
class SheetCaptions:
    components: ConnectedComponents
    detected: list[Word]  # the captions whose glyphs have the shapes of "FIG"
    isolated_words: list[Word]
    reader: CaptionReader

    def find_additional(self, figure_count: int) -> list[Word]:
        """Return the undetected captions, if they show that `figure_count` is too low."""
        if self._typeset:
            words = [caption.word for caption in self._typeset]
            return words if len(words) > figure_count and not self.detected else []
        if len(self.detected) + len(self._candidates) <= figure_count:
            return []
        # A sheet from the JPO has each label twice: the applicant's and the office's.
        words = list({label: word for word, label in self._confirmed}.values())
        return words if len(self.detected) + len(words) > figure_count else []

    def read_figure_labels(self, figures: Sequence[Runs]) -> list[str | None]:
        """Return the label of each of the sheet's `figures`, or None where it is doubtful."""
        captions = self._typeset or [
            *map(self._read_caption, self.detected[:_MAX_CAPTION_COUNT]),
            *self._confirmed,
        ]
        if not captions:
            return [None] * len(figures)
        distances = [[measure_gap(word.box, figure) for figure in figures] for word, _ in captions]
        return assign_labels([caption.label for caption in captions], np.array(distances))

    @cached_property
    def _typeset(self) -> list[Caption]:
        return [
            Caption(Word(find_enclosed_components(self.components, box), box, 0), label)
            for box, label in self.reader.find_typeset_labels()[:_MAX_CAPTION_COUNT]
        ]

    @cached_property
    def _candidates(self) -> list[Word]:
        """The isolated words that may be captions in another typeface or script, largest first."""
        words = [
            word
            for word in self.isolated_words
            if not any(min(word.box.intersect(other.box)[2:]) for other in self.detected)
            and (not self.detected or any(_is_similar(word, other) for other in self.detected))
        ]
        return sorted(words, key=lambda word: -word.box.width * word.box.height)

    @cached_property
    def _confirmed(self) -> list[Caption]:
        captions = []
        miss_count = 0
        for caption in map(self._read_caption, self._candidates[:_MAX_CAPTION_COUNT]):
            if caption.label:
                captions.append(caption)
                miss_count = 0
            elif (miss_count := miss_count + 1) == _MAX_MISS_COUNT:
                break
        return captions

    def _read_caption(self, word: Word) -> Caption:
        label, is_bare_prefix = self.reader.read_label(self._render_upright(word))
        if is_bare_prefix and (extended := append_distant_number(self.components, word)):
            return Caption(extended, self.reader.read_label(self._render_upright(extended)).label)
        return Caption(word, label)

    def _render_upright(self, word: Word) -> Array:
        is_selected = np.zeros(len(self.components), bool)
        is_selected[word.component_labels] = True
        mask = rasterize_runs(self.components.select_runs(is_selected), word.box)
        return np.where(np.rot90(mask, word.quarter_rotations), np.uint8(0), np.uint8(255))


def _is_similar(word: Word, caption: Word) -> bool:
    heights = sorted([word.height, caption.height])
    return (
        word.quarter_rotations == caption.quarter_rotations
        and heights[1] <= _MAX_HEIGHT_RATIO * heights[0]
        and max(word.box[2:]) >= 0.75 * max(caption.box[2:])
    )
