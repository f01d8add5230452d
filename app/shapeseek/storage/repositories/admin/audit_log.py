"""The audit log: who changed what, and when. It holds ids, but no labels or metadata."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, select

from shapeseek.core.principal import Principal
from shapeseek.storage.tables import audit

_INSERT_EVENTS = audit.insert()
_EXPIRY_BATCH_SIZE = 5000


class AuditEventRecord(NamedTuple):
    """A row of `audit`."""

    key: int
    time: float
    actor: dict[str, str]
    action: str
    collection: str | None
    target: str | None


class AuditEvent(NamedTuple):
    principal: Principal
    action: str
    target: str | None


def record_event(
    connection: Connection,
    principal: Principal,
    action: str,
    collection_name: str | None,
    targets: Sequence[object],
) -> None:
    """Insert one event for each of `targets` or, if there is none, one without a target."""
    events = [AuditEvent(principal, action, str(target)) for target in targets]
    record_events(connection, collection_name, events or [AuditEvent(principal, action, None)])


def record_events(
    connection: Connection, collection_name: str | None, events: Sequence[AuditEvent]
) -> None:
    """Call it in the change's transaction, so that both are atomic."""
    now = time.time()
    rows = [
        {
            "time": now,
            "actor": {
                "key": principal.key_id,
                "owner": principal.owner,
                "user": principal.user,
                "request": principal.request_id,
            },
            "action": action,
            "collection": collection_name,
            "target": target,
        }
        for principal, action, target in events
    ]
    if rows:
        connection.execute(_INSERT_EVENTS, rows)


def list_events(
    connection: Connection, collection_name: str | None, after: int, limit: int
) -> list[AuditEventRecord]:
    """Return up to `limit` events with keys above `after`, oldest first."""
    query = select(audit).where(audit.c.key > after).order_by(audit.c.key).limit(limit)
    if collection_name:
        query = query.filter_by(collection=collection_name)
    return [AuditEventRecord._make(row) for row in connection.execute(query)]


def _build_expiry_filter(retention_days: float) -> ColumnElement[bool]:
    """`time` has no index, so only the batch of events with the lowest keys is examined."""
    oldest_keys = select(audit.c.key).order_by(audit.c.key).limit(_EXPIRY_BATCH_SIZE)
    return audit.c.key.in_(oldest_keys) & (audit.c.time < time.time() - retention_days * 86_400)


def has_expired_events(connection: Connection, retention_days: float | None) -> bool:
    if not retention_days:
        return False
    return bool(connection.scalar(select(exists().where(_build_expiry_filter(retention_days)))))


def delete_expired_events(connection: Connection, retention_days: float | None) -> None:
    """Delete one batch of events older than `retention_days`. None keeps every event."""
    if retention_days:
        connection.execute(audit.delete().where(_build_expiry_filter(retention_days)))
