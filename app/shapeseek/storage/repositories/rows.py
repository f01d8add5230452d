"""Inserts, updates, deletes and batched selects by primary key, on any table."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched
from typing import Any

from sqlalchemy import BindParameter, Connection, Executable, Row, Table, Update, bindparam

from shapeseek.storage.tables import images, regions

_SQL_BATCH_SIZE = 5000  # short enough for an IN list on SQLite and on PostgreSQL


KEYS_PARAMETER: BindParameter[Sequence[int | str]] = bindparam("keys", expanding=True)
_INSERTS = {
    table: table.insert().returning(table.c.key, sort_by_parameter_order=True)
    for table in (images, regions)
}


def select_by_keys(
    connection: Connection, query: Executable, keys: Sequence[int | str], **parameters: object
) -> Iterator[Row[*tuple[Any, ...]]]:
    """Execute `query` once for each batch of `keys`, which is bound to `KEYS_PARAMETER`."""
    for batch in batched(keys, _SQL_BATCH_SIZE):
        yield from connection.execute(query, {"keys": batch, **parameters}).all()


def insert_row(connection: Connection, table: Table, row: dict[str, Any]) -> int:
    key: Any = connection.execute(table.insert(), row).inserted_primary_key
    return int(key[0])


@cache
def _build_update(table: Table) -> Update:
    return table.update().where(table.c.key == bindparam("row_key"))


def update_row(connection: Connection, table: Table, key: int, values: dict[str, Any]) -> None:
    connection.execute(_build_update(table), {"row_key": key, **values})


def update_rows(
    connection: Connection, table: Table, keys: Sequence[int], values: dict[str, Any]
) -> None:
    for batch in batched(keys, _SQL_BATCH_SIZE):
        connection.execute(table.update().where(table.c.key.in_(batch)).values(values))


def delete_rows(connection: Connection, table: Table, keys: Sequence[int]) -> None:
    for batch in batched(keys, _SQL_BATCH_SIZE):
        connection.execute(table.delete().where(table.c.key.in_(batch)))


def insert_rows(
    connection: Connection, table: Table, rows: Sequence[dict[str, Any]]
) -> Sequence[int]:
    """Insert into `images` or `regions`, and return the new keys in the order of `rows`."""
    return connection.scalars(_INSERTS[table], rows).all() if rows else []
