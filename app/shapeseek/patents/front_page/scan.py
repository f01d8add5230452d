"""The layout of a page from its pixels. Only the INID codes and requested lines are recognized."""

import re
from functools import cached_property
from statistics import median

import cv2
import numpy as np
from PIL import Image

from shapeseek.core.arrays import Array
from shapeseek.imaging.io.pdf_text import Word
from shapeseek.imaging.line_recognizer import LineRecognizer
from shapeseek.patents.front_page.layout import INID_CODE, MIN_CODE_COUNT, Line, PageLayout
from shapeseek.patents.front_page.values import DoubtfulValueError

_MAX_WIDTH = 2600  # pixels: 300 dpi. More costs time and improves nothing.
_INK_THRESHOLD = 160
# These bound the time on a page of numbered items or of hatching.
_MAX_MARKER_COUNT = 45
_MAX_BRACKET_COUNT = 3000
# The following lengths are in page widths.
_MAX_GLYPH_HEIGHT = 0.035
_BRACKET_HEIGHTS = 0.008, 0.026
_MAX_RULE_HEIGHT = 0.005
_LETTER_GAP = 0.003
_COLUMN_TOLERANCE = 0.008


class OcrBudget:
    """Limits the total length of recognized lines, in line heights, and thereby the time."""

    def __init__(self, recognizer: LineRecognizer, length: float) -> None:
        self._recognizer = recognizer
        self._remaining_length = length

    def recognize_line(self, pixels: Array) -> str:
        if pixels.shape[1] / pixels.shape[0] > self._remaining_length:
            raise DoubtfulValueError("It was not read: the page exceeds the OCR time limit.")
        return self.recognize_required_line(pixels)

    def recognize_required_line(self, pixels: Array) -> str:
        """Charge the budget, but never refuse: the caller bounds its own calls."""
        self._remaining_length -= pixels.shape[1] / pixels.shape[0]
        return self._recognizer.recognize_line(pixels)


class ScannedPage:
    def __init__(self, image: Image.Image, ocr: OcrBudget) -> None:
        if image.width > _MAX_WIDTH:
            image = image.resize((_MAX_WIDTH, _MAX_WIDTH * image.height // image.width))
        self._pixels = np.asarray(image)
        self._width = image.width
        self._ink = (self._pixels < _INK_THRESHOLD).view(np.uint8)
        self._ocr = ocr
        self._texts: dict[tuple[Word, ...], str] = {}

    @cached_property
    def words(self) -> list[Word]:
        """Boxes without text: glyphs joined across letter gaps, without rules and drawings."""
        kernel = np.ones((1, round(_LETTER_GAP * self._width) | 1), np.uint8)
        boxes = self._find_boxes(cv2.morphologyEx(self._ink, cv2.MORPH_CLOSE, kernel))
        is_rule = (boxes[:, 3] < _MAX_RULE_HEIGHT * self._width) & (boxes[:, 2] > 20 * boxes[:, 3])
        return self._convert_boxes(boxes[~is_rule])

    def _find_boxes(self, ink: Array) -> Array:
        """The x, y, width and height of each connected component that is not taller than text."""
        # Several times faster than labeling. The contour of a hole has a positive area.
        contours, _ = cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        outer = (contour for contour in contours if cv2.contourArea(contour, oriented=True) <= 0)
        boxes = np.array([cv2.boundingRect(contour) for contour in outer], int).reshape(-1, 4)
        return boxes[boxes[:, 3] < _MAX_GLYPH_HEIGHT * self._width]

    def _convert_boxes(self, boxes: Array) -> list[Word]:
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) / self._width
        return [Word(*row) for row in corners.tolist()]

    def read_layout(self) -> PageLayout | None:
        """Return None, without any OCR, if no column of bracketed codes is found."""
        pairs = self._find_bracket_pairs()
        lefts = np.array([pair.left for pair in pairs])
        aligned_counts = (abs(lefts[:, None] - lefts) < _COLUMN_TOLERANCE).sum(axis=1)
        if aligned_counts.max(initial=0) < MIN_CODE_COUNT:
            return None
        column = [
            pair
            for pair in pairs
            if abs(pair.left - lefts[aligned_counts.argmax()]) < _COLUMN_TOLERANCE
        ]
        markers = []
        has_unreadable_code = False
        for candidate in [*pairs, *self._find_merged_codes(column)][:_MAX_MARKER_COUNT]:
            text = self._ocr.recognize_required_line(self._pixels[self._get_slices(candidate)])
            # Outside the column, a pair may be two digits 1, so a bracket must be recognized too.
            digits = text.strip("()[]{} ")
            if candidate in column or (candidate in pairs and digits != text):
                text = f"({digits})"
            if match := INID_CODE.fullmatch(text):
                markers.append(candidate._replace(text=match[1]))
            elif candidate in column and re.search(r"\d", text):
                has_unreadable_code = True
        return PageLayout(self.words, markers, self.read_line, has_unreadable_code)

    def _find_merged_codes(self, column: list[Word]) -> list[Word]:
        """Find codes whose brackets touch their digits, by their alignment with the others."""
        left = median(pair.left for pair in column)
        height = median(pair.height for pair in column)
        width = median(pair.right - pair.left for pair in column)
        return [
            Word(word.left, word.top, word.left + width, word.bottom)
            for word in self.words
            if abs(word.left - left) < _COLUMN_TOLERANCE / 2
            and abs(word.height - height) < 0.1 * height
            and word.right - word.left < 1.2 * width
            and all(abs(word.top - pair.top) > height / 2 for pair in column)
        ]

    def _find_bracket_pairs(self) -> list[Word]:
        """Find two equal narrow glyphs about two digits apart, with blank space on their left."""
        boxes = self._find_boxes(self._ink)
        low, high = (limit * self._width for limit in _BRACKET_HEIGHTS)
        x, y, width, height = boxes[boxes[:, 3] > low / 2].T
        brackets = np.flatnonzero((height > low) & (height < high) & (height > 2.2 * width))
        pairs = []
        for index in brackets[:_MAX_BRACKET_COUNT]:
            size = height[index]
            distance = x[brackets] - x[index]
            closing = brackets[
                (abs(y[brackets] - y[index]) <= 0.1 * size)
                & (abs(height[brackets] - size) <= 0.1 * size)
                & (distance > 0.9 * size)
                & (distance < 2.1 * size)
            ]
            if not closing.size:
                continue
            is_on_line = abs(y + height / 2 - y[index] - size / 2) < size / 2
            if not (is_on_line & (x < x[index]) & (x + width > x[index] - size * 2 / 3)).any():
                last = closing[x[closing].argmax()]
                pairs.append([x[index], y[index], x[last] + width[last] - x[index], size])
        return sorted(self._convert_boxes(np.reshape(pairs, (-1, 4))), key=lambda pair: pair.top)

    def _get_slices(self, word: Word) -> tuple[slice, slice]:
        left, top, right, bottom = (round(value * self._width) for value in word[:4])
        return np.s_[top:bottom, left:right]

    def read_line(self, line: Line) -> str:
        key = tuple(line)
        if key not in self._texts:
            self._texts[key] = self._ocr.recognize_line(self._crop_line(line))
        return self._texts[key]

    def _crop_line(self, line: Line) -> Array:
        """Copy only the words of `line`, and shorten its wide gaps and dot leaders."""
        areas = [self._get_slices(word) for word in line]
        top = min(rows.start for rows, _ in areas)
        height = max(rows.stop for rows, _ in areas) - top
        strip = np.full((height, self._width), 255, np.uint8)
        for rows, columns in areas:
            strip[rows.start - top : rows.stop - top, columns] = self._pixels[rows, columns]
        has_glyph = (strip[: max(height * 3 // 5, 1)] < _INK_THRESHOLD).any(axis=0)
        kernel = np.ones((1, height | 1), np.uint8)
        is_kept = cv2.dilate(has_glyph.view(np.uint8)[None], kernel)[0] > 0
        is_kept[: areas[0][1].start] = False
        is_kept[max(columns.stop for _, columns in areas) :] = False
        return strip[:, is_kept]
