"""Bibliographic fields that all USPTO formats share: class codes, dates, parties and captions."""

import re
from collections.abc import Iterable
from datetime import date
from xml.etree.ElementTree import Element

from shapeseek.importers.parsing import get_element_text
from shapeseek.patents.metadata_size import MAX_CAPTION_BYTES, limit_texts
from shapeseek.patents.numbers import format_patent_number, parse_patent_number


def format_us_class(field: str) -> str:
    """Format a USPC code from fixed columns: three of class, three of subclass, then decimals.

    >>> [format_us_class(field) for field in ("D 5 46", "D14485", " 36 28", "36231102")]
    ['D5-46', 'D14-485', '36-28', '362-311.02']
    >>> [format_us_class(field) for field in ("074459500", "D14138 AA", "128DIG 10")]
    ['74-459.5', 'D14-138AA', '128-DIG.10']
    """
    # Applications pad with zeros, and grants with spaces.
    main_class = re.sub(r"^(D?)0+", r"\1", field[:3].replace(" ", ""))
    subclass = field[3:6].strip()
    decimals = re.sub(r"\D", "", field[6:])
    letters = re.sub(r"[\d\s]", "", field[6:])
    if not subclass:
        return main_class
    if subclass.isalpha():  # a digest, whose number is an integer
        decimals = decimals.lstrip("0")
    else:
        subclass = subclass.lstrip("0") or subclass[:1]
        decimals = decimals.rstrip("0")
    fraction = f".{decimals}" if decimals else ""
    return f"{main_class}-{subclass}{fraction}{letters}"


def format_ipc(code: str) -> str:
    """An IPC code as written until 2005, with three columns for the main group.

    >>> format_ipc("F16H055/17"), format_ipc("G06F 1516"), format_ipc("B65D  100")
    ('F16H 55/17', 'G06F 15/16', 'B65D 1/00')
    """
    if "/" not in code and code[7:].strip():
        code = f"{code[:7]}/{code[7:]}"
    return re.sub(r"^(\w{4})[ 0]*", r"\1 ", code).strip()


def format_locarno(code: str) -> str:
    return re.sub(r"^(\d\d)(\d\d)$", r"\1-\2", code)


def parse_date(element: Element | None) -> str | None:
    """Parse YYYYMMDD as an ISO date. The USPTO writes 00 for an unknown month or day."""
    digits = get_element_text(element)
    try:
        return date(int(digits[:4]), int(digits[4:6]) or 1, int(digits[6:]) or 1).isoformat()
    except ValueError:
        return None


def find_earliest_date(element: Element, *paths: str) -> str | None:
    dates = (parse_date(match) for path in paths for match in element.findall(path))
    return min(filter(None, dates), default=None)


def limit_captions(paragraphs: Iterable[Element]) -> list[str]:
    return limit_texts(map(get_element_text, paragraphs), MAX_CAPTION_BYTES)


def format_citation(country: str, number: str) -> str:
    """The cited publication's number, spelled as its own `number` field if it can be parsed.

    >>> format_citation("US", "D889214"), format_citation("", "2013/0307475")
    ('USD0889214', 'US20130307475')
    >>> format_citation("EM", "000123456-0001")
    'EM000123456-0001'
    """
    reference = f"{country or 'US'}{number}"
    parsed = parse_patent_number(reference)
    return format_patent_number(parsed[0]) if parsed else reference


def format_party(party: Element, *name_tags: str) -> str:
    return " ".join(filter(None, (get_element_text(party.find(f".//{tag}")) for tag in name_tags)))
