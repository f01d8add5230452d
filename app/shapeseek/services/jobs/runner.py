"""Running one job under a lease, with heartbeats and retries."""

import logging
import secrets
import threading
from collections.abc import Callable, Mapping
from typing import Any

from shapeseek.core.errors import (
    ConflictError,
    ShapeSeekError,
    UnavailableError,
    translate_disk_full_error,
)
from shapeseek.core.jobs import OPEN_JOB_STATES
from shapeseek.core.principal import Principal
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.leases import LEASE_SECONDS
from shapeseek.storage.repositories import jobs
from shapeseek.storage.repositories.jobs import JobRecord

# How often a runner writes its progress, extends its lease and checks for cancellation.
_HEARTBEAT_SECONDS = 0.5
# The retry delay starts at one lease and doubles, so these attempts span an outage of 20 minutes.
MAX_ATTEMPT_COUNT = 8
log = logging.getLogger(__name__)


class JobStoppedError(Exception):
    """The job was cancelled, or this process is stopping."""


class JobProgress:
    """The callback that a task reports progress to. It raises `JobStoppedError` after `stop`."""

    def __init__(self, on_progress: Callable[[int, int], None] | None = None) -> None:
        self.done = 0
        self.total = 0
        self.stop = threading.Event()
        self._on_progress = on_progress

    def __call__(self, done: int, total: int) -> None:
        self.done = done
        self.total = total
        if self._on_progress:
            self._on_progress(done, total)
        if self.stop.is_set():
            raise JobStoppedError


# A handler returns the job's JSON result. It must be idempotent, since a job can run twice.
type JobHandler = Callable[[ServiceContext, JobRecord[Any], JobProgress], object]


def run_job(
    service: ServiceContext, key: int, handlers: Mapping[str, JobHandler], progress: JobProgress
) -> None:
    """Claim job `key` and run its handler. Does nothing if another runner holds the lease."""
    runner_id = secrets.token_hex(8)
    with service.database.begin_write() as connection:
        job = jobs.claim_job(connection, key, runner_id)
    if job is None:
        return
    handler_finished = threading.Event()

    def update_job(**values: Any) -> None:
        try:
            with service.database.begin_lease_write() as connection:
                values |= {"done": progress.done, "total": progress.total}
                if not jobs.extend_lease(connection, key, runner_id, **values):
                    progress.stop.set()
        except UnavailableError as error:  # the lease expires, and the job is claimed again
            log.warning("%s", error)

    def send_heartbeats() -> None:
        while not handler_finished.wait(_HEARTBEAT_SECONDS):
            update_job()

    heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat_thread.start()
    # After an orderly stop the job is queued again, and the attempt does not count.
    final_state: dict[str, object] = {
        "state": "queued",
        "due": 0,
        "attempt_count": job.attempt_count - 1,
    }
    try:
        if job.attempt_count > MAX_ATTEMPT_COUNT:
            message = f"The job's process ended during it, after {MAX_ATTEMPT_COUNT} attempts."
            raise ConflictError("job-ended", message, "See the server's log and its memory limit.")
        result = handlers[job.kind](service.with_principal(Principal(f"job-{key}")), job, progress)
        final_state = {"state": "done", "result": result, "error": None}
    except JobStoppedError:
        pass
    except Exception as error:
        final_state = _get_failure_state(job, translate_disk_full_error(error) or error)
    finally:
        handler_finished.set()
        heartbeat_thread.join()
        update_job(**final_state)
        service.database.write_committed.set()  # a queued job may have waited for this one
        delete_job_upload(service, key)


def _get_failure_state(job: JobRecord, error: Exception) -> dict[str, object]:
    """Return the arguments of `extend_lease` after `error`. Only a transient error is retried."""
    if isinstance(error, UnavailableError):
        if job.attempt_count >= MAX_ATTEMPT_COUNT:
            return {"state": "failed", "error": f"Failed {job.attempt_count} times. {error.cause}"}
        delay_seconds = LEASE_SECONDS * 2 ** (job.attempt_count - 1)
        return {"state": "queued", "error": str(error), "delay_seconds": delay_seconds}
    if isinstance(error, ShapeSeekError):
        return {"state": "failed", "error": str(error)}
    log.error("Job %d failed", job.key, exc_info=error)
    return {"state": "failed", "error": "An internal error; see the server's log."}


def delete_job_upload(storage: StorageContext, key: int) -> None:
    """Delete the file that was uploaded for job `key`, if the job has finished."""
    with storage.database.begin_read_committed() as connection:
        job = jobs.find_job(connection, key)
    if job and job.state not in OPEN_JOB_STATES and "upload" in job.params:
        storage.files.delete(job.params["upload"])
