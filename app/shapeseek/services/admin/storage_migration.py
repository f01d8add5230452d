"""Migrate an embedded installation to PostgreSQL and S3."""

import hashlib

from sqlalchemy import Connection, Table, select

from shapeseek.core.errors import ConflictError
from shapeseek.services.admin.backup import copy_storage
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage import tables
from shapeseek.storage.database import Database
from shapeseek.storage.files.binding import open_bound_store
from shapeseek.storage.files.factory import open_file_store
from shapeseek.storage.files.file_copy import ProgressCallback, copy_files, describe_file_errors
from shapeseek.storage.files.file_groups import list_file_groups, list_file_names
from shapeseek.storage.repositories import collections
from shapeseek.storage.table_copy import get_portable_rows_filter, require_empty_database


def migrate_storage(
    source: StorageContext, target: StorageContext, show_progress: ProgressCallback
) -> list[str]:
    """Copy `source` to `target` and verify the copy. Returns the missing and corrupt files."""
    with source.acquire_server_lock():
        source_files = source.files
        # The secret is copied with the rows, so equal secrets mean that only files can be missing.
        if source.database.get_url_secret() == target.database.get_url_secret():
            _compare_tables(source.database, target.database)
            with source.database.begin_snapshot_read() as connection:
                groups = list(list_file_groups(connection))
            return describe_file_errors(
                copy_files(groups, source_files, target.files, show_progress)
            )
        _require_empty_target(source, target)
        target_files = open_bound_store(target.settings, target.database, source.database)
        digests = copy_storage(
            source.database, source_files, target.database, target_files, show_progress
        )
        _compare_tables(source.database, target.database)
        return describe_file_errors(digests)


def _require_empty_target(source: StorageContext, target: StorageContext) -> None:
    """Only files under the prefixes of `source` may exist: an interrupted attempt leaves those."""
    with target.database.begin_read_committed() as connection:
        require_empty_database(connection)
    with source.database.begin_snapshot_read() as connection:
        source_prefixes = {name.partition("/")[0] for name in list_file_names(connection)}
        for collection in collections.list_collections(connection):
            source_prefixes.add(collection.storage_prefix)
    for name, _ in open_file_store(target.settings).list_files():
        if name.partition("/")[0] not in source_prefixes:
            message = f"{target.settings.files_url} already contains other files, such as {name}."
            raise ConflictError("not-empty", message, "Choose a new prefix.")


def _compute_table_digest(connection: Connection, table: Table) -> int:
    """Sum the row hashes: the order of rows differs, because the collations do."""
    fetch_size = 1 if table is tables.models else 500  # a model row can be very large
    digest = 0
    query = select(table).where(get_portable_rows_filter(table))
    for row in connection.execute(query, execution_options={"yield_per": fetch_size}):
        fields = (
            hashlib.sha256(value).digest() if isinstance(value, bytes) else value for value in row
        )
        digest += int.from_bytes(hashlib.sha256(repr(list(fields)).encode()).digest())
    return digest


def _compare_tables(source: Database, target: Database) -> None:
    with (
        source.begin_maintenance_read() as source_connection,
        target.begin_maintenance_read() as target_connection,
    ):
        for table in tables.SCHEMA.sorted_tables:
            if _compute_table_digest(source_connection, table) != _compute_table_digest(
                target_connection, table
            ):
                raise ConflictError(
                    "move-differs",
                    f"The table {table.name} differs between the target and the data directory.",
                    "That is expected if the target has been used. If not, move to a new database.",
                )
