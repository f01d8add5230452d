"""Keeping the file store consistent with transactions that reference or unreference files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

from sqlalchemy import Connection

from shapeseek.core.errors import DatabaseUnavailableError, ShapeSeekError, UnavailableError
from shapeseek.core.metrics import time_stage
from shapeseek.storage import tables
from shapeseek.storage.database import Database
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.repositories.pending_deletions import (
    PendingDeletion,
    insert_pending_deletion,
    list_due_deletions,
)
from shapeseek.storage.repositories.rows import delete_rows


@dataclass
class FilesToDelete:
    """What a transaction unreferences: single files, and everything under each prefix."""

    names: list[str] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=list)


@contextmanager
def stage_files(files: FileStore, new_files: Mapping[str, bytes | IO[bytes]]) -> Iterator[None]:
    """Store `new_files` for the transaction in the block, and delete them if it is refused.

    After a database failure or an unexpected exception the commit may have succeeded, so the files
    stay. `shapeseek check` reports them if nothing references them.
    """
    with time_stage("store-file"):
        files.put(new_files)
    try:
        yield
    except DatabaseUnavailableError:
        raise
    except ShapeSeekError:
        with suppress(UnavailableError):  # the caller needs the original error
            files.delete(*new_files)
        raise


@contextmanager
def begin_write_with_cleanup(
    database: Database, files: FileStore
) -> Iterator[tuple[Connection, FilesToDelete]]:
    """Begin a write transaction, and delete the files that the block lists after the commit.

    The list is committed with the transaction, so the deletion survives a crash of this process.
    """
    files_to_delete = FilesToDelete()
    with database.begin_write() as connection:
        yield connection, files_to_delete
        if not files_to_delete.names and not files_to_delete.prefixes:
            return
        deletion = insert_pending_deletion(
            connection, files_to_delete.names, files_to_delete.prefixes
        )
    with suppress(UnavailableError):  # the write is committed, and `delete_pending_files` retries
        _execute_deletions(database, files, [deletion])


def delete_pending_files(database: Database, files: FileStore) -> None:
    """Finish the deletions of a process that died, or that could not truncate SQLite's WAL."""
    with database.begin_read_committed() as connection:
        deletions = list_due_deletions(connection)
    if deletions:
        _execute_deletions(database, files, deletions)


def _execute_deletions(
    database: Database, files: FileStore, deletions: Sequence[PendingDeletion]
) -> None:
    """The rows of `deletions` stay, for a retry, until the files and the WAL's copies are gone."""
    files.delete(*(name for deletion in deletions for name in deletion.file_names))
    for deletion in deletions:
        for prefix in deletion.prefixes:
            files.delete_prefix(prefix)
    if database.truncate_wal():
        with database.begin_write() as connection:
            keys = [deletion.key for deletion in deletions]
            delete_rows(connection, tables.pending_deletions, keys)
