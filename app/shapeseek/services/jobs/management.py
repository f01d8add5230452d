"""Starting, listing and cancelling jobs."""

from typing import Any, TypedDict

from shapeseek.core.errors import ConflictError, NotFoundError, UnavailableError
from shapeseek.core.jobs import JobKind, JobParams
from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.jobs.runner import delete_job_upload
from shapeseek.storage.repositories import collections, jobs
from shapeseek.storage.repositories.job_reports import list_report_entries
from shapeseek.storage.repositories.jobs import JobRecord


class JobResponse(TypedDict):
    id: int
    collection: str
    kind: str
    state: str
    done: int
    total: int
    created: str
    error: str | None
    result: Any


def _serialize_job(job: JobRecord) -> JobResponse:
    return {
        "id": job.key,
        "collection": job.collection,
        "kind": job.kind,
        "state": job.state,
        "done": job.done,
        "total": job.total,
        "created": format_timestamp(job.created),
        "error": job.error,
        "result": job.result,
    }


def start_job(
    service: ServiceContext, collection: collections.Collection, kind: JobKind, params: JobParams
) -> JobResponse:
    with service.database.begin_write() as connection:
        if (open_count := jobs.count_open_jobs(connection)) >= service.settings.max_jobs:
            message = (
                f"The server has {open_count} unfinished jobs, the limit of SHAPESEEK_MAX_JOBS."
            )
            hint = "Wait for some to finish, or cancel them."
            raise UnavailableError("busy", message, hint, retry_after_seconds=30)
        collections.lock_collection(connection, collection)
        key = jobs.enqueue_job(connection, kind, collection.key, params)
        service.record_audit_event(connection, f"start-{kind}", collection.name, f"job-{key}")
    job = get_job(service, key)
    service.job_queued.set()
    return job


def get_job(storage: StorageContext, key: int) -> JobResponse:
    with storage.database.begin_read_committed() as connection:
        job = jobs.find_job(connection, key)
    if job is None or not storage.principal.can_access(job.collection):
        hint = "GET /v1/collections/{name}/jobs lists them."
        raise NotFoundError("no-such-job", f"There is no job {key}.", hint)
    return _serialize_job(job)


def list_jobs(storage: StorageContext, name: str, limit: int) -> list[JobResponse]:
    with storage.database.begin_read_committed() as connection:
        collection = collections.get_collection(connection, name)
        recent_jobs = jobs.list_recent_jobs(connection, collection.key, limit)
    return [_serialize_job(job) for job in recent_jobs]


def cancel_job(storage: StorageContext, key: int) -> JobResponse:
    job = get_job(storage, key)
    if job["kind"] == "recompute":
        raise ConflictError(
            "job-needed",
            f"Job {key} recomputes the collection's descriptors, and cannot be cancelled.",
            "PATCH the collection back to its old descriptors instead.",
        )
    with storage.database.begin_write() as connection:
        jobs.cancel_job(connection, key)
        storage.record_audit_event(connection, "cancel-job", job["collection"], f"job-{key}")
    delete_job_upload(storage, key)
    return get_job(storage, key)


def get_job_report(
    storage: StorageContext, key: int, outcome: str | None, offset: int, limit: int
) -> tuple[list[dict[str, Any]], int]:
    get_job(storage, key)  # checks that it exists, and that the principal may read it
    with storage.database.begin_snapshot_read() as connection:
        entries, total = list_report_entries(connection, key, outcome, offset, limit)
    return [entry._asdict() for entry in entries], total
