"""Changing the shards of the distributed index, and describing it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TypedDict

from shapeseek.distributed import shards
from shapeseek.distributed.coordinator import Connection
from shapeseek.distributed.index import open_coordinator
from shapeseek.distributed.tables import registry
from shapeseek.distributed.tables.definitions import CATALOG_NAME
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.indexing.snapshot_policy import enqueue_snapshot_job
from shapeseek.storage.repositories.collections import Collection, list_collections


class ShardView(TypedDict):
    id: int
    address: str
    state: str  # up, down or removed


class TableView(TypedDict):
    collection: str
    index: str
    model: int
    state: str
    shards: list[int]
    rows: int
    lag: int


class IndexDescription(TypedDict):
    shards: list[ShardView]
    tables: list[TableView]


@contextmanager
def _begin_on_coordinator(storage: StorageContext) -> Iterator[Connection]:
    with (
        closing(open_coordinator(storage.settings, storage.database)) as coordinator,
        coordinator.begin() as connection,
    ):
        yield connection


def _list_collections(storage: StorageContext) -> dict[str, Collection]:
    with storage.database.begin_read_committed() as connection:
        return {item.storage_prefix: item for item in list_collections(connection)}


def add_shard(storage: StorageContext, url: str) -> tuple[str, int]:
    """Return the shard's address, and the number of collections that will be rebalanced."""
    with _begin_on_coordinator(storage) as connection:
        address = shards.add_shard(connection, url).address
    return address, _schedule_rebalancing(storage, "add-shard", address)


def remove_shard(storage: StorageContext, url: str) -> tuple[str, int]:
    with _begin_on_coordinator(storage) as connection:
        address = shards.remove_shard(connection, url).address
    return address, _schedule_rebalancing(storage, "remove-shard", address)


def discard_tables(storage: StorageContext) -> None:
    """Make the servers rebuild every table from the database."""
    with _begin_on_coordinator(storage) as connection:
        connection.execute("UPDATE shapeseek.tables SET state = 'lost'")


def _schedule_rebalancing(storage: StorageContext, action: str, address: str) -> int:
    with _begin_on_coordinator(storage) as connection:
        shard_ids = shards.list_target_shard_ids(connection)
        tables = registry.list_tables(connection)
    with storage.database.begin_write() as source:
        storage.record_audit_event(source, action, None, address)
    count = 0
    for prefix, collection in _list_collections(storage).items():
        own_tables = [table for table in tables if table.collection == prefix]
        if any(table.shard_ids != shard_ids for table in own_tables):
            names = sorted({table.name for table in own_tables} - {CATALOG_NAME})
            enqueue_snapshot_job(storage, collection, {"indexes": names})
            count += 1
    return count


def describe_index(storage: StorageContext) -> IndexDescription:
    by_prefix = _list_collections(storage)
    with _begin_on_coordinator(storage) as connection:
        tables = registry.list_tables(connection)
        shard_views: list[ShardView] = [
            {"id": shard.id, "address": shard.address, "state": shards.get_state(connection, shard)}
            for shard in shards.list_shards(connection)
        ]
    return {
        "shards": shard_views,
        "tables": [
            {
                "collection": collection.name,
                "index": table.name,
                "model": table.model_version,
                "state": table.state,
                "shards": table.shard_ids,
                "rows": table.row_count,
                "lag": max(collection.revision - table.revision, 0),
            }
            for table in tables
            if (collection := by_prefix.get(table.collection))
        ],
    }
