"""The transaction and the metadata rules that changes to images, regions and documents share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import validate_metadata
from shapeseek.services.context.file_cleanup import FilesToDelete, begin_write_with_cleanup
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection


@contextmanager
def begin_audited_change(
    storage: StorageContext, collection_name: str, action: str, *ids: str
) -> Iterator[tuple[Connection, Collection, FilesToDelete]]:
    """Begin a write that advances the collection's revision, and audit it as `action` on `ids`."""
    with begin_write_with_cleanup(storage.database, storage.files) as (connection, files_to_delete):
        collection = collections.get_collection(connection, collection_name)
        collection = collections.begin_change(connection, collection, len(ids))
        yield connection, collection, files_to_delete
        storage.record_audit_event(connection, action, collection_name, *ids)


def check_metadata_size(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return merged `metadata` unless it exceeds the size limit, which each part was within."""
    try:
        return validate_metadata(metadata)
    except ValueError as error:
        hint = "Remove or shorten some fields."
        raise InvalidInputError("invalid-request", f"metadata: {error}.", hint) from None


def merge_metadata(stored: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `change` to `stored` field by field. A None in `change` removes the field."""
    unchanged = {field: value for field, value in stored.items() if field not in change}
    updated = {field: value for field, value in change.items() if value is not None}
    return check_metadata_size(unchanged | updated)
