"""Response types of documents, their citations, and counts of them."""

from typing import Any, TypedDict


class CitationLinks(TypedDict):
    """The ids of stored documents in the same collection."""

    cites: list[str]
    cited_by: list[str]


class DocumentView(CitationLinks):
    id: str
    metadata: dict[str, Any]
    sources: dict[str, str]
    """For each field: `user`, `text-layer`, `ocr`, `sheet-header`, `file-name` or `description`."""
    doubts: dict[str, str]
    """For each front page field that was left empty, the reason."""
    images: list[str]


class FacetCount(TypedDict):
    value: str | None
    """null counts the documents that have no value."""
    count: int


Facets = dict[str, list[FacetCount]]
