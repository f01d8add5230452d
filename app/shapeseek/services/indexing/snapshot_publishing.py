"""Recording a snapshot in SQL, and deleting those that SQL does not reference."""

from collections.abc import Sequence
from contextlib import suppress

from shapeseek.cache.index_cache import get_snapshot_path
from shapeseek.core.errors import NotFoundError
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.repositories import collections, models
from shapeseek.storage.repositories.collections import Collection, Snapshot


def publish_snapshot(
    service: ServiceContext, collection: Collection, snapshot: Snapshot | None
) -> None:
    """Record `snapshot` in SQL, then delete every snapshot that SQL does not reference.

    It is discarded if another was published meanwhile, or its model or change log is gone.
    """
    with suppress(NotFoundError), service.database.begin_write() as connection:
        published = None  # if the collection has been deleted
        latest = collections.lock_collection(connection, collection)
        is_usable = snapshot is None or (
            models.model_exists(connection, latest, snapshot["model"])
            and snapshot["revision"] >= latest.log_start
        )
        is_unchanged = latest.snapshot_name == collection.snapshot_name
        published = snapshot if is_usable and is_unchanged else latest.snapshot
        collections.update_model_info(connection, latest, {"snapshot": published})
    delete_unreferenced_snapshots(
        service.files, collection, [published["name"], published["previous"]] if published else []
    )


def delete_unreferenced_snapshots(
    files: FileStore, collection: Collection, kept_names: Sequence[str | None]
) -> None:
    for path, _ in list(files.list_files(get_snapshot_path(collection))):
        if path.rpartition("/")[2] not in kept_names:
            files.delete(path)
