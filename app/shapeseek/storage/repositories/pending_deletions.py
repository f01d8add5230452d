"""Files that a committed transaction has unreferenced, and that may still be in the file store."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from shapeseek.storage.database import get_database_time
from shapeseek.storage.repositories.rows import insert_row
from shapeseek.storage.tables import pending_deletions

# The committing process deletes the files itself. Others take over only after this delay.
_TAKEOVER_DELAY_SECONDS = 10


class PendingDeletion(NamedTuple):
    key: int
    file_names: Sequence[str]
    prefixes: Sequence[str]


def insert_pending_deletion(
    connection: Connection, file_names: Sequence[str], prefixes: Sequence[str] = ()
) -> PendingDeletion:
    due = get_database_time(connection) + _TAKEOVER_DELAY_SECONDS
    row = {"file_names": file_names, "prefixes": prefixes, "due": due}
    return PendingDeletion(insert_row(connection, pending_deletions, row), file_names, prefixes)


def list_due_deletions(connection: Connection) -> list[PendingDeletion]:
    is_due = pending_deletions.c.due <= get_database_time(connection)
    query = select(*pending_deletions.c["key", "file_names", "prefixes"]).where(is_due)
    return [PendingDeletion._make(row) for row in connection.execute(query)]
