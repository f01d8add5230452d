"""USPTO packages since 2005: grants and applications in XML 4.x."""

from typing import Any
from xml.etree.ElementTree import Element

from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan
from shapeseek.importers.parsing import get_element_text
from shapeseek.importers.uspto.fields import (
    find_earliest_date,
    format_citation,
    format_ipc,
    format_locarno,
    format_party,
    format_us_class,
    limit_captions,
    parse_date,
)
from shapeseek.importers.uspto.publications import add_publication

USPTO_ROOTS = "us-patent-grant", "us-patent-application"
_PUBLICATION_DATES = (
    "publication-reference/document-id/date",
    "us-related-documents/related-publication/document-id/date",
    "pct-or-regional-publishing-data/document-id/date",
    "hague-agreement-data/international-registration-publication-date/date",
)
_FILING_DATES = (
    "application-reference/document-id/date",
    "priority-claims/priority-claim/date",
    "us-related-documents//parent-doc//date",
    "us-related-documents/us-provisional-application/document-id/date",
    "pct-or-regional-filing-data/document-id/date",
    "hague-agreement-data/international-filing-date/date",
)


def _list_structured_codes(bibliography: Element, path: str) -> list[str]:
    """Return the distinct CPC or IPC codes at `path`. A combination set can repeat a code."""
    parts = "section", "class", "subclass", "main-group", "subgroup"
    codes = (
        [get_element_text(entry.find(part)) for part in parts]
        for entry in bibliography.findall(path)
    )
    return list(dict.fromkeys("{}{}{} {}/{}".format(*code) for code in codes))


def _list_classification_codes(bibliography: Element, scheme: str) -> list[str]:
    paths = (f"classification-{scheme}/{kind}-classification" for kind in ("main", "further"))
    return [code.text for path in paths for code in bibliography.findall(path) if code.text]


def _list_parties(bibliography: Element, *paths: str) -> list[str]:
    """The names at the first of `paths` that has any."""
    parties = next(filter(None, map(bibliography.findall, paths)), [])
    return [format_party(party, "orgname", "first-name", "last-name") for party in parties]


def read_xml_package(tree: FileTree, name: str, root: Element, plan: ImportPlan) -> None:
    [bibliography] = (part for part in root if part.tag.startswith("us-bibliographic-data"))
    publication = "publication-reference/document-id"
    number = get_element_text(bibliography.find(f"{publication}/country")) + get_element_text(
        bibliography.find(f"{publication}/doc-number")
    )
    old_ipc = list(map(format_ipc, _list_classification_codes(bibliography, "ipc")))
    locarno = get_element_text(bibliography.find("classification-locarno/main-classification"))
    metadata: dict[str, Any] = {
        "number": number,
        "kind_code": get_element_text(bibliography.find(f"{publication}/kind")),
        "title": get_element_text(bibliography.find("invention-title")),
        "date": parse_date(bibliography.find(f"{publication}/date")),
        "first_publication_date": find_earliest_date(bibliography, *_PUBLICATION_DATES),
        "filing_date": parse_date(bibliography.find("application-reference/document-id/date")),
        "priority_date": find_earliest_date(bibliography, *_FILING_DATES),
        "class": list(map(format_us_class, _list_classification_codes(bibliography, "national"))),
        "locarno": format_locarno(locarno),
        "cpc": _list_structured_codes(bibliography, "classifications-cpc//classification-cpc"),
        "ipc": _list_structured_codes(bibliography, "classifications-ipcr/classification-ipcr")
        or old_ipc,
        "assignee": _list_parties(bibliography, "assignees/assignee"),
        # Until 2012, inventors were listed only as applicants of this type.
        "inventor": _list_parties(
            bibliography, "*/inventors/inventor", "*/*/*[@app-type='applicant-inventor']"
        ),
        "applicant": _list_parties(
            bibliography, "us-parties/us-applicants/us-applicant", "parties/applicants/applicant"
        ),
        "application_number": get_element_text(
            bibliography.find("application-reference/document-id/doc-number")
        ),
        "citations": [
            format_citation(get_element_text(cited.find("country")), cited_number)
            for cited in bibliography.findall(".//patcit/document-id")
            if (cited_number := get_element_text(cited.find("doc-number")))
        ],
        "figures": int(get_element_text(bibliography.find("figures/number-of-figures")) or 0),
        "captions": _read_captions(root),
    }
    sheets = [
        (image.get("file", ""), figure.get("num", "0"))
        for figure in root.findall("drawings/figure")
        for image in figure.findall("img")
    ]
    files = [image.get("file", "") for image in root.iter("img")]
    add_publication(tree, name, metadata, sheets, files, plan)


def _read_captions(root: Element) -> list[str]:
    """Return the paragraphs that describe figures, within the metadata size limit."""
    paragraphs = root.findall("description/description-of-drawings/p")
    heading = ""
    for part in [] if paragraphs else root.findall("description/*"):  # 4.0 has only the heading
        if part.tag == "heading":
            heading = get_element_text(part).lower()
        elif "drawing" in heading or "figure" in heading:
            paragraphs.append(part)
    # The reference to a sole figure, "The FIGURE", has no markup.
    return limit_captions(
        part
        for part in paragraphs
        if part.find(".//figref") is not None or "FIGURE" in get_element_text(part)
    )
