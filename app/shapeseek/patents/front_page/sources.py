"""The parts of a PDF that bibliographic data is read from. Each is computed on first use."""

from collections.abc import Iterator
from functools import cached_property

from shapeseek.imaging.io.pdf import PdfFile
from shapeseek.imaging.io.pdf_text import Word
from shapeseek.patents.front_page.layout import (
    HEADER_CODES,
    MIN_CODE_COUNT,
    Line,
    PageLayout,
    group_lines,
)
from shapeseek.patents.front_page.result import Reading
from shapeseek.patents.front_page.scan import OcrBudget, ScannedPage
from shapeseek.patents.front_page.text_layer import join_words, read_text_layout

_PAGE_ASPECT_RATIOS = 1.2, 1.7  # US Letter, A4, B5 and Legal, in portrait
_UNASSIGNED_CODES = frozenset({14, 16, 17, 18, 28, 29, 35, 36, 37, 38, 39, 49})  # by ST.9
_HEADER_HEIGHT = 0.135  # in page widths


def _keep_front_page(layout: PageLayout | None) -> PageLayout | None:
    if layout is None or len(layout.codes) < MIN_CODE_COUNT:
        return None
    is_numbered_list = len(layout.codes & _UNASSIGNED_CODES) > 2
    has_required_codes = layout.codes & {51, 54} and layout.codes & HEADER_CODES
    return layout if has_required_codes and not is_numbered_list else None


def _find_header_line(words: list[Word]) -> Line | None:
    lines = group_lines(word for word in words if word.center_y < _HEADER_HEIGHT)
    return next((line for line in lines if line[-1].right - line[0].left > 0.08), None)


class PdfSources:
    def __init__(self, pdf: PdfFile, ocr: OcrBudget) -> None:
        self._pdf = pdf
        self._ocr = ocr

    def has_page_format(self, index: int) -> bool:
        low, high = _PAGE_ASPECT_RATIOS
        return index < len(self._pdf) and low < self._pdf.get_aspect_ratio(index) < high

    @cached_property
    def text_layout(self) -> PageLayout | None:
        return _keep_front_page(read_text_layout(self._pdf.read_words(0)))

    @cached_property
    def scan_layout(self) -> PageLayout | None:
        # Without an image, the page shows exactly its text layer.
        if self.text_layout and not self._pdf.has_image(0):
            return None
        page = ScannedPage(self._pdf.decode_image(0), self._ocr)
        return _keep_front_page(page.read_layout())

    def iterate_layouts(self, prefers_ocr: bool = False) -> Iterator[Reading[PageLayout]]:
        if prefers_ocr and self.scan_layout:
            yield Reading(self.scan_layout, "ocr")
        if self.text_layout:
            yield Reading(self.text_layout, "text-layer")
        if not prefers_ocr and self.scan_layout:
            yield Reading(self.scan_layout, "ocr")

    @cached_property
    def text_header(self) -> str:
        """The first line of page 2, which repeats the number and at some offices the date."""
        line = _find_header_line(self._pdf.read_words(1)) if self.has_page_format(1) else None
        return join_words(line) if line else ""

    @cached_property
    def scan_header(self) -> str:
        if not self.has_page_format(1):
            return ""
        image = self._pdf.decode_image(1)
        top_margin = image.crop((0, 0, image.width, round(1.2 * _HEADER_HEIGHT * image.width)))
        page = ScannedPage(top_margin, self._ocr)
        line = _find_header_line(page.words)
        return page.read_line(line) if line else ""
