"""The publication number as printed on a front page or in a sheet header."""

import re

from shapeseek.patents.front_page.values import DIGIT, correct_digits, remove_spaces
from shapeseek.patents.numbers import parse_patent_number

_KIND = r"(?P<kind>[A-Z][1-9Il]?(?![a-z]{2}))?"
_GROUPED = rf"{DIGIT}{{1,3}}(?:[,.]{DIGIT}{{3}}){{1,2}}"
_US_GRANT = rf"(?P<series>D|RE|PP|Des\.|Re\.)?(?P<digits>{_GROUPED})(?!\d){_KIND}"
_JAPANESE_ERAS = {"平": "H", "昭": "S"}
_PATTERNS = (
    ("US", rf"US(?P<digits>2{DIGIT}{{3}}/{DIGIT}{{7}}){_KIND}"),
    ("US", rf"(?:US|Number:){_US_GRANT}"),
    ("US", rf"^{_US_GRANT}$"),
    ("EP", rf"EP(?P<digits>\d{{7}})(?!\d){_KIND}"),
    ("EP", rf"^(?:\D+:)?(?P<digits>0\d{{6}})(?!\d){_KIND}$"),
    ("WO", rf"W[O0](?P<digits>{DIGIT}{{4}}/{DIGIT}{{6}}|\d\d/\d{{5,6}})(?!\d){_KIND}"),
    ("CN", rf"CN(?P<digits>\d{{9}}|\d{{7}})(?!\d){_KIND}"),
    ("JP", r"JP(?P<digits>\d{4}-\d{1,6}|\d{7})(?P<kind>[A-Z]\d?)\d{4}\."),
    ("JP", r"特[開表](?P<digits>\d{4}-\d{1,6})(?P<kind>)"),
    ("JP", r"特[開表](?P<series>[平昭])(?P<digits>\d\d?-\d{1,6})(?P<kind>)"),
    ("JP", r"(?:特許|登録)第(?P<digits>\d{7})号(?P<kind>)"),
    ("KR", r"(?<!\d)(?P<digits>[123]0-(?:\d{4}-)?\d{7})(?!\d)(?P<kind>)"),
)


def find_publication_number(text: str) -> tuple[str, str] | None:
    """Return the number and kind code in `text`, as `parse_patent_number` does.

    >>> find_publication_number("Pub. No.: US 2016/O266645 Al")
    ('US20160266645', 'A1')
    """
    compact = remove_spaces(text)
    for office, pattern in _PATTERNS:
        if match := re.search(pattern, compact):
            series = match.groupdict().get("series") or ""
            series = _JAPANESE_ERAS.get(series, series)
            kind = match["kind"] or ""
            kind = kind[:1] + correct_digits(kind[1:])
            return parse_patent_number(f"{office} {series}{correct_digits(match['digits'])} {kind}")
    return None
