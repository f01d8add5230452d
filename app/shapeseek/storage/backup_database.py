"""Opening the database of a backup without modifying it or leaving a copy on disk."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from shapeseek.core.errors import DatabaseUnavailableError
from shapeseek.storage.database import Database
from shapeseek.storage.migration import SCHEMA_VERSION


@contextmanager
def open_backup_database(path: Path, lock_directory: Path) -> Iterator[Database]:
    """Open the database at `path`, migrated to the latest schema version."""
    with ExitStack() as stack:
        try:
            uri = f"{path.resolve().as_uri()}?immutable=1"
            connection = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
            [version] = connection.execute("SELECT version_num FROM alembic_version").fetchone()
            if version != SCHEMA_VERSION:
                # Migrations need a writable copy. SQLite unlinks a nameless one as it creates it.
                copy = stack.enter_context(closing(sqlite3.connect("")))
                connection.backup(copy)
                connection = copy
        except sqlite3.Error as error:
            message = f"Cannot open the backup's database {path}: {error}."
            hint = "If the disk is full, set SQLITE_TMPDIR to a directory with space for a copy."
            raise DatabaseUnavailableError(message, hint) from error
        yield stack.enter_context(closing(Database(None, lock_directory, connection)))
