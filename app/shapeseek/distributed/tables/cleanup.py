"""Dropping the index tables that no search will use again."""

from collections.abc import Sequence
from contextlib import suppress

import psycopg

from shapeseek.core.errors import IndexUnavailableError
from shapeseek.distributed import shards
from shapeseek.distributed.coordinator import Connection, Coordinator
from shapeseek.distributed.tables import registry, schema
from shapeseek.distributed.tables.registry import IndexTable
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.storage.database import Database
from shapeseek.storage.repositories.collections import Collection, list_collections

_GRACE_SECONDS = 30  # for the searches that began before a table was replaced
_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '1s'"  # a table in use is dropped at a later attempt


def is_obsolete(table: IndexTable, collection: Collection, tables: Sequence[IndexTable]) -> bool:
    """`tables` are all of the collection's, the newest last."""
    served_version = collection.served_model_version
    if not get_descriptor_config(collection).signatures.issuperset(table.signatures):
        return True
    return (
        table.state == "lost"
        or 0 < table.model_version < served_version
        or any(
            _replaces(newer, table, served_version) for newer in tables[tables.index(table) + 1 :]
        )
    )


def _replaces(newer: IndexTable, table: IndexTable, served_version: int) -> bool:
    if newer.name != table.name or newer.state != "ready":
        return False
    if newer.key == table.key:  # a search builds an exact table while a job builds one with HNSW
        return table.state == "ready" or newer.shard_ids != table.shard_ids
    return table.model_version <= newer.model_version <= served_version


def drop_obsolete_tables(coordinator: Coordinator, database: Database) -> None:
    with coordinator.begin() as connection:
        all_tables = registry.list_tables(connection)
    # Read second, so that a new collection's tables are not taken for a deleted one's.
    with database.begin_read_committed() as source:
        by_prefix = {item.storage_prefix: item for item in list_collections(source)}
    tables_by_prefix: dict[str, list[IndexTable]] = {}
    for table in all_tables:
        tables_by_prefix.setdefault(table.collection, []).append(table)
    obsolete_ids = [
        table.id
        for prefix, tables in tables_by_prefix.items()
        for table in tables
        if prefix in by_prefix and is_obsolete(table, by_prefix[prefix], tables)
    ]
    with coordinator.begin() as connection:
        expired_ids = _find_expired_tables(connection, obsolete_ids)
        removed_ids = {shard.id for shard in shards.list_shards(connection) if shard.is_removed}
        if removed_ids:
            shards.drop_unused_servers(connection)
    for table in all_tables:
        if table.collection not in by_prefix or table.id in expired_ids:
            with suppress(IndexUnavailableError), coordinator.begin() as connection:
                _drop_table(connection, table, removed_ids)
                if table.collection not in by_prefix:
                    statement = "DELETE FROM shapeseek.field_sets WHERE collection = %s"
                    connection.execute(statement, [table.collection])


def _find_expired_tables(connection: Connection, obsolete_ids: list[int]) -> set[int]:
    connection.execute(
        "UPDATE shapeseek.tables SET obsolete_since = CASE WHEN id = ANY (%(ids)s) THEN now() END "
        "WHERE id IN (SELECT id FROM shapeseek.tables "
        "WHERE (obsolete_since IS NULL) = (id = ANY (%(ids)s)) FOR UPDATE SKIP LOCKED)",
        {"ids": obsolete_ids},
    )
    rows = connection.execute(
        "SELECT id FROM shapeseek.tables WHERE id = ANY (%s) "
        "AND obsolete_since <= now() - make_interval(secs => %s)",
        [obsolete_ids, _GRACE_SECONDS],
    )
    return {table_id for (table_id,) in rows}


def _drop_table(connection: Connection, table: IndexTable, removed_ids: set[int]) -> None:
    connection.execute(_LOCK_TIMEOUT)
    if not connection.execute("DELETE FROM shapeseek.tables WHERE id = %s", [table.id]).rowcount:
        return
    schema.drop_parents(connection, table)
    for shard_id in table.shard_ids:
        tolerated_errors = (psycopg.Error,) if shard_id in removed_ids else ()  # it may be dead
        with suppress(*tolerated_errors), connection.transaction():
            shards.execute_on_shard(
                connection, shard_id, f"{_LOCK_TIMEOUT}; {schema.format_drop(table, shard_id)}"
            )
