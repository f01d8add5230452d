"""PDF pages as pixels and words. PDFium is not thread-safe: call it from one thread per process."""

import math
from contextlib import closing

import pypdfium2 as pdfium
from PIL import Image

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.limits import Limits
from shapeseek.imaging.io.pdf_text import Word, extract_words

_DEFAULT_SCALE = 300 / 72  # patent offices scan at 300 dpi
# Posters and CAD plots are rendered at less: more pixels cost time and add no lines.
_MAX_RENDERED_PIXELS = 20_000_000
_MAX_FORM_DEPTH = 200  # form XObjects can nest, and PDFium stops before this depth


class PdfFile:
    """Pages are rendered, since extracting their images would lose rotation, tiles and vectors."""

    def __init__(self, data: bytes, limits: Limits, is_color: bool) -> None:
        self._limits = limits
        self._is_color = is_color
        try:
            self._document = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
                raise InvalidInputError(
                    "encrypted-file", "The PDF needs a password.", "Send a copy saved without it."
                ) from None
            raise

    def __len__(self) -> int:
        return len(self._document)

    def decode_image(self, index: int) -> Image.Image:
        page = self._document[index]
        try:
            width, height = page.get_size()
            scale = self._choose_scale(page)
            self._limits.check_pixels(width * scale, height * scale)
            # The size is rounded up, and one pixel too many would resample a whole scan.
            scale = min(max(round(side * scale), 1) / side for side in (width, height)) - 1e-7
            bitmap = page.render(scale=scale, grayscale=not self._is_color, rev_byteorder=True)
            image: Image.Image = bitmap.to_pil()
            return image
        finally:
            page.close()

    def close(self) -> None:
        self._document.close()

    def read_text(self, index: int) -> str:
        """The text layer in the order of the content stream."""
        with closing(self._document[index]) as page:
            text: str = page.get_textpage().get_text_range()
            return text

    def read_words(self, index: int) -> list[Word]:
        with closing(self._document[index]) as page:
            return extract_words(page)

    def get_aspect_ratio(self, index: int) -> float:
        """Height divided by width."""
        width, height = self._document.get_page_size(index)
        return float(height / width)

    def has_image(self, index: int) -> bool:
        with closing(self._document[index]) as page:
            return any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE], _MAX_FORM_DEPTH))

    def _choose_scale(self, page: pdfium.PdfPage) -> float:
        """Return pixels per point. A scan keeps its resolution, so it equals its source TIFF."""
        page_area = math.prod(page.get_size())
        scan_scales = []
        has_other_content = False
        for item in page.get_objects(max_depth=_MAX_FORM_DEPTH):
            if is_image := item.type == pdfium.raw.FPDF_PAGEOBJ_IMAGE:
                self._limits.check_pixels(*item.get_px_size())
            if item.level or not is_image:
                has_other_content = True
                continue
            left, bottom, right, top = item.get_bounds()
            if (area := (right - left) * (top - bottom)) > page_area / 2:
                scan_scales.append(math.sqrt(math.prod(item.get_px_size()) / area))
        default_scale = min(_DEFAULT_SCALE, math.sqrt(_MAX_RENDERED_PIXELS / page_area))
        return (
            max([*scan_scales, default_scale])
            if has_other_content or not scan_scales
            else max(scan_scales)
        )
