"""The DDL of an index table: a parent on the coordinator, and a partition on each shard."""

from shapeseek.distributed.coordinator import DISABLE_TIMEOUTS, Connection
from shapeseek.distributed.shards import LOCAL_SHARD_ID, execute_on_shard, get_server_name
from shapeseek.distributed.tables.definitions import TableDefinition, TableKind
from shapeseek.distributed.tables.registry import IndexTable

MAX_PROBE_COUNT = 51_200  # of one query of the view `probes`
_KEY_COLUMNS = {"region_key": "bigint", "image_key": "bigint"}
_FILTER_COLUMNS = _KEY_COLUMNS | {
    "page_key": "bigint",
    "group_key": "bigint",
    "field_set": "bigint",
    "sample_key": "bigint",
    "is_whole": "boolean",
    "is_pending": "boolean",
    "attributes": "bytea",
    "terms": "tsvector",
    "extra_terms": "tsvector[]",
    "words": "tsvector",
    "phrases": "text",
}
_CATALOG_COLUMNS = dict.fromkeys(["field_values", "lexical_values", "facets"], "bytea[]")
_POSTING_COLUMNS = _KEY_COLUMNS | {"code": "bigint", "keypoint": "smallint"}
_PROBE_COLUMNS = "probe integer, region_key bigint, code bigint, keypoint smallint"
_MAX_INLINE_LENGTH = 2000  # a longer `embedding` may not fit in a page beside the other columns
# The planner pushes a LIMIT down only if it expects more rows, and never analyzes a foreign table.
_ASSUMED_STATISTICS = "'reltuples', 1e9::real, 'relpages', 1000"
# Vacuum early: it makes postings readable from their index alone, and unlinks deleted vectors.
_STORAGE_OPTIONS = (
    "toast_tuple_target = 4080, autovacuum_vacuum_scale_factor = 0.05, "
    "autovacuum_vacuum_insert_scale_factor = 0.02"
)
# With pgvector's default of 16 links, a few unusual vectors among dense clusters can become
# unreachable. More links build more slowly.
_HNSW_OPTIONS = "m = 32, ef_construction = 80"
# An HNSW graph that outgrows PostgreSQL's default of 64 MB is built many times more slowly. A
# parallel build would reserve the whole amount in shared memory, which containers limit.
_RAISE_DEFAULT_BUILD_MEMORY = """DO $$ BEGIN
    PERFORM set_config(name, '1GB', true), set_config('max_parallel_maintenance_workers', '0', true)
    FROM pg_settings WHERE name = 'maintenance_work_mem' AND source = 'default';
END $$"""


def list_columns(definition: TableDefinition) -> dict[str, dict[str, str]]:
    """Return the column types of each part, which is a partitioned table."""
    match definition.kind:
        case TableKind.CATALOG:
            return {"rows": _FILTER_COLUMNS | _CATALOG_COLUMNS}
        case TableKind.VECTORS:
            columns = _FILTER_COLUMNS | {"data": "bytea"}
            if vector_type := definition.vector_type:
                columns["embedding"] = f"{vector_type.name}({vector_type.length})"
            return {"rows": columns}
        case TableKind.CONTOURS:
            return {"rows": _KEY_COLUMNS | {"digest": "bigint", "data": "bytea"}}
        case TableKind.LOCAL_FEATURES:
            columns = _KEY_COLUMNS | {"digest": "bigint", "data": "bytea"}
            return {"rows": columns, "postings": _POSTING_COLUMNS}


def create_table(connection: Connection, table: IndexTable, definition: TableDefinition) -> None:
    """Create it with only the index that loading needs."""
    parts = list_columns(definition)
    for shard_id in table.shard_ids:
        statements = [format_drop(table, shard_id)]  # of an attempt that was rolled back
        for part, columns in parts.items():
            name = f"shapeseek_data.{table.get_stored_name(shard_id, part)}"
            stored_columns = ", ".join(
                f"{column} {sql_type} {_choose_storage(definition, column, sql_type)}"
                for column, sql_type in columns.items()
            )
            statements.append(f"CREATE TABLE {name} ({stored_columns}) WITH ({_STORAGE_OPTIONS})")
            statements.append(f"CREATE INDEX ON {name} (image_key)")
        if "postings" in parts:
            # `postgres_fdw` cannot send a join with an array, but it can send conditions that
            # subscript the array with `probe`. The shard then runs one index scan for each probe.
            statements.append(
                f"CREATE VIEW shapeseek_data.{table.get_stored_name(shard_id, 'probes')} AS "
                "SELECT probe, region_key, code, keypoint "
                f"FROM generate_series(0, {MAX_PROBE_COUNT - 1}) AS probe, "
                f"shapeseek_data.{table.get_stored_name(shard_id, 'postings')}"
            )
        execute_on_shard(connection, shard_id, ";".join(statements))
    connection.execute(";".join(_list_coordinator_statements(table, parts)))


def _choose_storage(definition: TableDefinition, column: str, sql_type: str) -> str:
    """Searches read `terms` and `embedding` of many rows, so neither is compressed."""
    if vector_type := definition.vector_type if column == "embedding" else None:
        is_short = vector_type.length <= _MAX_INLINE_LENGTH
        return "STORAGE PLAIN" if is_short else "STORAGE EXTERNAL"
    return "STORAGE EXTERNAL" if column == "terms" or sql_type == "bytea" else ""


def _list_coordinator_statements(table: IndexTable, parts: dict[str, dict[str, str]]) -> list[str]:
    def format_foreign_table(shard_id: int, part: str, definition: str) -> str:
        stored_name = table.get_stored_name(shard_id, part)
        return (
            f"CREATE FOREIGN TABLE shapeseek.{stored_name} {definition} "
            f"SERVER {get_server_name(shard_id)} OPTIONS (schema_name 'shapeseek_data');"
            "SELECT pg_restore_relation_stats("
            f"'schemaname', 'shapeseek', 'relname', '{stored_name}', {_ASSUMED_STATISTICS})"
        )

    statements = []
    for part, columns in parts.items():
        parent = table.get_parent_name(part)
        column_list = ", ".join(map(" ".join, columns.items()))
        statements.append(f"CREATE TABLE {parent} ({column_list}) PARTITION BY HASH (image_key)")
        for remainder, shard_id in enumerate(table.shard_ids):
            bounds = f"FOR VALUES WITH (MODULUS {len(table.shard_ids)}, REMAINDER {remainder})"
            if shard_id == LOCAL_SHARD_ID:
                partition = table.get_partition_name(shard_id, part)
                statements.append(f"ALTER TABLE {parent} ATTACH PARTITION {partition} {bounds}")
                continue
            statements.append(
                format_foreign_table(shard_id, part, f"PARTITION OF {parent} {bounds}")
            )
            if part == "postings":
                statements.append(format_foreign_table(shard_id, "probes", f"({_PROBE_COLUMNS})"))
    return statements


def create_indexes(
    connection: Connection, table: IndexTable, definition: TableDefinition, shard_id: int
) -> None:
    """Index a loaded partition, and record its revision. Concurrent calls wait for the first."""
    indexes = [("rows", "(region_key)")]
    if definition.has_filter_columns:
        indexes += [
            ("rows", "(group_key)"),
            ("rows", "(field_set)"),
            ("rows", "(is_pending) WHERE is_pending"),
            # A pending list would be scanned by every search.
            ("rows", "USING gin (terms, words) WITH (fastupdate = off)"),
        ]
    if definition.kind is TableKind.CATALOG:
        indexes.append(("rows", "(page_key)"))
    if definition.kind is TableKind.LOCAL_FEATURES:
        indexes.append(("postings", "(code) INCLUDE (region_key, keypoint)"))
    if table.is_approximate and (vector_type := definition.vector_type):
        indexes.append(("rows", "(sample_key)"))
        operators = f"{vector_type.name}_{vector_type.metric}_ops"
        indexes.append(("rows", f"USING hnsw (embedding {operators}) WITH ({_HNSW_OPTIONS})"))
    statements = [
        DISABLE_TIMEOUTS,
        "SET LOCAL client_min_messages = warning",
        f"DO 'BEGIN PERFORM pg_advisory_xact_lock({table.id}); END'",
        _RAISE_DEFAULT_BUILD_MEMORY,
    ]
    for number, (part, index) in enumerate(indexes):
        name = table.get_stored_name(shard_id, part)
        statements.append(
            f"CREATE INDEX IF NOT EXISTS {name}_{number} ON shapeseek_data.{name} {index}"
        )
    statements.append(
        f"INSERT INTO shapeseek_data.revisions VALUES ({table.id}, {shard_id}, {table.revision}) "
        "ON CONFLICT DO NOTHING"
    )
    execute_on_shard(connection, shard_id, ";".join(statements))


def drop_parents(connection: Connection, table: IndexTable) -> None:
    parents = ", ".join(map(table.get_parent_name, ["rows", "postings"]))
    connection.execute(f"DROP TABLE IF EXISTS {parents} CASCADE")
    for shard_id in table.shard_ids:
        probes = table.get_stored_name(shard_id, "probes")
        connection.execute(f"DROP FOREIGN TABLE IF EXISTS shapeseek.{probes}")


def format_drop(table: IndexTable, shard_id: int) -> str:
    names = (table.get_stored_name(shard_id, part) for part in ("rows", "postings"))
    return (
        f"DROP TABLE IF EXISTS {', '.join(f'shapeseek_data.{name}' for name in names)} CASCADE;"
        "DELETE FROM shapeseek_data.revisions "
        f"WHERE table_id = {table.id} AND shard_id = {shard_id}"
    )
