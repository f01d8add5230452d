"""Read the audit log."""

from typing import Any

from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.repositories.admin import audit_log


def list_audit_events(
    storage: StorageContext, collection: str | None, after: int, limit: int
) -> list[dict[str, Any]]:
    """Return up to `limit` events whose number is greater than `after`, oldest first."""
    if collection:
        storage.principal.require_collection_access(collection)
    else:
        storage.principal.require_all_collections()
    with storage.database.begin_read_committed() as connection:
        return [
            {
                "number": event.key,
                "time": format_timestamp(event.time),
                **event.actor,
                "action": event.action,
                "collection": event.collection,
                "target": event.target,
            }
            for event in audit_log.list_events(connection, collection, after, limit)
        ]
