"""Transactions and locks, with the same interface on SQLite and on PostgreSQL."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import Connection

from shapeseek.core.errors import DatabaseCorruptError, DatabaseUnavailableError
from shapeseek.core.settings import DEFAULT_DATABASE_CONNECTIONS
from shapeseek.storage import tables
from shapeseek.storage.engine import (
    create_postgresql_engine,
    create_sqlite_engine,
    disable_server_timeouts,
)
from shapeseek.storage.leases import LeaseManager
from shapeseek.storage.migration import (
    SCHEMA_VERSION,
    URL_SECRET_ROW,
    get_schema_version,
    upgrade_schema,
)
from shapeseek.storage.writer_lock import acquire_file_lock

DATABASE_FILE = "shapeseek.db"
WRITER_LOCK_FILE = "writer.lock"
_LOCK_TIMEOUT_SECONDS = 60  # while another process is writing
log = logging.getLogger(__name__)


class Database:
    def __init__(
        self,
        url: str | None,
        directory: Path,
        sqlite_connection: sqlite3.Connection | None = None,
        max_connections: int = DEFAULT_DATABASE_CONNECTIONS,
    ) -> None:
        """Open PostgreSQL at `url` or, if that is None, SQLite in `directory`, and migrate it.

        `sqlite_connection` replaces the file in `directory`, and allows one transaction at a time.
        `max_connections` applies to PostgreSQL, and is at least 2. A thread that has begun a
        transaction must not wait for another one, or for a lock: the pool may be exhausted.
        """
        self.is_embedded = url is None
        if url is None:
            path = directory / DATABASE_FILE
            self.engine = create_sqlite_engine(path, _LOCK_TIMEOUT_SECONDS, sqlite_connection)
            self._lease_engine = self.engine
        else:
            self.engine = create_postgresql_engine(
                url, max_connections - 1, prepare_statements=True
            )
            # A reserved connection, so that no lease expires because requests exhaust the pool.
            self._lease_engine = create_postgresql_engine(url, 1)
        self._lease_manager = LeaseManager(self.begin_lease_write)
        # Set after each write of this process, so that the scheduler need not poll to notice it.
        self.write_committed = threading.Event()
        self._thread_lock = threading.Lock()
        self._lock_path = directory / WRITER_LOCK_FILE
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def begin_snapshot_read(self) -> AbstractContextManager[Connection]:
        """Begin a read transaction in which every statement sees the same snapshot."""
        if self.is_embedded:
            return self._begin_transaction("BEGIN")
        return self._begin_transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    @contextmanager
    def begin_maintenance_read(self) -> Iterator[Connection]:
        """Begin a snapshot read that the server's timeouts do not end, as for a backup."""
        with self.begin_snapshot_read() as connection:
            disable_server_timeouts(connection)
            yield connection

    def begin_read_committed(self) -> AbstractContextManager[Connection]:
        """Begin a cheaper read, for statements that need not be consistent with each other."""
        return self._begin_transaction(None)

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Begin a write transaction, which is durable once the block ends."""
        with (
            self._acquire_write_lock(),
            self._begin_transaction("BEGIN IMMEDIATE" if self.is_embedded else None) as connection,
        ):
            yield connection
            self._lease_manager.require_thread_leases(connection)
        self.write_committed.set()

    @contextmanager
    def begin_lease_write(self) -> Iterator[Connection]:
        """Begin a short write that claims, renews or releases a lease."""
        with (
            translate_database_errors(self._lease_engine),
            self.begin_write() if self.is_embedded else self._lease_engine.begin() as connection,
        ):
            yield connection

    def try_lease(self, name: str) -> AbstractContextManager[bool]:
        """Yield whether the lease `name` was acquired, which excludes other processes.

        If it is lost during the block, this thread's writes fail and are rolled back.
        """
        return nullcontext(True) if self.is_embedded else self._lease_manager.try_acquire(name)

    def truncate_wal(self) -> bool:
        """Empty SQLite's WAL, which still holds deleted rows. Returns False if a reader blocks."""
        if not self.is_embedded:
            return True
        with self._acquire_write_lock(), self.begin_read_committed() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 250")
            is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _LOCK_TIMEOUT_SECONDS}")
            return not is_busy

    def check_integrity(self) -> list[str]:
        """Return the errors that SQLite finds in its file. PostgreSQL has its own tools."""
        if not self.is_embedded:
            return []
        with self.begin_read_committed() as connection:
            lines = connection.exec_driver_sql("PRAGMA integrity_check(10)").scalars().all()
        return [line for line in lines if line != "ok"]

    def get_url_secret(self) -> str:
        """Return the random secret that every process of this database signs URLs with."""
        query = sql.select(tables.secrets.c.value).filter_by(name=URL_SECRET_ROW)
        with self.begin_read_committed() as connection:
            return str(connection.scalar(query))

    def close(self) -> None:
        self.engine.dispose()
        self._lease_engine.dispose()

    def _migrate(self) -> None:
        with self.begin_read_committed() as connection:
            if get_schema_version(connection) == SCHEMA_VERSION:
                return
        with self.begin_write() as connection:
            upgrade_schema(connection)

    @contextmanager
    def _begin_transaction(self, first_statement: str | None) -> Iterator[Connection]:
        with translate_database_errors(self.engine), self.engine.begin() as connection:
            if first_statement:
                connection.exec_driver_sql(first_statement)
            yield connection

    @contextmanager
    def _acquire_write_lock(self) -> Iterator[None]:
        """Allow one SQLite writer or checkpoint at a time, across threads and processes.

        SQLite's own lock waits in long sleeps, and before 3.51.3 it lets a checkpoint race with a
        write, which can corrupt the file.
        """
        with ExitStack() as locks:
            if self.is_embedded:
                try:
                    locks.enter_context(self._thread_lock)
                    locks.enter_context(acquire_file_lock(self._lock_path, _LOCK_TIMEOUT_SECONDS))
                except OSError as error:
                    message = f"The database cannot be locked: {error.strerror}."
                    raise DatabaseUnavailableError(message, "Try again shortly.") from None
            yield


@contextmanager
def translate_database_errors(engine: sql.Engine) -> Iterator[None]:
    """Raise `DatabaseUnavailableError` for the failures of `engine` that a retry can overcome."""
    is_embedded = engine.dialect.name == "sqlite"
    try:
        yield
    except (sql.exc.DBAPIError, sql.exc.TimeoutError) as error:
        if type(error) is sql.exc.DatabaseError and is_embedded:
            message = f"The database is damaged: {error.orig}."
            raise DatabaseCorruptError(message, "Restore a backup.") from error
        # The timeouts that end a session are of the class `InternalError`.
        is_disconnected = isinstance(error, sql.exc.DBAPIError) and error.connection_invalidated
        is_transient = isinstance(error, sql.exc.OperationalError | sql.exc.TimeoutError)
        if not (is_disconnected or is_transient):
            raise
        driver_message = str(getattr(error, "orig", error)).partition("\n")[0]
        message = f"The database failed: {driver_message}."
        if not is_embedded:
            # PostgreSQL's messages name the host and the user, which HTTP callers must not see.
            log.warning("%s", message)
            message = "The database is unavailable; the log has the reason."
        raise DatabaseUnavailableError(message, "Try again shortly.") from error


def get_database_time(connection: Connection) -> float:
    """Return the Unix time by the database's clock, so that the hosts' clocks need not agree."""
    if connection.dialect.name == "sqlite":
        return time.time()
    query = sql.select(sql.extract("epoch", sql.func.clock_timestamp()))
    return float(connection.execute(query).scalar_one())
