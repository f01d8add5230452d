"""USPTO packages of 2001 to 2004: grants in SGML 2.4 or XML 2.5, applications in XML 1.5 or 1.6."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan
from shapeseek.importers.parsing import decode_text, get_element_text
from shapeseek.importers.uspto.fields import (
    find_earliest_date,
    format_citation,
    format_ipc,
    format_locarno,
    format_party,
    format_us_class,
    limit_captions,
)
from shapeseek.importers.uspto.publications import add_publication

_ROOT_TAG = re.compile(rb"<(!DOCTYPE\s+)?(PATDOC|patent-application-publication)[\s>]", re.I)
_HEADER_BYTES = 1024
_SHEET_NUMBER = re.compile(r"D(\d+)\.\w+$", re.I)


class _MarkupParser(HTMLParser):
    """Builds a tree with lowercase tags. Unlike an XML parser, it accepts SGML's omitted end tags.

    It ignores the entity declarations that name each TIFF, and never expands a declared entity.
    """

    CDATA_CONTENT_ELEMENTS = RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.document = Element("document")
        self.open_elements = [self.document]
        self._open_counts = Counter[str]()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self.open_elements.append(SubElement(self.open_elements[-1], tag, attributes))
        self._open_counts[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        while self._open_counts[tag]:
            closed_tag = self.open_elements.pop().tag
            self._open_counts[closed_tag] -= 1
            if closed_tag == tag:
                break

    def handle_data(self, data: str) -> None:
        SubElement(self.open_elements[-1], "#text").text = data


def is_legacy_package(data: bytes) -> bool:
    return _ROOT_TAG.search(data[:_HEADER_BYTES]) is not None


def read_legacy_package(tree: FileTree, name: str, data: bytes, plan: ImportPlan) -> None:
    root = _parse_root(data)
    if root.tag == "patdoc":
        metadata = _read_grant(root)
        drawings = root.findall("sdodr//emi")
    else:
        metadata = _read_application(root)
        drawings = root.findall("subdoc-drawings//image")
    if metadata["number"] == "US" or not metadata["date"]:
        message = "The USPTO file has no publication number or no publication date."
        raise InvalidInputError("invalid-xml", message, "Download the package again.")
    sheets = []
    for drawing in drawings:
        file = drawing.get("file", "")
        sheet_number = _SHEET_NUMBER.search(file)
        sheets.append((file, sheet_number[1] if sheet_number else "0"))
    files = [element.attrib["file"] for element in root.findall(".//*[@file]")]
    image_files = [file for file in files if file.lower().endswith(".tif")]
    add_publication(tree, name, metadata, sheets, image_files, plan)


def _parse_root(data: bytes) -> Element:
    parser = _MarkupParser()
    parser.feed(decode_text(data).text)
    parser.close()
    roots = [element for element in parser.document if element.tag != "#text"]
    if len(roots) > 1:
        message = f"The file contains the text of {len(roots):,} publications."
        raise InvalidInputError("invalid-xml", message, "Import the documents with their drawings.")
    if not roots or len(parser.open_elements) > 1:
        message = "The USPTO file is truncated: its root element has no end tag."
        raise InvalidInputError("invalid-xml", message, "Download the package again.")
    return roots[0]


def _list_columns(element: Element, *paths: str) -> list[str]:
    """The text at `paths` with its spaces, which position the parts of a class code."""
    return ["".join(match.itertext()) for path in paths for match in element.findall(path)]


def _read_grant(root: Element) -> dict[str, Any]:
    """The tags are WIPO ST.32's: `B`, then the INID code of the front page."""
    bibliography = root.find("sdobi")
    if bibliography is None:
        bibliography = Element("sdobi")
    number = get_element_text(bibliography.find(".//b110"))
    international = _list_columns(bibliography, ".//b511/pdat", ".//b512/pdat")
    is_design = number.startswith("D")  # its B511 is a Locarno class
    filings = ".//b220/date", ".//b320/date", ".//pdoc//date", ".//b680us//date", ".//b861//date"
    paragraphs = root.findall("sdode/drwdesc//para")
    return {
        "number": f"US{number}",
        "kind_code": get_element_text(bibliography.find(".//b130")),
        "title": get_element_text(bibliography.find(".//b540")),
        "date": find_earliest_date(bibliography, ".//b140/date"),
        "first_publication_date": find_earliest_date(
            bibliography, ".//b140/date", ".//b650/doc/date", ".//b871//date"
        ),
        "filing_date": find_earliest_date(bibliography, ".//b220/date"),
        "priority_date": find_earliest_date(bibliography, *filings),
        "class": list(
            map(format_us_class, _list_columns(bibliography, ".//b521/pdat", ".//b522/pdat"))
        ),
        "locarno": format_locarno(get_element_text(bibliography.find(".//b511")))
        if is_design
        else None,
        "ipc": None if is_design else list(map(format_ipc, international)),
        "assignee": [
            format_party(party, "onm", "fnm", "snm") for party in bibliography.iter("b731")
        ],
        "inventor": [format_party(party, "fnm", "snm") for party in bibliography.iter("b721")],
        "application_number": get_element_text(bibliography.find(".//b210")),
        "citations": [
            format_citation(get_element_text(cited.find(".//ctry")), cited_number)
            for cited in bibliography.findall(".//b561/pcit/doc")
            if (cited_number := get_element_text(cited.find("dnum")))
        ],
        "figures": int(get_element_text(bibliography.find(".//b596")) or 0),
        "captions": limit_captions(
            part for part in paragraphs if "FIG" in get_element_text(part).upper()
        ),
    }


def _read_application(root: Element) -> dict[str, Any]:
    bibliography = root.find("subdoc-bibliographic-information")
    if bibliography is None:
        bibliography = Element("subdoc-bibliographic-information")
    publications = (
        "document-id/document-date",
        "prior-publication//document-date",
        "international-conventions/pct-publication//document-date",
    )
    filings = (
        "domestic-filing-data/filing-date",
        "foreign-priority-data/filing-date",
        "continuity-data//parent//document-date",
        "continuity-data/non-provisional-of-provisional//document-date",
        "international-conventions/pct-application//document-date",
    )
    paragraphs = root.findall(".//brief-description-of-drawings//paragraph")
    name_tags = "organization-name", "given-name", "family-name"
    return {
        "number": f"US{get_element_text(bibliography.find('document-id/doc-number'))}",
        "kind_code": get_element_text(bibliography.find("document-id/kind-code")),
        "title": get_element_text(bibliography.find(".//title-of-invention")),
        "date": find_earliest_date(bibliography, "document-id/document-date"),
        "first_publication_date": find_earliest_date(bibliography, *publications),
        "filing_date": find_earliest_date(bibliography, "domestic-filing-data/filing-date"),
        "priority_date": find_earliest_date(bibliography, *filings),
        "class": [
            format_us_class(
                get_element_text(code.find("class")).rjust(3)
                + get_element_text(code.find("subclass"))
            )
            for code in bibliography.iter("uspc")
        ],
        "ipc": [format_ipc(get_element_text(code)) for code in bibliography.iter("ipc")],
        "assignee": [format_party(party, *name_tags) for party in bibliography.findall("assignee")],
        "inventor": [
            format_party(party, *name_tags) for party in bibliography.findall("inventors/*")
        ],
        "application_number": get_element_text(
            bibliography.find("domestic-filing-data/application-number/doc-number")
        ),
        "captions": limit_captions(
            part for part in paragraphs if "FIG" in get_element_text(part).upper()
        ),
    }
