"""When a collection's snapshot is rebuilt, and when the previous one is deleted."""

import time

from sqlalchemy import Connection

from shapeseek.cache.index_status import IndexStatus
from shapeseek.core.jobs import SnapshotJobParams
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.indexing.distributed_tables import update_distributed_tables
from shapeseek.services.indexing.snapshot_builder import build_snapshot
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories import collections, jobs
from shapeseek.storage.repositories.change_log import is_pruning_due, prune_log
from shapeseek.storage.repositories.collections import Collection

# Rows newer than the snapshot are searched exhaustively, so a larger fraction slows searches and a
# smaller one rebuilds more often.
_CHANGED_FRACTION = 0.1
_MIN_CHANGED_ROW_COUNT = 2000
_MAX_DELETED_RETENTION_SECONDS = 3600  # a snapshot with deleted rows is rebuilt at this age
_COOLDOWN_FACTOR = 2  # times the last build's duration, before the next starts
_GRACE_SECONDS = 120  # for every process to stop using the previous snapshot


def _is_due(service: ServiceContext, collection: Collection, status: IndexStatus) -> bool:
    snapshot = collection.snapshot
    if snapshot is None:
        return status.needs_rebuild or status.row_count >= service.settings.snapshot_regions
    return (
        status.needs_rebuild
        or collection.model["version"] > snapshot["model"]
        or not status.index_names <= set(snapshot["indexes"])
        or status.changed_count
        >= max(_CHANGED_FRACTION * status.snapshot_row_count, _MIN_CHANGED_ROW_COUNT)
        or (
            status.has_deleted_rows
            and abs(time.time() - snapshot["time"]) >= _MAX_DELETED_RETENTION_SECONDS
        )
    )


def is_snapshot_pending(service: ServiceContext, collection: Collection, region_count: int) -> bool:
    """Whether this process has yet to search a snapshot that is due."""
    if collection.snapshot is None and region_count >= service.settings.snapshot_regions:
        return True
    if (status := service.index_cache.get_status(collection)) is None:
        return collection.served_model_version < int(collection.model["version"])
    # The embedded index applies the change log faster than a client can ask again.
    if service.distributed_index and status.get_lag(collection):
        return True
    if collection.snapshot is None:
        return bool(service.distributed_index) and status.needs_rebuild
    return status.snapshot_name != collection.snapshot_name or _is_due(service, collection, status)


def schedule_snapshot_if_due(service: ServiceContext, collection: Collection) -> None:
    """Queue a snapshot job if one is due, and prune the change log. Usually a no-op."""
    status = service.index_cache.get_status(collection)
    snapshot = collection.snapshot
    if status is None or status.snapshot_name != collection.snapshot_name:
        return
    is_due = _is_due(service, collection, status)
    if is_pruning_due(collection) and (snapshot or not is_due):  # the first snapshot needs the log
        with service.database.begin_write() as connection:
            prune_log(connection, collections.lock_collection(connection, collection))
    age = abs(time.time() - snapshot["time"] - snapshot["seconds"]) if snapshot else 0
    is_cooled_down = (
        not snapshot or status.needs_rebuild or age >= _COOLDOWN_FACTOR * snapshot["seconds"]
    )
    if is_due and is_cooled_down:
        enqueue_snapshot_job(service, collection, {"indexes": sorted(status.index_names)})
    elif snapshot and snapshot["previous"] and age >= _GRACE_SECONDS:
        enqueue_snapshot_job(service, collection, {"sweep": True})


def enqueue_snapshot_job(
    service: StorageContext, collection: Collection, params: SnapshotJobParams
) -> None:
    def is_queued_or_failed(connection: Connection) -> bool:
        if jobs.has_recent_failure(connection, collection.key, "snapshot"):
            return True
        return any(
            job.kind == "snapshot" for job in jobs.list_open_jobs(connection, collection.key)
        )

    with service.database.begin_read_committed() as connection:
        if is_queued_or_failed(connection):
            return
    with service.database.begin_write() as connection:
        latest = collections.lock_collection(connection, collection)
        if latest.snapshot == collection.snapshot and not is_queued_or_failed(connection):
            jobs.enqueue_job(connection, "snapshot", collection.key, params)


def build_snapshot_if_due(service: ServiceContext, name: str, progress: JobProgress) -> None:
    """Synchronously build the snapshot that `schedule_snapshot_if_due` would queue."""
    collection = service.get_collection(name)
    with service.database.begin_read_committed() as connection:
        region_count = collections.count_contents(connection, collection)["regions"]
    if not service.settings.jobs:
        return
    if service.distributed_index:
        update_distributed_tables(service, collection)
    elif collection.snapshot or region_count >= service.settings.snapshot_regions:
        with service.index_cache.acquire_for_read(collection):
            pass
    else:
        return
    status = service.index_cache.get_status(collection)
    if status and _is_due(service, collection, status):
        build_snapshot(service, collection, sorted(status.index_names), progress)
