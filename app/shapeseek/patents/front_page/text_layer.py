"""The layout of a front page from its text layer."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from shapeseek.imaging.io.pdf_text import Word
from shapeseek.patents.front_page.layout import INID_CODE, Line, PageLayout

_MIN_SPACE_WIDTH = 0.1  # in line heights; a narrower gap beside punctuation or CJK is no space
# The headings of blocks with dates, and their codes. A heading without its code reveals a loss.
_DATE_HEADINGS = {
    r"PriorityData|Priority:|Priorität|Priorité|优先权|優先日|우선권주장": {30, 32},
    r"RelatedU\.S\.": {60, 62, 63, 64, 66},
    r"PriorPublication": {65},
    r"PCTPub|[Ii]nternationalpublicationnumber|国际申请的公布|国際公開日|국제공개": {87},
}


def join_words(line: Line) -> str:
    """The text of `line`, without the spaces that OCR programs put around punctuation."""
    gaps = [word.left - previous.right for previous, word in pairwise(line)]
    typical_gap = median(gaps) if gaps else 0
    parts = [line[0].text]
    for (previous, word), gap in zip(pairwise(line), gaps, strict=True):
        boundary = previous.text[-1] + word.text[0]
        if len(previous.text + word.text) == 2 and boundary.isalpha():
            is_space = gap > typical_gap / 2  # WIPO's text layers split two-letter words
        else:
            is_between_words = boundary.isascii() and boundary.isalnum()
            is_space = is_between_words or gap > _MIN_SPACE_WIDTH * word.height
        parts.append(f" {word.text}" if is_space else word.text)
    text = re.sub(r"(?<=[(\[]) | (?=[.,;:)\]])", "", "".join(parts))
    return re.sub(r"(?<=\w) - ?(?=\w)|(?<=\w) -$", "-", text)


def read_text_layout(words: Sequence[Word]) -> PageLayout:
    markers = []
    for index, (opening, digits, closing) in enumerate(
        zip(words, words[1:], words[2:], strict=False)
    ):
        if not INID_CODE.fullmatch(opening.text + digits.text + closing.text):
            continue
        if index and words[index - 1].text.upper() == "LOC":  # the Locarno edition
            continue
        markers.append(Word(opening.left, digits.top, closing.right, digits.bottom, digits.text))
    codes = {int(marker.text) for marker in markers}
    text = "".join(word.text for word in words)
    has_unreadable_code = any(
        re.search(heading, text) and not codes & expected
        for heading, expected in _DATE_HEADINGS.items()
    )
    return PageLayout(words, markers, join_words, has_unreadable_code)
