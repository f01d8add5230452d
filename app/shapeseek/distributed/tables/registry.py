"""The coordinator's record of each index table.

A table passes through the states `new`, `loading`, `indexing`, `catching-up` and `ready`. One that
a shard has lost, or that the change log no longer reaches, is `lost` until it is dropped.
"""

import secrets
from collections.abc import Sequence
from typing import Literal, NamedTuple

from shapeseek.distributed.coordinator import Connection
from shapeseek.distributed.shards import LOCAL_SHARD_ID, get_revisions_table
from shapeseek.distributed.tables.definitions import TableDefinition, TableKind

type TableState = Literal["new", "loading", "indexing", "catching-up", "ready", "lost"]


class IndexTable(NamedTuple):
    id: int
    collection: str  # its storage prefix, which no other collection ever has
    key: str
    name: str
    model_version: int
    signatures: list[str]
    shard_ids: list[int]
    is_approximate: bool
    has_postings: bool
    state: TableState
    revision: int  # of the collection. The shards' own copies count, since a shard can fall back
    last_image_key: int  # that loading has reached
    row_count: int  # of keypoints if it has postings, else of regions
    has_extra_terms: bool
    word_bits: int

    def get_parent_name(self, part: str = "rows") -> str:
        return f"shapeseek.t{self.id:x}_{part}"

    def get_stored_name(self, shard_id: int, part: str = "rows") -> str:
        """The name on the shard, without its schema."""
        return f"t{self.id:x}_{part}_{shard_id}"

    def get_partition_name(self, shard_id: int, part: str = "rows") -> str:
        schema = "shapeseek_data" if shard_id == LOCAL_SHARD_ID else "shapeseek"
        return f"{schema}.{self.get_stored_name(shard_id, part)}"

    def select_from_each_shard(self, columns: str, clauses: str, part: str = "rows") -> str:
        """Return a query in which each shard applies `clauses`, concurrently with the others.

        On the parent table, the coordinator would aggregate and limit, and ask the shards in turn.
        """
        return " UNION ALL ".join(
            f"(SELECT {columns} FROM {self.get_partition_name(shard_id, part)} {clauses})"
            for shard_id in self.shard_ids
        )


_SELECT = f"SELECT {', '.join(IndexTable._fields)} FROM shapeseek.tables"


def list_tables(connection: Connection, collection: str | None = None) -> list[IndexTable]:
    """Return the tables of one collection or of all, the newest last."""
    if collection is None:
        rows = connection.execute(f"{_SELECT} ORDER BY created")
    else:
        rows = connection.execute(f"{_SELECT} WHERE collection = %s ORDER BY created", [collection])
    return list(map(IndexTable._make, rows))


def lock_tables(connection: Connection, table_ids: Sequence[int]) -> list[IndexTable]:
    """Exclude other writers of these tables until the transaction ends."""
    query = f"{_SELECT} WHERE id = ANY (%s) ORDER BY id FOR UPDATE"
    return list(map(IndexTable._make, connection.execute(query, [list(table_ids)])))


def register_table(
    connection: Connection,
    collection: str,
    definition: TableDefinition,
    shard_ids: list[int],
    *,
    is_approximate: bool,
) -> int:
    """Return the id of the one table with these properties, which may exist already."""
    identity = [collection, definition.key, shard_ids, is_approximate]
    connection.execute(
        "INSERT INTO shapeseek.tables "
        "(collection, key, shard_ids, is_approximate, id, name, model_version, signatures, "
        "has_postings) "
        "VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
        [
            *identity,
            secrets.randbits(
                62
            ),  # so that a shard's leftovers from another coordinator never clash
            definition.name,
            definition.model_version,
            list(definition.signatures),
            definition.kind is TableKind.LOCAL_FEATURES,
        ],
    )
    [(table_id,)] = connection.execute(
        "SELECT id FROM shapeseek.tables WHERE state <> 'lost' "
        "AND (collection, key, shard_ids, is_approximate) = (%s, %s, %s::integer[], %s)",
        identity,
    )
    return int(table_id)


def update_table(connection: Connection, table_id: int, **values: object) -> None:
    assignments = ", ".join(f"{name} = %s" for name in values)
    statement = f"UPDATE shapeseek.tables SET {assignments} WHERE id = %s"
    connection.execute(statement, [*values.values(), table_id])


def read_shard_revisions(connection: Connection, tables: Sequence[IndexTable]) -> list[int | None]:
    """Return the revision that all of each table's shards have, or None if one lacks the table."""
    table_ids = ", ".join(str(table.id) for table in tables)
    query = " UNION ALL ".join(
        f"SELECT table_id, shard_id, revision FROM {get_revisions_table(shard_id)} "
        f"WHERE shard_id = {shard_id} AND table_id IN ({table_ids})"
        for shard_id in sorted({shard_id for table in tables for shard_id in table.shard_ids})
    )
    revisions = {row[:2]: row[2] for row in connection.execute(query)}
    minimums = (
        min(revisions.get((table.id, shard_id), -1) for shard_id in table.shard_ids)
        for table in tables
    )
    return [None if minimum < 0 else minimum for minimum in minimums]


def write_revision(connection: Connection, tables: Sequence[IndexTable], revision: int) -> None:
    """Each shard commits its revision with its rows, though not atomically with other shards."""
    table_ids = [table.id for table in tables]
    for shard_id in sorted({shard_id for table in tables for shard_id in table.shard_ids}):
        connection.execute(
            f"UPDATE {get_revisions_table(shard_id)} SET revision = {revision} "
            f"WHERE shard_id = {shard_id} AND table_id IN ({', '.join(map(str, table_ids))})"
        )
    statement = "UPDATE shapeseek.tables SET revision = %s WHERE id = ANY (%s)"
    connection.execute(statement, [revision, table_ids])
