"""Each collection's change log: the images that every revision added, changed or deleted."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from shapeseek.storage.repositories.collections import Collection, update_model_info
from shapeseek.storage.tables import changes

# A process that is further behind than this many revisions reloads its indexes.
_RETAINED_REVISION_COUNT = 10_000
_INSERT_CHANGES = changes.insert()


def log_change(connection: Connection, collection: Collection, image_keys: Iterable[int]) -> None:
    """Record `image_keys` under the revision that `begin_change` returned in `collection`."""
    entry = {"collection_key": collection.key, "revision": collection.revision}
    if rows := [entry | {"image_key": key} for key in set(image_keys)]:
        connection.execute(_INSERT_CHANGES, rows)


def list_changed_image_keys(
    connection: Connection, collection: Collection, after: int
) -> list[int] | None:
    """Return the images changed since revision `after`, or None if those entries were pruned.

    `collection` must have been read in the same transaction.
    """
    if after < collection.log_start:
        return None
    query = select(changes.c.image_key).filter_by(collection_key=collection.key)
    return sorted(set(connection.scalars(query.where(changes.c.revision > after))))


def list_next_changes(
    connection: Connection, collection: Collection, after: int, limit: int
) -> tuple[list[int], int]:
    """Return the images of the revisions that follow `after`, and the last of those revisions.

    It ends with the revision that brings the entries to `limit`.
    """
    in_collection = changes.c.collection_key == collection.key
    is_next = changes.c.revision.between(after + 1, collection.revision)
    revisions = select(changes.c.revision).where(in_collection, is_next).order_by("revision")
    last_revision = connection.scalar(revisions.offset(limit - 1).limit(1)) or collection.revision
    is_included = changes.c.revision.between(after + 1, last_revision)
    image_keys = connection.scalars(select(changes.c.image_key).where(in_collection, is_included))
    return sorted(set(image_keys)), last_revision


def _get_last_prunable_revision(collection: Collection) -> int:
    base_revision = collection.snapshot["revision"] if collection.snapshot else collection.revision
    return min(base_revision, collection.revision - _RETAINED_REVISION_COUNT)


def is_pruning_due(collection: Collection) -> bool:
    prunable_count = _get_last_prunable_revision(collection) - collection.log_start
    return prunable_count > _RETAINED_REVISION_COUNT // 10


def prune_log(connection: Connection, collection: Collection) -> None:
    """Delete old entries of a locked `collection`: a bounded number, so other writes wait less."""
    log_start = min(
        _get_last_prunable_revision(collection), collection.log_start + _RETAINED_REVISION_COUNT
    )
    if log_start > collection.log_start:
        statement = changes.delete().filter_by(collection_key=collection.key)
        connection.execute(statement.where(changes.c.revision <= log_start))
        update_model_info(connection, collection, {"log_start": log_start})
