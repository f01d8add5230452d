"""Reading, listing, changing and deleting documents."""

from collections.abc import Sequence

from pydantic import Field
from sqlalchemy import Connection

from shapeseek.core.errors import InvalidInputError, NotFoundError, ShapeSeekError
from shapeseek.core.types import Metadata, RequestModel
from shapeseek.patents.stored_numbers import list_number_keys
from shapeseek.replies.documents import DocumentView
from shapeseek.services.bibliography.front_pages import save_document
from shapeseek.services.bibliography.merging import DocumentState, release_fields
from shapeseek.services.collections.changes import begin_audited_change, merge_metadata
from shapeseek.services.collections.paging import Page, PageRequest
from shapeseek.services.context.lookup import require_document
from shapeseek.services.context.serializers import serialize_documents
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.training.retained_voters import retain_image_voters
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections, documents
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import list_document_images
from shapeseek.storage.repositories.rows import delete_rows


class DocumentChange(RequestModel):
    metadata: Metadata = Field(default={})
    """Merged into the stored metadata field by field. null removes a field."""


def get_document(storage: StorageContext, name: str, id: str) -> DocumentView:
    with storage.database.begin_snapshot_read() as connection:
        document = require_document(connection, collections.get_collection(connection, name), id)
        return serialize_documents(connection, [document])[0]


def list_documents(
    storage: StorageContext, name: str, request: PageRequest, number: str | None = None
) -> Page[DocumentView]:
    """List all documents, or those whose id or `number` field is the patent `number`."""
    number_keys = None if number is None else list_number_keys(number)
    if number_keys == []:
        message = f"`number` {number!r:.60} is not a patent number."
        raise InvalidInputError("invalid-request", message, "Write it as D911,448 or EP2850716.")
    with storage.database.begin_snapshot_read() as connection:
        collection = collections.get_collection(connection, name)
        rows, total_count = documents.list_documents(
            connection,
            collection.key,
            request.after,
            request.offset,
            request.limit + 1,
            number_keys,
        )
        page_rows = rows[: request.limit]
        next_cursor = page_rows[-1].key if len(rows) > request.limit else None
        return Page(serialize_documents(connection, page_rows), total_count, next_cursor)


def change_document(
    storage: StorageContext, name: str, id: str, change: DocumentChange, *, replace: bool = False
) -> tuple[bool, DocumentView]:
    """Merge the document's metadata or, with `replace`, replace it and create a missing document.

    Returns whether the document was created, and the document.
    """
    with begin_audited_change(storage, name, "change-document", id) as (connection, collection, _):
        is_new = replace and not documents.find_document(connection, collection.key, id)
        if is_new:
            documents.get_or_create_document_key(connection, collection.key, id)
        image_keys = _update_metadata(connection, collection, id, change, replace=replace)
        log_change(connection, collection, image_keys)
        document = require_document(connection, collection, id)
        return is_new, serialize_documents(connection, [document])[0]


def change_documents(
    storage: StorageContext, name: str, changes: Sequence[tuple[str, DocumentChange]]
) -> dict[str, ShapeSeekError]:
    """Merge metadata into many documents in one transaction. Returns the errors by document id."""
    collection = storage.get_collection(name)
    with storage.database.begin_read_committed() as connection:
        if all(_is_applied(connection, collection, id, change) for id, change in changes):
            return {}  # as when an import is repeated. A write would make the model stale
    ids = [id for id, _ in changes]
    errors: dict[str, ShapeSeekError] = {}
    with begin_audited_change(storage, name, "change-document", *ids) as (connection, latest, _):
        image_keys = []
        for id, change in changes:
            try:
                image_keys += _update_metadata(connection, latest, id, change)
            except (InvalidInputError, NotFoundError) as error:
                errors[id] = error
        log_change(connection, latest, image_keys)
    return errors


def delete_document(storage: StorageContext, name: str, id: str) -> None:
    """Delete the document and its images."""
    change = begin_audited_change(storage, name, "delete-document", id)
    with change as (connection, collection, files_to_delete):
        document = require_document(connection, collection, id)
        images = list_document_images(connection, [document.key])
        for image in images:
            files_to_delete.names += image.file_names
        retain_image_voters(connection, collection, [image.key for image in images])
        delete_rows(connection, tables.documents, [document.key])
        log_change(connection, collection, [image.key for image in images])


def _is_applied(
    connection: Connection, collection: Collection, id: str, change: DocumentChange
) -> bool:
    document = documents.find_document(connection, collection.key, id)
    return document is not None and all(
        document.metadata.get(field) == value and field not in document.front_page_record["sources"]
        for field, value in change.metadata.items()
    )


def _update_metadata(
    connection: Connection,
    collection: Collection,
    id: str,
    change: DocumentChange,
    *,
    replace: bool = False,
) -> list[int]:
    """Returns the keys of the images whose inherited metadata has changed."""
    document = require_document(connection, collection, id)
    state = DocumentState.from_document(document)
    release_fields(state, change.metadata, replace=replace)
    metadata = merge_metadata({} if replace else state.metadata, change.metadata)
    return save_document(connection, document, state._replace(metadata=metadata))
