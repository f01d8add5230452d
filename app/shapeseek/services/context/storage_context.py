"""The database and file store. It imports no array code, so key and backup commands start fast."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, Self

from filelock import FileLock, Timeout
from sqlalchemy import Connection

from shapeseek.core.errors import ConflictError, InvalidInputError
from shapeseek.core.principal import LOCAL_PRINCIPAL
from shapeseek.core.settings import Settings
from shapeseek.storage.database import Database
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.files.binding import open_bound_store
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.admin import audit_log


class StorageContext:
    """Any number of processes can open the same database and file store."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.principal = LOCAL_PRINCIPAL
        try:
            settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            message = f"The data directory {settings.data} cannot be created: {error.strerror}."
            raise InvalidInputError("data-folder", message, "Choose another with --data.") from None
        url = settings.database_url and settings.database_url.get_secret_value()
        self.database = Database(
            url or None, settings.data, max_connections=settings.database_connections
        )

    @cached_property
    def files(self) -> FileStore:
        """Opened on first use, so that commands that need no files work from any directory."""
        return open_bound_store(self.settings, self.database)

    def get_collection(self, name: str) -> collections.Collection:
        self.principal.require_collection_access(name)
        with self.database.begin_read_committed() as connection:
            return collections.get_collection(connection, name)

    def list_collection_sizes(self) -> list[dict[str, Any]]:
        """Return each collection's name, profile and counts."""
        with self.database.begin_snapshot_read() as connection:
            return [
                {
                    "name": collection.name,
                    "profile": collection.profile,
                    **collections.count_contents(connection, collection),
                }
                for collection in collections.list_collections(connection)
            ]

    def record_audit_event(
        self, connection: Connection, action: str, collection_name: str | None, *targets: object
    ) -> None:
        audit_log.record_event(connection, self.principal, action, collection_name, targets)

    @contextmanager
    def acquire_server_lock(self) -> Iterator[None]:
        """Exclude other servers from a SQLite data directory, until the block or process ends."""
        lock = FileLock(self.settings.data / "server.lock", blocking=False, thread_local=False)
        try:
            acquired_lock = lock.acquire() if self.database.is_embedded else nullcontext()
        except Timeout:
            raise ConflictError(
                "folder-in-use",
                f"Another server is using the data directory {self.settings.data}.",
                "Stop it, or choose another with --data. Several servers need PostgreSQL.",
            ) from None
        with acquired_lock:
            yield

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
