"""Parsing and formatting of patent publication numbers."""

import re
import unicodedata
from collections.abc import Callable

_NUMBER = re.compile(r"([A-Z]{2})(D|RE|PP|H|S)?(\d+)([A-Z]\d?)?")
_OFFICES = ("US", "EP", "WO", "CN", "JP", "KR", "DE", "GB", "FR", "CA", "AU", "TW", "IN", "RU")
_MIN_DIGIT_COUNT = 5  # a shorter number, such as "in12" or "ca2020", is more likely a file name
_US_LABEL = re.compile(
    r"^(U\.?\s?S\.?\s*)?(DESIGN\s*)?(PAT(ENT|\.)?|PUB(LICATION|\.)?)\s*(NO\b\.?:?)?"
)
_JAPANESE_PREFIXES = {
    "特開平": "JPH",
    "特表平": "JPH",
    "特開昭": "JPS",
    "特開": "JP",
    "特表": "JP",
    "特許第": "JP",
}
# Each rewrites an office's printed form, while its separators still delimit the parts.
_PRINTED_FORMS: tuple[tuple[str, Callable[[re.Match[str]], str]], ...] = (
    (r"^(US\W*DES\b|DES\.)", lambda match: "USD"),
    (r"^WO\W*([789]\d)/?(\d{5})(?!\d)", lambda match: f"WO19{match[1]}0{match[2]}"),
    (r"^WO\W*(0[0-3])/?(\d{5,6})(?!\d)", lambda match: f"WO20{match[1]}{match[2]:0>6}"),
    (r"^WO\W*(\d{4})/(\d{1,5})(?!\d)", lambda match: f"WO{match[1]}{match[2]:0>6}"),
    (r"^JP\W*(20\d\d)-(\d{1,5})(?!\d)", lambda match: f"JP{match[1]}{match[2]:0>6}"),
    (r"^KR\W*10\W?((?:19|20)\d\d)\W?(\d{7})(?!\d)", lambda match: f"KR{match[1]}{match[2]}"),
)


def parse_patent_number(text: str) -> tuple[str, str] | None:
    """Return the publication number and kind code, ignoring punctuation, or None.

    All spellings of one number give the same result, so it serves as a lookup key.

    >>> parse_patent_number("US 8,963,494 B2"), parse_patent_number("usd0907292")
    (('US8963494', 'B2'), ('USD907292', ''))
    >>> parse_patent_number("scratches") is None
    True
    >>> parse_patent_number("US20050004437A1-20050106") == parse_patent_number("US2005004437A1")
    True
    """
    text = unicodedata.normalize("NFKC", text).upper().strip().removesuffix("号")
    text = re.sub(r"(?<=\w{9})-(19|20)\d{6}$", "", text)  # a USPTO directory name
    text = _US_LABEL.sub(lambda match: "US" if match[1] else match[0], text)
    for prefix, replacement in _JAPANESE_PREFIXES.items():
        text = text.replace(prefix, replacement)
    for pattern, rewrite in _PRINTED_FORMS:
        text = re.sub(pattern, rewrite, text)
    compact = re.sub(r"[\W_]", "", text)
    compact = re.sub(r"^(US20\d\d)(\d{6})(?!\d)", r"\g<1>0\2", compact)  # the EPO omits a zero
    match = _NUMBER.fullmatch(compact)
    if not match or match[1] not in _OFFICES:
        return None
    office, series, digits, kind_code = match.groups("")
    is_us_series = office == "US" and series in ("D", "RE", "PP", "H")
    if len(digits) < _MIN_DIGIT_COUNT and not is_us_series:
        return None
    if not (digits := digits.lstrip("0")):
        return None
    return f"{office}{series}{digits}", kind_code


def list_number_candidates(text: str) -> list[tuple[str, str]]:
    """Parse a number without a country code as one of each office, the USPTO first.

    >>> list_number_candidates("8,833,823 B2")[:2], list_number_candidates("US8833823")
    ([('US8833823', 'B2'), ('EP8833823', 'B2')], [])
    """
    candidates = (parse_patent_number(f"{office} {text}") for office in _OFFICES)
    return [candidate for candidate in candidates if candidate]


def parse_typed_number(text: str) -> list[tuple[str, str]]:
    """Return every number and kind code that `text` can mean, with or without a country code.

    >>> parse_typed_number("D907,292"), parse_typed_number("US RE8,123 E")
    ([('USD907292', '')], [('USRE8123', 'E')])
    """
    if number := parse_patent_number(text):
        return [number]
    candidates = list_number_candidates(_US_LABEL.sub("", text.upper().strip()))
    has_us_series = candidates and re.match("US(D|RE|PP)", candidates[0][0])
    return candidates[:1] if has_us_series else candidates


def is_same_kind(first: str, second: str) -> bool:
    """Whether two kind codes can denote one publication. An omitted part matches anything.

    >>> is_same_kind("S", "S1"), is_same_kind("", "B2"), is_same_kind("A1", "B1")
    (True, True, False)
    """
    return first.startswith(second) or second.startswith(first)


def format_patent_number(number: str) -> str:
    """Pad a result of `parse_patent_number` with zeros, as the USPTO's XML and the EPO do.

    >>> list(map(format_patent_number, ["US8963494", "USD907292", "EP123456", "CN104321947"]))
    ['US08963494', 'USD0907292', 'EP0123456', 'CN104321947']
    """
    prefix = number.rstrip("0123456789")
    length = {"US": 10, "EP": 9}.get(number[:2], 0)
    return prefix + number.removeprefix(prefix).rjust(length - len(prefix), "0")
