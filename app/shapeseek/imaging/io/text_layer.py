"""Decoded PDF pages whose text layer is read on demand."""

from contextlib import closing
from dataclasses import dataclass

import pypdfium2 as pdfium

from shapeseek.core.limits import Limits
from shapeseek.imaging.io.decode import Page
from shapeseek.imaging.io.formats import detect_media_type
from shapeseek.imaging.io.pdf import PdfFile
from shapeseek.imaging.io.pdf_text import Word


@dataclass(frozen=True)
class PdfPage(Page):
    data: bytes  # of the whole file
    limits: Limits

    def read_words(self) -> list[Word]:
        with closing(PdfFile(self.data, self.limits, is_color=False)) as pdf:
            try:
                return pdf.read_words(self.number - 1)
            except pdfium.PdfiumError:  # a damaged text layer must not reject a rendered page
                return []


def attach_text_layer(page: Page, data: bytes, limits: Limits) -> Page:
    """Return `page` as a `PdfPage` if `data`, the file that it was decoded from, is a PDF."""
    is_pdf = detect_media_type(data) == "application/pdf"
    return PdfPage(page.number, page.image, data, limits) if is_pdf else page
