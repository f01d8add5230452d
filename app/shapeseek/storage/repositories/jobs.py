"""The job queue. A runner holds a lease on its job, so another takes over if it is killed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, exists, func, select

from shapeseek.core.jobs import OPEN_JOB_STATES, JobKind, JobParams, JobState
from shapeseek.storage.database import get_database_time
from shapeseek.storage.leases import LEASE_SECONDS
from shapeseek.storage.repositories.rows import insert_row
from shapeseek.storage.tables import collections, jobs

# How long a finished job is kept. Its result and report name images and files.
_RETENTION_SECONDS = 30 * 86_400
_FAILURE_COOLDOWN_SECONDS = 3600


class JobRecord[Params = Mapping[str, Any]](NamedTuple):
    """A row of `jobs`. A handler declares its parameters, as in `JobRecord[MapJobParams]`."""

    key: int
    collection_key: int
    kind: JobKind
    params: Params
    state: JobState
    due: float
    runner: str | None
    done: int
    total: int
    result: Any
    error: str | None
    created: float
    attempt_count: int
    collection: str  # the collection's name


_IS_OPEN = jobs.c.state.in_(OPEN_JOB_STATES)
_JOBS = select(jobs, collections.c.name).join(collections)


def _select_jobs(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[JobRecord]:
    return [JobRecord._make(row) for row in connection.execute(query)]


def enqueue_job(
    connection: Connection, kind: JobKind, collection_key: int, params: JobParams
) -> int:
    """Insert a job that is due immediately, and return its key."""
    now = get_database_time(connection)
    row = {
        "kind": kind,
        "collection_key": collection_key,
        "params": params,
        "state": "queued",
        "created": now,
        "due": now,
        "done": 0,
        "total": 0,
    }
    return insert_row(connection, jobs, row)


def list_due_jobs(connection: Connection) -> dict[int, JobKind]:
    """Return each due job's kind by key. Snapshots are first: searches slow down without them."""
    is_due = jobs.c.due <= get_database_time(connection)
    query = select(jobs.c.key, jobs.c.kind).where(_IS_OPEN, is_due)
    rows = connection.execute(query.order_by(jobs.c.kind != "snapshot", jobs.c.key))
    return {row.key: row.kind for row in rows}


def claim_job(connection: Connection, key: int, runner_id: str) -> JobRecord | None:
    """Lease the job to `runner_id`. Returns None if it is finished or leased to another runner."""
    now = get_database_time(connection)
    statement = (
        jobs.update()
        .where(jobs.c.key == key, _IS_OPEN, jobs.c.due <= now)
        .values(
            state="running",
            runner=runner_id,
            due=now + LEASE_SECONDS,
            attempt_count=jobs.c.attempt_count + 1,
        )
    )
    return find_job(connection, key) if connection.execute(statement).rowcount else None


def extend_lease(
    connection: Connection,
    key: int,
    runner_id: str,
    delay_seconds: float = LEASE_SECONDS,
    **values: object,
) -> bool:
    """Set `due` to `delay_seconds` from now, then the columns in `values`.

    Returns False if the job was cancelled or another runner has claimed it.
    """
    statement = jobs.update().filter_by(key=key, runner=runner_id, state="running")
    values = {"due": get_database_time(connection) + delay_seconds, **values}
    return connection.execute(statement.values(values)).rowcount > 0


def cancel_job(connection: Connection, key: int) -> None:
    statement = jobs.update().where(jobs.c.key == key, _IS_OPEN)
    connection.execute(statement.values(state="cancelled", due=get_database_time(connection)))


def find_job(connection: Connection, key: int) -> JobRecord | None:
    return next(iter(_select_jobs(connection, _JOBS.where(jobs.c.key == key))), None)


def list_recent_jobs(connection: Connection, collection_key: int, limit: int) -> list[JobRecord]:
    query = _JOBS.where(jobs.c.collection_key == collection_key)
    return _select_jobs(connection, query.order_by(jobs.c.key.desc()).limit(limit))


def list_open_jobs(connection: Connection, collection_key: int) -> list[JobRecord]:
    return _select_jobs(connection, _JOBS.where(jobs.c.collection_key == collection_key, _IS_OPEN))


def _find_last_job_if_failed(
    connection: Connection, collection_key: int, kind: JobKind
) -> JobRecord | None:
    query = _JOBS.where(jobs.c.collection_key == collection_key, jobs.c.kind == kind)
    newest_jobs = _select_jobs(connection, query.order_by(jobs.c.key.desc()).limit(1))
    return next((job for job in newest_jobs if job.state == "failed"), None)


def get_last_error(connection: Connection, collection_key: int, kind: JobKind) -> str | None:
    """Return the error of the newest job of `kind`, if that job has failed."""
    job = _find_last_job_if_failed(connection, collection_key, kind)
    return job.error if job else None


def has_recent_failure(connection: Connection, collection_key: int, kind: JobKind) -> bool:
    """Whether the newest job of `kind` failed too recently for an automatic retry."""
    job = _find_last_job_if_failed(connection, collection_key, kind)
    return job is not None and get_database_time(connection) < job.due + _FAILURE_COOLDOWN_SECONDS


def count_open_jobs(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(_IS_OPEN)) or 0


def _build_expiry_filter(connection: Connection) -> ColumnElement[bool]:
    # The states are listed, not negated, so that the index on (state, due) applies.
    is_finished = jobs.c.state.in_(("done", "failed", "cancelled"))
    return is_finished & (jobs.c.due < get_database_time(connection) - _RETENTION_SECONDS)


def has_expired_jobs(connection: Connection) -> bool:
    return bool(connection.scalar(select(exists().where(_build_expiry_filter(connection)))))


def delete_expired_jobs(connection: Connection) -> None:
    connection.execute(jobs.delete().where(_build_expiry_filter(connection)))
