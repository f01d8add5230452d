"""The report of an import job: one entry for each file."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from shapeseek.storage.tables import reports

_BATCH_SIZE = 1000  # below every database's limit on bound parameters


class ReportEntryRecord(NamedTuple):
    file: str
    outcome: str
    detail: str | None


def upsert_report_entries(
    connection: Connection, job_key: int, entries: Sequence[dict[str, Any]]
) -> None:
    """Insert `entries`. A retried job overwrites those with the same `number`, and keeps others."""
    for batch in batched(entries, _BATCH_SIZE):
        numbers = [entry["number"] for entry in batch]
        connection.execute(
            reports.delete().filter_by(job_key=job_key).where(reports.c.number.in_(numbers))
        )
        connection.execute(reports.insert(), [entry | {"job_key": job_key} for entry in batch])


def list_report_entries(
    connection: Connection, job_key: int, outcome: str | None, offset: int, limit: int
) -> tuple[list[ReportEntryRecord], int]:
    """Return a page of the entries with `outcome`, or of all entries, and their total count."""
    conditions = [reports.c.job_key == job_key]
    if outcome:
        conditions.append(reports.c.outcome == outcome)
    total_count = connection.scalar(select(func.count()).where(*conditions)) or 0
    query = select(*reports.c[ReportEntryRecord._fields]).where(*conditions)
    rows = connection.execute(query.order_by(reports.c.number).offset(offset).limit(limit))
    return [ReportEntryRecord._make(row) for row in rows], total_count
