"""Queries on documents."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from sqlalchemy import Connection, bindparam, func, select

from shapeseek.storage.metadata_terms import build_number_rows
from shapeseek.storage.repositories.rows import (
    KEYS_PARAMETER,
    insert_row,
    select_by_keys,
    update_row,
)
from shapeseek.storage.repositories.search.texts import replace_texts
from shapeseek.storage.tables import document_numbers, documents, images

PDF_MEDIA_TYPE = "application/pdf"


class FrontPageRecord(TypedDict):
    """What was read from a document's PDFs. It is persisted in `documents.front_page`."""

    pdfs: dict[str, str | None]  # by each read PDF's content hash: the document id that it implies
    sources: dict[str, str]  # by read field. Every other field of the metadata is the user's
    doubts: dict[str, str]  # by field: why it is empty
    removed: list[str]  # the fields that the user set to null, which are never filled


class DocumentRecord(NamedTuple):
    """A row of `documents`."""

    key: int
    collection_key: int
    id: str
    metadata: dict[str, Any]
    front_page: FrontPageRecord | None

    @property
    def front_page_record(self) -> FrontPageRecord:
        return self.front_page or {"pdfs": {}, "sources": {}, "doubts": {}, "removed": []}


_DOCUMENT_BY_ID = select(documents).filter_by(
    collection_key=bindparam("collection"), id=bindparam("id")
)


def find_document(connection: Connection, collection_key: int, id: str) -> DocumentRecord | None:
    row = connection.execute(_DOCUMENT_BY_ID, {"collection": collection_key, "id": id}).first()
    return DocumentRecord._make(row) if row else None


def get_or_create_document_key(
    connection: Connection, collection_key: int, id: str | None
) -> int | None:
    """Return the key of document `id`, creating it if necessary. None if `id` is None."""
    if id is None:
        return None
    if document := find_document(connection, collection_key, id):
        return document.key
    row = {"collection_key": collection_key, "id": id, "metadata": {}}
    key = insert_row(connection, documents, row)
    _insert_numbers(connection, collection_key, key, id, {})
    return key


def set_document_metadata(
    connection: Connection, document: DocumentRecord, metadata: Mapping[str, Any]
) -> None:
    """Replace the metadata, and its entries in the full-text and number indexes."""
    update_row(connection, documents, document.key, {"metadata": metadata})
    replace_texts(connection, document.collection_key, documents, document.key, metadata)
    connection.execute(document_numbers.delete().filter_by(document_key=document.key))
    _insert_numbers(connection, document.collection_key, document.key, document.id, metadata)


def _insert_numbers(
    connection: Connection, collection_key: int, key: int, id: str, metadata: Mapping[str, Any]
) -> None:
    owner = {"collection_key": collection_key, "document_key": key}
    if rows := [row | owner for row in build_number_rows(id, metadata)]:
        connection.execute(document_numbers.insert(), rows)


def list_documents(
    connection: Connection,
    collection_key: int,
    after: int,
    offset: int,
    limit: int,
    number_keys: Sequence[str] | None = None,
) -> tuple[list[DocumentRecord], int]:
    """Return documents with keys above `after`, in key order, and their count on all pages."""
    is_listed = documents.c.collection_key == collection_key
    if number_keys is not None:
        matches = select(document_numbers.c.document_key).filter_by(
            collection_key=collection_key, is_citation=False
        )
        is_listed = documents.c.key.in_(matches.where(document_numbers.c.number.in_(number_keys)))
    query = select(documents).where(is_listed, documents.c.key > after)
    rows = connection.execute(query.order_by(documents.c.key).offset(offset).limit(limit)).all()
    total_count = connection.scalar(select(func.count()).where(is_listed)) or 0
    return [DocumentRecord._make(row) for row in rows], total_count


def get_document_doubts(connection: Connection, keys: Sequence[int]) -> dict[int, dict[str, str]]:
    query = select(*documents.c["key", "front_page"]).where(documents.c.key.in_(KEYS_PARAMETER))
    rows = select_by_keys(connection, query, keys)
    return {key: record["doubts"] for key, record in rows if record}


def list_pdf_keys(connection: Connection, collection_key: int) -> list[int]:
    """Return the keys of the collection's images that are PDFs."""
    query = select(images.c.key).filter_by(collection_key=collection_key, media_type=PDF_MEDIA_TYPE)
    return sorted(connection.scalars(query))


def list_document_ids(connection: Connection, collection_key: int) -> Sequence[str]:
    query = select(documents.c.id).filter_by(collection_key=collection_key)
    return connection.scalars(query).all()
