"""Copying all tables between databases, each of which is SQLite or PostgreSQL."""

import sqlalchemy as sql
from sqlalchemy import Connection, Table, func, select

from shapeseek.core.errors import ConflictError
from shapeseek.storage import tables
from shapeseek.storage.engine import disable_server_timeouts
from shapeseek.storage.files.binding import STORE_ID_ROW

_BATCH_SIZE = 500
_LARGE_ROW_TABLES = tables.models, tables.anomaly_weights, tables.frame_features
_SQLITE_SEQUENCE = sql.table("sqlite_sequence", sql.column("name"), sql.column("seq"))


def get_portable_rows_filter(table: Table) -> sql.ColumnElement[bool]:
    """Omits leases, and the store ID, which binds one database to its own file store."""
    if table is tables.leases:
        return sql.false()
    return table.c.name != STORE_ID_ROW if table is tables.secrets else sql.true()


def require_empty_database(connection: Connection) -> None:
    for table in (tables.collections, tables.searches, tables.api_keys):
        if connection.scalar(select(table.c.key).limit(1)):
            raise ConflictError(
                "not-empty",
                f"The target already holds {table.name.replace('_', ' ')}.",
                "Choose a new data directory or database: nothing is ever overwritten.",
            )


def copy_tables(source: Connection, target: Connection) -> None:
    """Copy every row into the empty `target`. Both must have the latest schema version."""
    disable_server_timeouts(target)
    require_empty_database(target)
    for table in reversed(tables.SCHEMA.sorted_tables):
        target.execute(table.delete().where(get_portable_rows_filter(table)))
    for table in tables.SCHEMA.sorted_tables:
        batch_size = 1 if table in _LARGE_ROW_TABLES else _BATCH_SIZE
        query = select(table).where(get_portable_rows_filter(table))
        rows = source.execute(query, execution_options={"yield_per": batch_size})
        for batch in rows.mappings().partitions():
            target.execute(table.insert(), list(map(dict, batch)))
        if "key" in table.c and (last_key := _get_last_key(source, table)):
            _set_last_key(target, table, last_key)


def _get_last_key(connection: Connection, table: Table) -> int | None:
    """Include deleted rows: the change log and frozen models still reference their keys."""
    if connection.dialect.name == "sqlite":
        query = select(_SQLITE_SEQUENCE.c.seq).filter_by(name=table.name)
    else:
        sequence = func.pg_get_serial_sequence(table.name, "key")
        query = select(func.pg_sequence_last_value(sequence))
    last_key: int | None = connection.scalar(query)
    return last_key


def _set_last_key(connection: Connection, table: Table, last_key: int) -> None:
    if connection.dialect.name == "sqlite":
        connection.execute(_SQLITE_SEQUENCE.delete().filter_by(name=table.name))
        connection.execute(_SQLITE_SEQUENCE.insert().values(name=table.name, seq=last_key))
    else:
        sequence = func.pg_get_serial_sequence(table.name, "key")
        connection.execute(select(func.setval(sequence, last_key)))
