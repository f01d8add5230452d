"""The figure descriptions of a patent PDF."""

import re
from contextlib import closing, suppress

from shapeseek.core.limits import Limits
from shapeseek.imaging.io.pdf import PdfFile
from shapeseek.imaging.io.pdf_text import Word
from shapeseek.imaging.line_recognizer import LineRecognizer
from shapeseek.patents.figure_descriptions import split_captions
from shapeseek.patents.front_page.layout import group_lines
from shapeseek.patents.front_page.scan import OcrBudget
from shapeseek.patents.front_page.sources import PdfSources
from shapeseek.patents.front_page.text_layer import join_words
from shapeseek.patents.front_page.values import DoubtfulValueError, join_lines
from shapeseek.patents.metadata_size import MAX_CAPTION_BYTES, limit_texts

_HEADING = re.compile(
    r"^\s*DESCRIPTION\s*$|(?i:DESCRIPTION\s+OF\s+(THE\s+)?(\w+\s+){0,4}(DRAWING|FIGURE))"
    r"|附图说明|図面の簡単な説明|도면의\s*간단한\s*설명",
    re.MULTILINE,
)
_FIGURE_WORD = re.compile(r"FIG|Fig|[图図도]")
_DESIGN_DESCRIPTION_END = re.compile(r"1\s?Claim|The\s?broken")
_MAX_SEARCHED_PAGES = 80  # bounds the time; in US patents the text follows all drawing sheets
_MAX_CAPTION_PAGES = 3
_OCR_BUDGET = 500  # in line heights: the codes, the claim and about 20 descriptions
# The following lengths are in page widths.
_GUTTER_POSITIONS = 0.49, 0.5, 0.51, 0.52
_LINE_NUMBER_DISTANCE = 0.012  # from the gutter


def read_captions(
    data: bytes, limits: Limits, recognizer: LineRecognizer, number: str
) -> list[str]:
    """Return clauses such as "FIG. 3 is a left side view", for the metadata field `captions`.

    They come from the text layer, or by OCR from the front page if `number` is a US design's.
    """
    with closing(PdfFile(data, limits, is_color=False)) as pdf:
        captions = _read_text_captions(pdf)
        if not captions and number.startswith("USD"):
            captions = _recognize_design_captions(pdf, recognizer)
    return limit_texts(captions, MAX_CAPTION_BYTES)


def _select_first_captions(lines: list[str], known_labels: set[str]) -> list[str]:
    """Skip repeated descriptions, and add the labels of the others to `known_labels`."""
    # A line that starts with a label starts a description even if the previous one lacks its ";".
    paragraphs = re.split(r"\n(?=FIGS?\W*\d+\w?\s+is\b)", "\n".join(lines))
    captions = []
    for caption in split_captions("\n".join(join_lines(part.split("\n")) for part in paragraphs)):
        if not known_labels.issuperset(caption.labels):
            known_labels.update(caption.labels)
            captions.append(caption.text)
    return captions


def _read_text_captions(pdf: PdfFile) -> list[str]:
    fallback_index = None
    for index in range(min(len(pdf), _MAX_SEARCHED_PAGES)):
        text = pdf.read_text(index)
        if _HEADING.search(text) and (captions := _read_pages_from(pdf, index)):
            return captions
        if fallback_index is None and _FIGURE_WORD.search(text) and len(split_captions(text)) > 1:
            fallback_index = index
    return [] if fallback_index is None else _read_pages_from(pdf, fallback_index)


def _read_pages_from(pdf: PdfFile, first_index: int) -> list[str]:
    known_labels: set[str] = set()
    captions: list[str] = []
    for index in range(first_index, min(first_index + _MAX_CAPTION_PAGES, len(pdf))):
        lines = _read_columns(pdf.read_words(index))
        if index == first_index:
            headings = (number for number, line in enumerate(lines) if _HEADING.search(line))
            lines = lines[next(headings, -1) + 1 :]
        page_captions = _select_first_captions(lines, known_labels)
        if captions and not page_captions:
            break
        captions += page_captions
    return captions


def _read_columns(words: list[Word]) -> list[str]:
    """The lines in reading order. A page has two columns if few words cross its middle."""
    crossing_count, gutter = min(
        (sum(1 for word in words if word.left < x < word.right and not word.text.isdecimal()), x)
        for x in _GUTTER_POSITIONS
    )
    lines = group_lines(words)
    if crossing_count < len(lines) / 5:
        words = [word for word in words if not _is_line_number(word, gutter)]
        lines = group_lines(word for word in words if word.left + word.right < 2 * gutter)
        lines += group_lines(word for word in words if word.left + word.right >= 2 * gutter)
    return list(map(join_words, lines))


def _is_line_number(word: Word, gutter: float) -> bool:
    is_in_gutter = abs((word.left + word.right) / 2 - gutter) < _LINE_NUMBER_DISTANCE
    return is_in_gutter and re.fullmatch(r"\d?[05]", word.text) is not None


def _recognize_design_captions(pdf: PdfFile, recognizer: LineRecognizer) -> list[str]:
    sources = PdfSources(pdf, OcrBudget(recognizer, _OCR_BUDGET))
    lines = []
    with suppress(DoubtfulValueError):  # the budget is spent: keep the lines that were read
        if not sources.has_page_format(0) or not sources.scan_layout:
            return []
        for block in sources.scan_layout.read_blocks(57, wrap_code=54):
            for line in block:
                if _DESIGN_DESCRIPTION_END.match(line):
                    break
                lines.append(line)
    return _select_first_captions(lines, set())
