"""The snapshot job, which builds in a subprocess."""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Sequence

from shapeseek.core.errors import ShapeSeekError, UnavailableError
from shapeseek.core.jobs import SnapshotJobParams
from shapeseek.core.processes import SPAWN_CONTEXT, start_daemon_process
from shapeseek.core.settings import Settings
from shapeseek.extraction.scheduling import BULK_NICENESS
from shapeseek.extraction.worker_pool import WorkerPool
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.snapshot_builder import build_snapshot
from shapeseek.services.indexing.snapshot_publishing import (
    delete_unreferenced_snapshots,
    publish_snapshot,
)
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.jobs import JobRecord


def run_snapshot_job(
    service: ServiceContext, job: JobRecord[SnapshotJobParams], progress: JobProgress
) -> None:
    with service.database.begin_read_committed() as connection:
        collection = collections.get_collection_by_key(connection, job.collection_key)
    if job.params.get("sweep"):
        _delete_previous_snapshot(service, collection)
    else:
        _build_in_subprocess(service, collection, job.params["indexes"], progress)


def _build_in_subprocess(
    service: ServiceContext,
    collection: Collection,
    index_names: Sequence[str],
    progress: JobProgress,
) -> None:
    """Build in a subprocess, so that searches share neither its GIL nor its memory."""
    progress_counts = SPAWN_CONTEXT.RawArray(ctypes.c_longlong, 2)
    arguments = service.settings, collection, index_names, progress_counts
    process = start_daemon_process(_run_build_process, *arguments)
    try:
        while process.exitcode is None:
            progress(*progress_counts)
            process.join(0.1)
    finally:
        process.kill()
        process.join()
        if process.exitcode:
            publish_snapshot(service, collection, collection.snapshot)  # deletes partial files
    if process.exitcode:
        raise UnavailableError("snapshot", "The snapshot was not finished.", "It is tried again.")


def _delete_previous_snapshot(service: ServiceContext, collection: Collection) -> None:
    if collection.snapshot:
        delete_unreferenced_snapshots(
            service.files, collection, [collection.snapshot["name"]]
        )  # first, so that it is retried
        publish_snapshot(service, collection, {**collection.snapshot, "previous": None})


def _run_build_process(
    settings: Settings,
    collection: Collection,
    index_names: Sequence[str],
    progress_counts: ctypes.Array[ctypes.c_longlong],
) -> None:
    def progress(done: int, total: int) -> None:
        progress_counts[:] = [done, total]
        if (parent := multiprocessing.parent_process()) and not parent.is_alive():
            sys.exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.nice(BULK_NICENESS)
    try:
        with ServiceContext(settings, WorkerPool(0)) as service:
            build_snapshot(service, collection, index_names, progress)
    except (ShapeSeekError, OSError) as error:
        sys.exit(f"A snapshot was not finished: {error}")
