"""Transactions on the coordinator: the PostgreSQL database that SHAPESEEK_INDEX_URL names."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sql
from psycopg import errors

from shapeseek.core.errors import IndexUnavailableError, InvalidInputError
from shapeseek.storage.engine import create_postgresql_engine

type Connection = psycopg.Connection[tuple[Any, ...]]

_FORMAT = 1
_MIN_SERVER_VERSION = 180_000  # for pg_restore_relation_stats
# They apply on every node. Queries choose between the HNSW index and an exact scan themselves,
# because the planner cannot estimate how many rows a filter passes.
SESSION_SETTINGS = {
    "jit": "off",
    "enable_seqscan": "off",
    "enable_material": "off",
    "max_parallel_workers_per_gather": "0",
    "work_mem": "32MB",
    "hnsw.iterative_scan": "relaxed_order",
    # The maximum. Re-ranking can promote the few rows that a lower value misses, and at 200 it
    # saves only about a third of a search's time.
    "hnsw.ef_search": "1000",
    "hnsw.max_scan_tuples": "100000",  # a scan that ends here is repeated exactly
    "hnsw.scan_mem_multiplier": "4",
}
_TIMEOUT = {"statement_timeout": "60s"}  # for a shard that accepts a query and never answers
_APPLY_SETTINGS = ";".join(
    f"SET LOCAL {name} = '{value}'" for name, value in (SESSION_SETTINGS | _TIMEOUT).items()
)
DISABLE_TIMEOUTS = "SET LOCAL statement_timeout = 0; SET LOCAL transaction_timeout = 0"
PREPARE_NODE = """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE SCHEMA IF NOT EXISTS shapeseek_data;
    CREATE TABLE IF NOT EXISTS shapeseek_data.revisions (
        table_id bigint, shard_id integer, revision bigint NOT NULL,
        PRIMARY KEY (table_id, shard_id)
    )
"""
_CREATE_REGISTRY = """
    CREATE SCHEMA shapeseek;
    CREATE TABLE shapeseek.installation (id text NOT NULL, format integer NOT NULL);
    CREATE TABLE shapeseek.shards (
        id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        is_removed boolean NOT NULL DEFAULT false
    );
    CREATE TABLE shapeseek.tables (
        id bigint PRIMARY KEY,
        collection text NOT NULL,
        key text NOT NULL,
        name text NOT NULL,
        model_version bigint NOT NULL,
        signatures text[] NOT NULL,
        shard_ids integer[] NOT NULL,
        is_approximate boolean NOT NULL,
        has_postings boolean NOT NULL,
        state text NOT NULL DEFAULT 'new',
        revision bigint NOT NULL DEFAULT 0,
        last_image_key bigint NOT NULL DEFAULT 0,
        row_count bigint NOT NULL DEFAULT 0,
        has_extra_terms boolean NOT NULL DEFAULT false,
        word_bits integer NOT NULL DEFAULT 0,
        stop_words bigint[] NOT NULL DEFAULT '{}',
        created timestamptz NOT NULL DEFAULT clock_timestamp(),
        obsolete_since timestamptz
    );
    CREATE UNIQUE INDEX ON shapeseek.tables (collection, key, shard_ids, is_approximate)
        WHERE state <> 'lost';
    CREATE INDEX ON shapeseek.tables (collection);
    CREATE TABLE shapeseek.field_sets (
        collection text, folded_tag text, tag text, value_key text, field_set bigint,
        name bytea NOT NULL,
        PRIMARY KEY (collection, folded_tag, tag, value_key, field_set)
    )
"""
_MISSING_TABLE_ERRORS = errors.UndefinedTable, errors.InvalidSchemaName, errors.UndefinedObject
log = logging.getLogger(__name__)


class MissingTableError(IndexUnavailableError):
    """A node answers, but lacks a table."""


def quote_literal(value: object) -> str:
    return psycopg.sql.Literal(value).as_string()


class Coordinator:
    def __init__(self, url: str, max_connections: int, installation_id: str) -> None:
        self._engine = create_postgresql_engine(url, max_connections, "SHAPESEEK_INDEX_URL")
        self._installation_id = installation_id
        self._is_prepared = False

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        """Begin a transaction. Any node's failure in it raises `IndexUnavailableError`."""
        try:
            with closing(self._engine.raw_connection()) as pooled:
                connection = cast("Connection", pooled.driver_connection)
                try:
                    if not self._is_prepared:
                        self._prepare_database(connection)
                    connection.execute(_APPLY_SETTINGS)
                    yield connection
                    connection.commit()
                finally:
                    if connection.closed:
                        pooled.invalidate()
        except (psycopg.Error, sql.exc.DBAPIError, sql.exc.TimeoutError) as error:
            # PostgreSQL's messages name hosts and users, which HTTP callers must not see.
            log.warning("The index failed: %s", " ".join(str(error).split())[:500])
            message = "The index coordinator or one of its shards failed; the log has the reason."
            hint = "Try again shortly."
            if isinstance(error, _MISSING_TABLE_ERRORS):
                self._is_prepared = False  # the coordinator itself may have been replaced
                raise MissingTableError(message, hint) from error
            raise IndexUnavailableError(message, hint) from error

    def close(self) -> None:
        self._engine.dispose()

    def _prepare_database(self, connection: Connection) -> None:
        """Create the registry, or check that it belongs to this installation."""
        if connection.info.server_version < _MIN_SERVER_VERSION:
            version = connection.info.server_version // 10_000
            message = f"SHAPESEEK_INDEX_URL names PostgreSQL {version}, and 18 is required."
            raise InvalidInputError("index-url", message, "Upgrade it, or name another server.")
        connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('shapeseek index', 0))")
        registry = "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('shapeseek', 'tables')"
        if not connection.execute(registry).rowcount:
            with require_extensions("SHAPESEEK_INDEX_URL"):
                connection.execute(PREPARE_NODE)
            connection.execute(_CREATE_REGISTRY)
            identity = self._installation_id, _FORMAT
            connection.execute("INSERT INTO shapeseek.installation VALUES (%s, %s)", identity)
        stored = connection.execute("SELECT id, format FROM shapeseek.installation").fetchone()
        if stored != (self._installation_id, _FORMAT):
            raise InvalidInputError(
                "index-url",
                "The database of SHAPESEEK_INDEX_URL holds the indexes of another installation, "
                "or of a later release.",
                "Name an empty database. The indexes are then rebuilt.",
            )
        connection.commit()
        self._is_prepared = True


@contextmanager
def require_extensions(node_name: str) -> Iterator[None]:
    """Explain the failure of a CREATE EXTENSION in the block."""
    try:
        yield
    except (
        errors.FeatureNotSupported,
        errors.UndefinedFile,
        errors.InsufficientPrivilege,
    ) as error:
        raise InvalidInputError(
            "index-url",
            f"{node_name} cannot be prepared: {error.diag.message_primary}.",
            "Install pgvector 0.8 or later there. Connect as a superuser, or have one create the "
            "extensions as docs/distributed-index.md describes.",
        ) from None
