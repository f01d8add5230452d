"""Creating the SQLAlchemy engine, and the connection settings of SQLite and PostgreSQL."""

import selectors
import sqlite3
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import orjson
import sqlalchemy as sql
from sqlalchemy.pool import ConnectionPoolEntry

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import encode_json

if TYPE_CHECKING:
    import psycopg

_MIN_SQLITE_VERSION = (3, 35)  # for RETURNING
_MAX_WAL_BYTES = 2**23  # without a limit, the WAL stays at its largest size
_PREPARE_THRESHOLD = 5  # executions of a statement, as in psycopg's default
_POOL_TIMEOUT_SECONDS = 30  # the wait for a free connection, after which a request gets a 503
# A connection that was idle for longer is pinged before use. A host cannot fail over or reboot in
# less time, and a busy process pays for no ping.
_PING_AFTER_IDLE_SECONDS = 1.0
# An unreachable host is detected in half a minute. By default its locks would last two hours.
_CLIENT_TIMEOUTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# A pooler reports a process id of its own. Behind one, nothing is set: the values would apply to
# the pooler's socket, and stay in a session that other clients share.
_SET_SERVER_KEEPALIVES = """
    SELECT set_config('tcp_keepalives_idle', %(keepalives_idle)s, false),
           set_config('tcp_keepalives_interval', %(keepalives_interval)s, false),
           set_config('tcp_keepalives_count', %(keepalives_count)s, false),
           set_config('tcp_user_timeout', %(tcp_user_timeout)s, false)
    WHERE pg_backend_pid() = %(backend_pid)s
"""
# Only the settings that exist are selected: `transaction_timeout` is new in PostgreSQL 17.
_DISABLE_SERVER_TIMEOUTS = """
    SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN (
        'statement_timeout', 'lock_timeout', 'transaction_timeout',
        'idle_in_transaction_session_timeout'
    )
"""


def create_sqlite_engine(
    path: Path, lock_timeout_seconds: float, connection: sqlite3.Connection | None
) -> sql.Engine:
    """Open the file at `path`, or use `connection` instead if it is given."""
    if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
        message = f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 is needed."
        raise InvalidInputError("old-sqlite", message, "Use another Python, or PostgreSQL.")
    options: dict[str, object] = {"connect_args": {"timeout": lock_timeout_seconds}}
    if connection:
        options["creator"] = lambda: connection
    url = sql.URL.create("sqlite", database=str(path))
    engine = _create_engine(url, pool_size=16, max_overflow=32, **options)
    sql.event.listen(engine, "connect", _configure_sqlite)
    return engine


def create_postgresql_engine(
    url: str,
    max_connections: int,
    setting_name: str = "SHAPESEEK_DATABASE_URL",
    *,
    prepare_statements: bool = False,
) -> sql.Engine:
    """Return an engine that opens at most `max_connections`, and replaces those that broke.

    Behind a pooler it keeps no session state, and ignores `prepare_statements`, which saves the
    planning of repeated statements. Connecting raises `InvalidInputError` unless the encoding is
    UTF8. Errors name `url` by `setting_name`, because it can contain a password.
    """
    engine = _create_engine(
        _parse_postgresql_url(url, setting_name),
        pool_size=max_connections,
        max_overflow=0,
        pool_timeout=_POOL_TIMEOUT_SECONDS,
        pool_use_lifo=True,  # the most recently used connection needs no ping
        # A prepared statement is session state, which PgBouncer tracks only since version 1.21.
        connect_args={"prepare_threshold": None, "client_encoding": "UTF8"},
    )
    sql.event.listen(engine, "connect", partial(_check_encoding, setting_name), insert=True)
    sql.event.listen(engine, "connect", partial(_configure_session, prepare_statements))
    sql.event.listen(engine, "connect", _record_last_use)
    sql.event.listen(engine, "checkin", _record_last_use)
    sql.event.listen(engine, "checkout", partial(_ping_if_stale, engine.dialect))
    return engine


def disable_server_timeouts(connection: sql.Connection) -> None:
    """Exempt the current transaction, for maintenance whose duration grows with the database."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_DISABLE_SERVER_TIMEOUTS)


def _create_engine(url: sql.URL, **options: object) -> sql.Engine:
    return sql.create_engine(
        url,
        hide_parameters=True,  # errors are logged, and metadata is confidential
        json_serializer=lambda value: encode_json(value).decode(),
        json_deserializer=orjson.loads,
        **options,
    )


def _configure_sqlite(connection: sqlite3.Connection, _pool_entry: object) -> None:
    connection.isolation_level = None  # `Database` issues BEGIN itself
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute(f"PRAGMA journal_size_limit={_MAX_WAL_BYTES}")


def _parse_postgresql_url(url: str, setting_name: str) -> sql.URL:
    try:
        parsed = sql.make_url(url)
    except sql.exc.ArgumentError, ValueError:
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise InvalidInputError(
            "database-url",
            f"{setting_name} is not a PostgreSQL address.",
            "Write postgresql://user:password@host/database, or leave it unset.",
        )
    return parsed.set(drivername="postgresql+psycopg", query={**_CLIENT_TIMEOUTS, **parsed.query})


def _check_encoding(setting_name: str, connection: psycopg.Connection, _pool_entry: object) -> None:
    encoding = connection.info.parameter_status("server_encoding")
    if encoding == "UTF8":
        return
    connection.close()
    raise InvalidInputError(
        "database-encoding",
        f"The database of {setting_name} has the encoding {encoding}, and UTF8 is required.",
        "Create one with `createdb --encoding=UTF8 --locale=C --template=template0 NAME`, "
        "and copy any existing data into it with `pg_dump` and `psql`.",
    )


def _configure_session(
    prepare_statements: bool, connection: psycopg.Connection, _pool_entry: object
) -> None:
    parameters = {**_CLIENT_TIMEOUTS, "backend_pid": connection.info.backend_pid}
    is_direct = connection.execute(_SET_SERVER_KEEPALIVES, parameters).fetchone() is not None
    connection.commit()
    if is_direct and prepare_statements:
        connection.prepare_threshold = _PREPARE_THRESHOLD


def _record_last_use(_connection: object, pool_entry: ConnectionPoolEntry) -> None:
    pool_entry.info["last_use"] = time.monotonic()


def _ping_if_stale(
    dialect: sql.Dialect,
    connection: sql.engine.interfaces.DBAPIConnection,
    pool_entry: ConnectionPoolEntry,
    _proxy: object,
) -> None:
    """Make the pool reconnect if `connection` is broken. `pool_pre_ping` pings at every use."""
    idle_seconds = time.monotonic() - pool_entry.info["last_use"]
    if idle_seconds < _PING_AFTER_IDLE_SECONDS and not _is_readable(connection.fileno()):
        return
    try:
        dialect.do_ping(connection)
    except dialect.loaded_dbapi.Error as error:
        raise sql.exc.InvalidatePoolError from error


def _is_readable(file_descriptor: int) -> bool:
    """The socket of an idle connection becomes readable when the server closes it."""
    with selectors.DefaultSelector() as selector:
        selector.register(file_descriptor, selectors.EVENT_READ)
        return bool(selector.select(timeout=0))
