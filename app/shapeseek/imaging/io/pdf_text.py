"""The words of a PDF page's text layer, with their positions."""

import ctypes
import re
import sys
import unicodedata
from typing import NamedTuple

import pypdfium2 as pdfium

_MAX_CHARACTERS = 20_000  # bounds the time per page; a dense patent page has half as many
_DEVICE_WIDTH = 100_000  # PDFium converts page coordinates to integers
_WORD = re.compile(r"[()\[\]]|[^\s()\[\]\x02]+\x02?")
_LINE_END_HYPHEN = "\x02"  # PDFium's code for a hyphen and the line break after it


class Word(NamedTuple):
    """Coordinates are in page widths, from the top left corner of the displayed page."""

    left: float
    top: float
    right: float
    bottom: float
    text: str = ""

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def center_y(self) -> float:
        return (self.top + self.bottom) / 2


def extract_words(page: pdfium.PdfPage) -> list[Word]:
    """Return the words in content stream order. Each bracket is a word of its own."""
    text_page = page.get_textpage()
    count = min(text_page.count_chars(), _MAX_CHARACTERS)
    codes = [pdfium.raw.FPDFText_GetUnicode(text_page.raw, index) for index in range(count)]
    text = "".join(chr(code) if code <= sys.maxunicode else " " for code in codes)
    # A lone surrogate cannot be encoded as UTF-8 or JSON.
    text = re.sub(r"[\0\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)
    width, height = page.get_size()
    device = 0, 0, _DEVICE_WIDTH, round(_DEVICE_WIDTH * height / width), 0
    rectangle = pdfium.raw.FS_RECTF()
    x = ctypes.c_int()
    y = ctypes.c_int()

    def convert_corner(index: int, is_start: bool) -> tuple[float, float]:
        pdfium.raw.FPDFText_GetLooseCharBox(text_page.raw, index, rectangle)
        corner = (
            (rectangle.left, rectangle.top) if is_start else (rectangle.right, rectangle.bottom)
        )
        pdfium.raw.FPDF_PageToDevice(page.raw, *device, *corner, x, y)
        return x.value / _DEVICE_WIDTH, y.value / _DEVICE_WIDTH

    words = []
    for match in _WORD.finditer(text):
        x0, y0 = convert_corner(match.start(), is_start=True)
        x1, y1 = convert_corner(match.end() - 1, is_start=False)
        content = unicodedata.normalize("NFKC", match[0].replace(_LINE_END_HYPHEN, "-"))
        words.append(Word(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1), content))
    return words
