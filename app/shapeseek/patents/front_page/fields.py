"""The bibliographic fields of one page layout, by INID code and office."""

import re
from collections.abc import Iterator
from datetime import date
from itertools import chain, islice, takewhile

from shapeseek.patents.front_page.classes import (
    parse_international_codes,
    parse_locarno,
    parse_us_classes,
)
from shapeseek.patents.front_page.dates import check_publication_date, parse_dates
from shapeseek.patents.front_page.layout import PageLayout
from shapeseek.patents.front_page.parties import parse_names
from shapeseek.patents.front_page.publication_numbers import find_publication_number
from shapeseek.patents.front_page.values import (
    DoubtfulValueError,
    check_legible,
    join_lines,
    remove_spaces,
)

_PRIORITY_CODES = 30, 32
_US_PARENT_CODES = 60, 62, 63, 64, 66, 86  # the earlier applications in the same family
_TITLE_LABEL = re.compile(
    r"^(Title\s*:|(发明|实用新型)名称|使用外观设计的产品名称|\W*(発明|考案)の名称\W*|(발명|고안)의\s*명칭)\s*"
)
# These US headings have no code, and belong to the block below them.
_US_HEADING = re.compile(r"RelatedU|PublicationClass")
_COLUMN_START_CODES = {"US": 54, "EP": 84, "WO": 51}  # the first block of the two-column part
_JP_IPC_RIGHT = 0.45  # in page widths; the office's own FI codes follow
_DOCUMENT_TYPE_RIGHT = {"JP": 0.68, "KR": 0.48}
_MAX_TITLE_LINES = 10  # 500 characters, the USPTO's limit


def read_number(layout: PageLayout) -> tuple[str, str] | None:
    for block in chain(layout.read_blocks(10), layout.read_blocks(11)):
        for line in islice(block, 3):
            if number := find_publication_number(line):
                return number[0], number[1] or _read_kind_code(layout, number[0])
    return None


def _read_kind_code(layout: PageLayout, number: str) -> str:
    """Japan and Korea print it after the document type."""
    if number.startswith(("JP", "KR")):
        for block in layout.read_blocks(12, right=_DOCUMENT_TYPE_RIGHT[number[:2]]):
            if match := re.search(r"\(([A-Z]\d?)\)", remove_spaces(next(block, ""))):
                return match[1]
    return ""


class FieldParser:
    """Each method returns None for a field that is not printed, or raises `DoubtfulValueError`."""

    def __init__(self, layout: PageLayout, number: str, kind_code: str) -> None:
        self._layout = layout
        self._number = number
        self._kind_code = kind_code
        self._office = number[:2]
        self._is_us = self._office == "US"
        self._wrap_code = _COLUMN_START_CODES.get(self._office)

    def _read_lines(self, *codes: int) -> Iterator[str]:
        for code in codes:
            for block in self._layout.read_blocks(code, wrap_code=self._wrap_code):
                yield from takewhile(lambda line: not _US_HEADING.match(remove_spaces(line)), block)

    def _require_code(self, *codes: int) -> int:
        for code in codes:
            if code in self._layout.codes:
                return code
        raise DoubtfulValueError(f"INID code ({codes[0]}) was not found.")

    def _read_first_date(self, code: int) -> date:
        for line in islice(self._read_lines(code), 4):
            if dates := parse_dates(line, self._office):
                return dates[0]
        raise DoubtfulValueError(f"No date is readable at INID code ({code}).")

    def _read_all_dates(self, *codes: int) -> list[date]:
        if self._layout.has_unreadable_code:
            raise DoubtfulValueError("An INID code is unreadable, and may have an earlier date.")
        dates = []
        for code in sorted(self._layout.codes.intersection(codes)):
            text = " ".join(self._read_lines(code))
            if "(Continued)" in remove_spaces(text):
                raise DoubtfulValueError(f"The dates at INID code ({code}) continue on page 2.")
            block_dates = parse_dates(text, self._office)
            # These blocks may have only numbers, and WIPO may print (30) empty.
            is_optional = code == (86 if self._is_us else 65)
            if not block_dates and not is_optional and re.search(r"\d", text):
                raise DoubtfulValueError(f"No date is readable at INID code ({code}).")
            dates += block_dates
        return dates

    def _is_grant(self) -> bool:
        if self._is_us:
            return len(self._number) != len("US20160266645")
        is_grant_number = re.fullmatch(r"JP\d{7}|KR\d{9}", self._number) is not None
        return is_grant_number or self._kind_code.startswith(("B", "C", "Y"))

    def parse_date(self) -> date:
        """A grant also prints (43), the earlier date of its application."""
        code = self._require_code(45, 44) if self._is_grant() else self._require_code(45, 43)
        value = self._read_first_date(code)
        check_publication_date(value, self._number)
        return value

    def parse_filing_date(self) -> date:
        if self._office == "JP" and 22 not in self._layout.codes:
            return self._read_first_date(self._require_code(86))  # printed as "(86)(22)"
        return self._read_first_date(self._require_code(22))

    def parse_priority_dates(self) -> list[date]:
        return self._read_all_dates(*_PRIORITY_CODES, *(_US_PARENT_CODES if self._is_us else ()))

    def parse_prior_publication_dates(self) -> list[date]:
        return self._read_all_dates(65, 87, *([43] if self._layout.codes & {44, 45} else []))

    def parse_title(self) -> str:
        self._require_code(54)
        block = next(self._layout.read_blocks(54, right=None if self._is_us else 1))
        lines = list(islice(block, _MAX_TITLE_LINES))
        if self._office == "EP" and self._kind_code.startswith("B"):
            # The title follows in the two other official languages, at about the same length.
            lines = lines[: max(len(lines) // 3, 1)]
        title = _TITLE_LABEL.sub("", join_lines(lines))
        if not re.match(r"[\w\"'(].*\w", title):
            raise DoubtfulValueError("No title is readable at INID code (54).")
        if self._is_us and re.search(r"[a-z]{4}", title) and re.search(r"[A-Z]{4}", title):
            raise DoubtfulValueError(f"The title {title!r} is mixed with other text.")
        if self._office == "KR" and not re.search("[가-힣]", title):
            raise DoubtfulValueError("The OCR model does not cover Hangul.")
        return check_legible(title)

    def parse_locarno(self) -> str | None:
        if not self._number.startswith("USD"):
            return None
        return parse_locarno(" ".join(islice(self._read_lines(self._require_code(51)), 1)))

    def parse_ipc(self) -> list[str] | None:
        if self._number.startswith("USD"):
            return None
        self._require_code(51)
        if self._office == "JP":
            lines = next(self._layout.read_blocks(51, right=_JP_IPC_RIGHT))
        else:
            lines = self._read_lines(51)
        return parse_international_codes(list(lines))

    def _split_national_block(self) -> tuple[str, str]:
        """The CPC and the USPC part of (52). Before 2013 it had only US classes."""
        text = remove_spaces(" ".join(self._read_lines(self._require_code(52))))
        cpc, label, uspc = text.partition("USPC")
        if label or "CPC" in cpc:
            return cpc, uspc
        return "", re.sub(r"^U\.?S\.?C[lI1]", "", text)

    def parse_cpc(self) -> list[str] | None:
        if self._office == "KR":
            return parse_international_codes(list(self._read_lines(52)))
        return parse_international_codes([self._split_national_block()[0]]) if self._is_us else None

    def parse_class(self) -> list[str] | None:
        if not self._is_us:
            return None
        cpc, uspc = self._split_national_block()
        return parse_us_classes(uspc) if uspc or "/" not in cpc else None

    def parse_assignee(self) -> list[str]:
        """Outside the US, the applicant owns an application."""
        code = 73 if self._is_us else self._require_code(73, 71)
        blocks = self._layout.read_blocks(code, wrap_code=self._wrap_code)
        names = [name for block in blocks for name in parse_names(block, self._office)]
        if self._office == "KR" and not all(re.search("[가-힣]", name) for name in names):
            raise DoubtfulValueError("The OCR model does not cover Hangul.")
        return names
