"""The background thread: it updates indexes, and starts jobs, embedding, training and cleanup."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from shapeseek.background.cleanup import run_cleanup
from shapeseek.background.embedding_scheduler import EmbeddingScheduler
from shapeseek.background.job_handlers import JOB_HANDLERS
from shapeseek.background.training_scheduler import (
    AnomalyTraining,
    RankingTraining,
    TrainingScheduler,
)
from shapeseek.core.errors import ShapeSeekError, UnavailableError
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.preload import preload_indexes
from shapeseek.services.indexing.recompute import schedule_outdated_collections
from shapeseek.services.indexing.snapshot_policy import (
    schedule_snapshot_if_due,
)
from shapeseek.services.jobs.runner import JobHandler, JobProgress, run_job
from shapeseek.services.training.staleness import is_model_stale
from shapeseek.storage.repositories import collections, jobs
from shapeseek.storage.repositories.collections import Collection

_TICK_SECONDS = 0.1
# The database is polled at every tick for this long after a change, and otherwise at the idle
# interval, which bounds the delay before a change by another process is noticed.
_ACTIVE_SECONDS = 2
_IDLE_POLL_SECONDS = 1
_CLEANUP_INTERVAL_SECONDS = 2
_RETRY_DELAY_SECONDS = 1
_MAX_CONCURRENT_JOBS = 4  # they share the workers, so more would only make each one slower
log = logging.getLogger(__name__)


class _RunningJob(NamedTuple):
    thread: threading.Thread
    progress: JobProgress


def _awaits_training(collection: Collection) -> bool:
    """Whether a first snapshot would be outdated by the time that it is built."""
    will_train = is_model_stale(collection) and not collection.model.get("training_error")
    return will_train and collection.snapshot is None


class BackgroundScheduler:
    def __init__(
        self, service: ServiceContext, handlers: Mapping[str, JobHandler] = JOB_HANDLERS
    ) -> None:
        self._service = service
        self._handlers = handlers
        self._running_jobs: dict[int, _RunningJob] = {}
        self._training_schedulers = [
            TrainingScheduler(service, RankingTraining()),
            TrainingScheduler(service, AnomalyTraining()),
        ]
        self._embedding_scheduler = EmbeddingScheduler(service)
        self._polled_collections: list[Collection] = []
        self._preloaded_collections: dict[int, Collection] = {}  # as of their last preload
        self._active_until = 0.0
        self._next_idle_poll_time = 0.0
        self._next_cleanup_time = 0.0
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)

    def __enter__(self) -> Self:
        """Returns once the indexes of every collection are loaded."""
        if distributed_index := self._service.distributed_index:
            distributed_index.check_coordinator()
        schedule_outdated_collections(self._service)
        self._update_indexes(self._list_collections())
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Running jobs are queued again."""
        self._stop_requested.set()
        self._thread.join()
        self._embedding_scheduler.close()
        for scheduler in self._training_schedulers:
            scheduler.close()
        for job in self._running_jobs.values():
            job.progress.stop.set()
        for job in self._running_jobs.values():
            job.thread.join()

    def _run_loop(self) -> None:
        while not self._stop_requested.is_set():
            if self._is_poll_due():
                with self._log_and_suppress_errors():
                    self._poll_database()
            if self._service.job_queued.wait(_TICK_SECONDS):
                self._service.job_queued.clear()
                self._mark_active()

    def _mark_active(self) -> None:
        self._active_until = time.monotonic() + _ACTIVE_SECONDS

    def _is_poll_due(self) -> bool:
        write_committed = self._service.database.write_committed
        if write_committed.is_set():
            write_committed.clear()
            self._mark_active()
        now = time.monotonic()
        return now < self._active_until or now >= self._next_idle_poll_time

    def _poll_database(self) -> None:
        now = time.monotonic()
        self._next_idle_poll_time = now + _IDLE_POLL_SECONDS
        is_cleanup_due = now >= self._next_cleanup_time
        if is_cleanup_due:
            self._next_cleanup_time = now + _CLEANUP_INTERVAL_SECONDS
            self._preloaded_collections.clear()  # a snapshot can be corrupted with no SQL change
        all_collections = self._list_collections()
        if self._service.settings.jobs:  # first, so that it runs while the indexes are updated
            self._embedding_scheduler.schedule_embedding(all_collections)
        self._update_indexes(all_collections)
        if all_collections != self._polled_collections:
            self._polled_collections = all_collections
            self._mark_active()
        if self._service.settings.jobs:
            self._start_due_jobs()
            for scheduler in self._training_schedulers:
                scheduler.schedule_training(all_collections)
            if is_cleanup_due:
                run_cleanup(self._service, all_collections)
                if distributed_index := self._service.distributed_index:
                    distributed_index.drop_obsolete_tables()

    @contextmanager
    def _log_and_suppress_errors(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            log.warning("Background work must wait. %s", error.cause)
            self._stop_requested.wait(_RETRY_DELAY_SECONDS)
        except Exception:
            log.exception("Background work failed, and will be tried again")
            self._stop_requested.wait(_RETRY_DELAY_SECONDS)

    def _list_collections(self) -> list[Collection]:
        with self._service.database.begin_read_committed() as connection:
            return collections.list_collections(connection)

    def _update_indexes(self, all_collections: list[Collection]) -> None:
        keys = {collection.key for collection in all_collections}
        self._service.index_cache.evict_except(keys)
        self._service.model_cache.evict_except(keys)
        for collection in all_collections:
            # The collection may have just been deleted, or be waiting for a recompute.
            with self._log_and_suppress_errors(), suppress(ShapeSeekError):
                if self._preloaded_collections.get(collection.key) != collection:
                    preload_indexes(self._service, collection)
                    self._preloaded_collections[collection.key] = collection
            # Also after a failed preload, since a snapshot replaces the tables of a dead shard.
            with self._log_and_suppress_errors(), suppress(ShapeSeekError):
                if not _awaits_training(collection):
                    schedule_snapshot_if_due(self._service, collection)

    def _start_due_jobs(self) -> None:
        self._running_jobs = {
            key: job for key, job in self._running_jobs.items() if job.thread.is_alive()
        }
        with self._service.database.begin_read_committed() as connection:
            due_jobs = jobs.list_due_jobs(connection)
        for key, kind in due_jobs.items():
            if key in self._running_jobs:
                continue
            # A snapshot has an extra slot, so that long imports cannot block it.
            max_count = _MAX_CONCURRENT_JOBS + 1 if kind == "snapshot" else _MAX_CONCURRENT_JOBS
            if len(self._running_jobs) >= max_count:
                break
            progress = JobProgress()
            thread = threading.Thread(target=self._run_job, args=(key, progress), daemon=True)
            self._running_jobs[key] = _RunningJob(thread, progress)
            thread.start()

    def _run_job(self, key: int, progress: JobProgress) -> None:
        with self._log_and_suppress_errors():
            run_job(self._service, key, self._handlers, progress)
