"""The blocks of a front page. Each starts with a WIPO ST.9 INID code, such as (54)."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median

from shapeseek.imaging.io.pdf_text import Word

type Line = list[Word]

INID_CODE = re.compile(r"[(\[]\s*([1-8]\d)\s*[)\]]")
HEADER_CODES = frozenset({10, 11, 43, 45})  # the publication's number and date
MIN_CODE_COUNT = 4  # every front page has more
_FOOTNOTE_MARK = re.compile(
    r"[(\[][\s*]*[)\]]|\W{0,6}(Notice|Term)\s?:"
)  # US blocks without a code
# The following lengths are in page widths.
_RIGHT_COLUMN_START = 0.46, 0.545  # the range over all supported offices
_DEFAULT_COLUMN_SPLIT = 0.503
_MARGIN = 0.004  # left of a column's codes
_HALF_LINE_PITCH = 0.008  # of the most tightly set pages, the USPTO's
_MIN_LETTER_HEIGHT = 0.0055  # smaller marks lie off the center of a line, and never start one
_MAX_TITLE_INDENT = 0.07  # text further right belongs to the drawing below the title
_MAX_NUMBER_TOP = 0.33  # lower down, (10) or (11) is part of other text
_MAX_LINE_PITCH = 0.05  # a larger distance ends a block, as before the drawing


def _is_on_line(word: Word, line: Line) -> bool:
    """`word` is centered like the last word of `line`, or is a comma that hangs from it."""
    last = line[-1]
    is_comma = word.right - word.left < word.height < 0.6 * last.height
    if is_comma and word.top < last.bottom:
        return True
    return word.center_y - last.center_y < 0.45 * max(word.height, last.height)


def group_lines(words: Iterable[Word]) -> list[Line]:
    """Group `words` into lines, top to bottom, each sorted left to right."""
    remaining = sorted(words, key=lambda word: word.center_y)
    lines: list[Line] = []
    for word in remaining:
        if word.height < _MIN_LETTER_HEIGHT:
            continue
        if lines and _is_on_line(word, lines[-1]):
            lines[-1].append(word)
        else:
            lines.append([word])
    centers = [median(word.center_y for word in line) for line in lines]
    for word in remaining:
        if word.height < _MIN_LETTER_HEIGHT and lines:
            distance, index = min((abs(y - word.center_y), i) for i, y in enumerate(centers))
            if distance < _HALF_LINE_PITCH:
                lines[index].append(word)
    return [sorted(line) for line in lines]


def _find_column_split(markers: Sequence[Word]) -> float:
    """The header and the abstract, (57), do not always follow the columns."""
    low, high = _RIGHT_COLUMN_START
    body = (marker for marker in markers if int(marker.text) not in {*HEADER_CODES, 57})
    starts = (marker.left for marker in body if low < marker.left < high)
    return min(starts, default=_DEFAULT_COLUMN_SPLIT) - _MARGIN


class PageLayout:
    """`markers` are the INID codes, with the digits as text. Lines are read only on demand.

    `has_unreadable_code` means that a code is printed but is not among the markers.
    """

    def __init__(
        self,
        words: Sequence[Word],
        markers: Sequence[Word],
        read_line: Callable[[Line], str],
        has_unreadable_code: bool,
    ) -> None:
        markers = [
            marker
            for marker in markers
            if marker.text not in ("10", "11") or marker.top < _MAX_NUMBER_TOP
        ]
        self._words = words
        self._markers = sorted(markers, key=lambda marker: marker.center_y)
        self._read_line = read_line
        self._split = _find_column_split(markers)
        self._left_margin = min((marker.left for marker in markers), default=0) - _MARGIN
        self.codes = {int(marker.text) for marker in markers}
        self.has_unreadable_code = has_unreadable_code

    def read_blocks(
        self, code: int, *, right: float | None = None, wrap_code: int | None = None
    ) -> Iterator[Iterator[str]]:
        """Yield the lines of each block of `code`, without the code itself.

        `right` overrides the right edge of the column. With `wrap_code`, the last block of the
        left column continues in the right one, at the height of that code.
        """
        for marker in self._markers:
            if int(marker.text) == code:
                yield self._read_lines(self._find_lines(marker, right, wrap_code))

    def _read_lines(self, lines: list[Line]) -> Iterator[str]:
        for index, line in enumerate(lines):
            text = self._read_line(line)
            if index and (INID_CODE.match(text) or _FOOTNOTE_MARK.match(text)):
                return
            yield text

    def _find_next_marker(self, left: float, right: float, min_y: float) -> Word | None:
        below = (marker for marker in self._markers if marker.center_y > min_y)
        return next((marker for marker in below if left <= marker.left < right), None)

    def _find_lines(self, marker: Word, right: float | None, wrap_code: int | None) -> list[Line]:
        is_left = marker.left < _RIGHT_COLUMN_START[0]
        left = self._left_margin if is_left else min(self._split, marker.left - _MARGIN)
        right = right or (self._split if is_left else 1.0)
        following = self._find_next_marker(left, right, marker.center_y + _HALF_LINE_PITCH)
        bottom = following.center_y - _HALF_LINE_PITCH if following else math.inf
        top = marker.center_y - max(_HALF_LINE_PITCH, 0.35 * marker.height)
        lines = self._select_lines(Word(left, top, right, bottom), marker)
        # A title below a block spans both columns.
        if wrap_code in self.codes and is_left and (not following or following.text == "54"):
            start = next(other for other in self._markers if int(other.text) == wrap_code)
            top = start.center_y - _HALF_LINE_PITCH
            if end := self._find_next_marker(right, 1, top):
                area = Word(right, top, 1, end.center_y - _HALF_LINE_PITCH)
                lines += self._select_lines(area, marker)
        return lines

    def _select_lines(self, area: Word, marker: Word) -> list[Line]:
        words = (
            word
            for word in self._words
            if area.left <= word.left < area.right and area.top <= word.center_y < area.bottom
        )
        lines: list[Line] = []
        previous_y = area.top
        for line in group_lines(filter(None, (_clip_word(word, marker) for word in words))):
            if line[0].top - previous_y > _MAX_LINE_PITCH:
                break
            if lines and marker.text == "54" and line[0].left > marker.right + _MAX_TITLE_INDENT:
                break
            previous_y = line[0].top
            lines.append(line)
        return lines


def _clip_word(word: Word, marker: Word) -> Word | None:
    """Remove the part of `word` that is `marker`, or that precedes it on its line."""
    is_beside = word.center_y < marker.center_y + _HALF_LINE_PITCH and word.bottom > marker.top
    if not is_beside:
        return word
    is_after = word.right > marker.right + _MARGIN / 2
    return word._replace(left=max(word.left, marker.right)) if is_after else None
