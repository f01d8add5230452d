"""Reading of figure labels by OCR or from a text layer, and the segmenter that uses them."""

import re
from dataclasses import dataclass, replace
from functools import partial

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.drawings.captions import Reading
from shapeseek.imaging.io.decode import Page
from shapeseek.imaging.io.pdf_text import Word
from shapeseek.imaging.io.text_layer import PdfPage
from shapeseek.imaging.line_recognizer import UNCERTAIN_CHARACTER
from shapeseek.imaging.segmentation import DRAWING_CONFIG, segment_drawing
from shapeseek.inference.ocr import PaddleLineRecognizer
from shapeseek.patents.figure_descriptions import normalize_figure_label

_CJK_PREFIX = r"【?\s*(?:[图図圖]|도면?)"
_LATIN_PREFIX = r"F\s?[I1L|]\s?[GQ](?:UR[EA]?)?|ABB"  # OCR confuses I and G with similar glyphs
# The OCR model has no Cyrillic, and reads the Russian abbreviation as the glyphs that resemble it.
_RUSSIAN_PREFIX = rf"(?:\N{{GREEK CAPITAL LETTER PHI}}\D{{0,3}}|{UNCERTAIN_CHARACTER}ur)\."
_PREFIX = f"{_CJK_PREFIX}|{_LATIN_PREFIX}|{_RUSSIAN_PREFIX}"
_SUFFIX = r"\W*(?:(?:PRIOR|RELATED)\s*ART|CONT(?:INUED|'?D)?)\W*|[\s_】\]]*"
_CAPTION = re.compile(rf"[\[_]?(?:{_PREFIX})[\s.,:_·-]*(.+?)(?:{_SUFFIX})", re.IGNORECASE)
_BARE_PREFIX = re.compile(rf"(?:{_PREFIX})\W*", re.IGNORECASE)
_REPRODUCTION_NUMBER = re.compile(r"[1-9]\d?\.[1-9]\d?")  # of a Hague design: design, then view
_MIN_WORD_GAP = 3  # in word heights; a label that is closer to another word is in a sentence


def parse_caption(text: str) -> str | None:
    """Return the label in a caption. A bare integer is a reference numeral or a page number.

    >>> [parse_caption(text) for text in ("FIG-3", "F1G. 2a", "【図4】", "1.2", "12", "FIG. 0")]
    ['3', '2A', '4', '1.2', None, None]
    """
    if match := _CAPTION.fullmatch(text):
        label = normalize_figure_label(re.sub(r"(?<=\d)[ -](?=[A-Za-z]$)", "", match[1]))
        return None if label == "0" else label
    return text if _REPRODUCTION_NUMBER.fullmatch(text) else None


@dataclass(frozen=True)
class PageCaptionReader:
    page: Page

    def read_label(self, pixels: Array) -> Reading:
        text = PaddleLineRecognizer().recognize_line(pixels)
        return Reading(parse_caption(text), bool(_BARE_PREFIX.fullmatch(text)))

    def find_typeset_labels(self) -> list[tuple[Box, str]]:
        """Only the CN, JP and KR offices typeset captions. Others in a text layer are from OCR."""
        words = self.page.read_words() if isinstance(self.page, PdfPage) else []
        return [
            (self._convert_to_box(word), label)
            for word in words
            if re.match(_CJK_PREFIX, word.text)
            and (label := parse_caption(word.text))
            and not any(_are_adjacent(word, other) for other in words if other is not word)
        ]

    def _convert_to_box(self, word: Word) -> Box:
        left, top, right, bottom = (round(side * self.page.box.width) for side in word[:4])
        # Italic glyphs overhang their advance width.
        return Box(left, top, right - left, bottom - top).expand((bottom - top) // 4)


def _are_adjacent(first: Word, second: Word) -> bool:
    gap = max(first.left, second.left) - min(first.right, second.right)
    return first.top < second.center_y < first.bottom and gap < _MIN_WORD_GAP * first.height


LABELED_DRAWING_CONFIG = replace(
    DRAWING_CONFIG, segmenter=partial(segment_drawing, create_reader=PageCaptionReader)
)
