"""The rules that combine a front page's fields with a document's. The user's values always win."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shapeseek.core.types import MAX_METADATA_BYTES, encode_json
from shapeseek.patents.front_page.result import FrontPage
from shapeseek.storage.repositories.documents import DocumentRecord, FrontPageRecord

# Each is the earliest of several dates, which include the one that it maps to.
EARLIEST_DATE_FIELDS = {"first_publication_date": "date", "priority_date": "filing_date"}


class DocumentState(NamedTuple):
    """A mutable copy of a document's metadata and front page record."""

    metadata: dict[str, Any]
    record: FrontPageRecord

    @classmethod
    def from_document(cls, document: DocumentRecord) -> DocumentState:
        stored = document.front_page_record
        record = FrontPageRecord(
            pdfs=dict(stored["pdfs"]),
            sources=dict(stored["sources"]),
            doubts=dict(stored["doubts"]),
            removed=list(stored["removed"]),
        )
        return cls(dict(document.metadata), record)

    def remove_read_field(self, field: str) -> None:
        """Remove `field` if it was read from a PDF."""
        if self.record["sources"].pop(field, None):
            self.metadata.pop(field, None)


def remove_derived_dates(state: DocumentState, overrides: Mapping[str, Any]) -> None:
    """Remove copies of a read date that `overrides` corrects: a cut-off would still use them."""
    for derived_field, field in EARLIEST_DATE_FIELDS.items():
        value = state.metadata.get(field)
        if overrides.get(field, value) != value == state.metadata.get(derived_field):
            state.remove_read_field(derived_field)


def release_fields(state: DocumentState, change: Mapping[str, Any], *, replace: bool) -> None:
    """Make the fields of `change` the user's, before it is merged. None keeps a field empty."""
    remove_derived_dates(state, change)
    sources = state.record["sources"]
    for field in list(sources if replace else change):
        sources.pop(field, None)
    for field in change:
        state.record["doubts"].pop(field, None)
    if state.record["pdfs"]:
        removed = {field for field, value in change.items() if value is None}
        state.record["removed"] = sorted(removed | (set(state.record["removed"]) - change.keys()))


def merge_front_page(
    state: DocumentState, page: FrontPage, image_metadata: Mapping[str, Any], *, is_only_pdf: bool
) -> None:
    """Fill the fields that the user has not set. Where a document's PDFs disagree, none is used."""
    metadata, record = state
    if is_only_pdf:
        for field in list(record["sources"]):
            state.remove_read_field(field)
        record["doubts"].clear()
        record["pdfs"].clear()
    user_metadata = dict.fromkeys(record["removed"]) | {
        field: value for field, value in metadata.items() if field not in record["sources"]
    }
    read = DocumentState(dict(page.metadata), {**record, "sources": dict(page.sources)})
    remove_derived_dates(read, user_metadata | dict(image_metadata))
    for field, value in read.metadata.items():
        if field not in user_metadata and field not in record["doubts"]:
            _merge_field(state, field, value, page.sources[field])
    for field, reason in page.doubts.items():
        if field not in metadata and field not in user_metadata:
            record["doubts"].setdefault(field, reason)
    _limit_size(state)


def _merge_field(state: DocumentState, field: str, value: Any, source: str) -> None:
    stored_value = state.metadata.get(field)
    if stored_value is None or (field in EARLIEST_DATE_FIELDS and value < stored_value):
        state.metadata[field] = value
        state.record["sources"][field] = source
    elif stored_value != value and field not in EARLIEST_DATE_FIELDS:
        state.remove_read_field(field)
        state.record["doubts"][field] = (
            f"The document's PDFs disagree: {stored_value!r:.60} and {value!r:.60}."
        )


def _limit_size(state: DocumentState) -> None:
    """Drop read fields, the longest first, until the metadata is within the limit."""
    sources = state.record["sources"]
    while sources and len(encode_json(state.metadata)) > MAX_METADATA_BYTES:
        field = max(sources, key=lambda name: len(encode_json(state.metadata[name])))
        state.remove_read_field(field)
        state.record["doubts"][field] = f"The metadata would exceed {MAX_METADATA_BYTES:,} bytes."
