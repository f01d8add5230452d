"""The counterpart of `IndexCache` whose indexes are tables in PostgreSQL."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from shapeseek.cache.index_status import IndexStatus
from shapeseek.cache.model_cache import ModelCache
from shapeseek.core.errors import IndexBuildingError, IndexUnavailableError, InvalidInputError
from shapeseek.core.metrics import time_stage
from shapeseek.core.settings import Settings
from shapeseek.distributed.coordinator import Coordinator, MissingTableError
from shapeseek.distributed.queries.reader import TableReader
from shapeseek.distributed.queries.view import DistributedView
from shapeseek.distributed.shards import list_target_shard_ids
from shapeseek.distributed.tables import cleanup, registry
from shapeseek.distributed.tables.definitions import CATALOG_NAME, TableDefinition, define_table
from shapeseek.distributed.tables.registry import IndexTable
from shapeseek.distributed.tables.row_writer import TargetTable
from shapeseek.distributed.tables.synchronization import (
    TableLostError,
    TableSynchronizer,
    has_recorded_row_count,
)
from shapeseek.index.factory import IndexSpec
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection

# A search builds a missing table of up to this many regions itself, which takes about half a
# minute. A larger one is left to a job.
_MAX_INLINE_REGION_COUNT = 50_000
_MAX_ATTEMPT_COUNT = 3  # to find tables that are lost, and then to replace them


def open_coordinator(settings: Settings, database: Database) -> Coordinator:
    if settings.index_url is None:
        hint = "Set it to the coordinator's PostgreSQL URL."
        raise InvalidInputError("index-url", "SHAPESEEK_INDEX_URL is not set.", hint)
    installation_id = hashlib.sha256(f"index {database.get_url_secret()}".encode()).hexdigest()
    url = settings.index_url.get_secret_value()
    return Coordinator(url, settings.database_connections, installation_id)


class DistributedIndex:
    """It keeps only each collection's status between searches."""

    def __init__(self, coordinator: Coordinator, database: Database, models: ModelCache) -> None:
        self.coordinator = coordinator
        self._database = database
        self._models = models
        self._statuses: dict[int, IndexStatus] = {}

    @contextmanager
    def acquire_for_read(
        self, collection: Collection, index_specs: Sequence[IndexSpec] = ()
    ) -> Iterator[DistributedView]:
        """Yield the indexes once every shard has applied `collection.revision`."""
        definitions = _define_tables(collection, index_specs)
        for attempt in range(1, _MAX_ATTEMPT_COUNT + 1):
            try:
                catalog_table, *tables = self._open_tables(collection, definitions)
                break
            except TableLostError:
                if attempt == _MAX_ATTEMPT_COUNT:
                    raise
        targets = dict(
            zip(index_specs, map(TargetTable, tables, definitions[1:], strict=False), strict=True)
        )
        yield DistributedView(TableReader(self.coordinator, catalog_table), targets)

    def build_tables(
        self,
        collection: Collection,
        index_specs: Sequence[IndexSpec],
        progress: Callable[[int], None],
        *,
        is_approximate: bool,
    ) -> None:
        """Build the tables that do not exist on the current shards, while the old ones serve."""
        definitions = _define_tables(collection, index_specs)
        for attempt in range(1, _MAX_ATTEMPT_COUNT + 1):
            try:
                synchronizer = self._register_tables(collection, definitions, is_approximate)
                synchronizer.build_tables(progress)
                synchronizer.supersede_other_tables()
                return
            except TableLostError:
                if attempt == _MAX_ATTEMPT_COUNT:
                    raise

    def discard_miscounted_tables(self, collection: Collection) -> list[str]:
        """Return the names of the tables that hold more or fewer rows than were written."""
        with self.coordinator.begin() as connection:
            tables = registry.list_tables(connection, collection.storage_prefix)
            names = []
            for table in registry.lock_tables(connection, [table.id for table in tables]):
                if table.state == "ready" and not has_recorded_row_count(connection, table):
                    registry.update_table(connection, table.id, state="lost")
                    names.append(table.name)
        return names

    def check_coordinator(self) -> None:
        """Raise `InvalidInputError` if it is misconfigured. An outage is no error here."""
        with suppress(IndexUnavailableError), self.coordinator.begin():
            pass

    def drop_obsolete_tables(self) -> None:
        cleanup.drop_obsolete_tables(self.coordinator, self._database)

    def get_status(self, collection: Collection) -> IndexStatus | None:
        """Return the result of the last `refresh_status`, without a query."""
        return self._statuses.get(collection.key)

    def refresh_status(self, collection: Collection) -> IndexStatus:
        """Also start to search with the model of the collection's current snapshot."""
        self._models.set_model(collection, self._models.load_served_model(collection))
        with self.coordinator.begin() as connection:
            all_tables = registry.list_tables(connection, collection.storage_prefix)
            shard_ids = list_target_shard_ids(connection)
        tables = [
            table for table in all_tables if not cleanup.is_obsolete(table, collection, all_tables)
        ]
        lost_names = {table.name for table in all_tables if table.state == "lost"}
        names = {table.name for table in tables} | lost_names
        catalogs = [
            table for table in tables if table.name == CATALOG_NAME and table.state == "ready"
        ]
        row_count = catalogs[-1].row_count if catalogs else 0
        snapshot = collection.snapshot
        status = self._statuses[collection.key] = IndexStatus(
            snapshot_name=collection.snapshot_name,
            revision=min((table.revision for table in catalogs), default=0),
            row_count=row_count,
            snapshot_row_count=row_count,
            # Publishing a snapshot again builds nothing, but lets the change log be pruned.
            changed_count=collection.revision - snapshot["revision"] if snapshot else 0,
            has_deleted_rows=False,
            index_names=frozenset(names - {CATALOG_NAME}),
            needs_rebuild=any(
                table.state != "ready" or table.shard_ids != shard_ids for table in tables
            ),
        )
        return status

    def evict_except(self, keys: set[int]) -> None:
        for key in self._statuses.keys() - keys:
            self._statuses.pop(key, None)

    def close(self) -> None:
        self.coordinator.close()

    def _open_tables(
        self, collection: Collection, definitions: Sequence[TableDefinition]
    ) -> list[IndexTable]:
        tables, revisions = self._find_ready_tables(collection, definitions)
        # One that is ahead usually follows a later write, but may be of a restored database.
        if len(tables) == len(definitions) and set(revisions) == {collection.revision}:
            return [tables[definition.key] for definition in definitions]
        if tables and not self._is_up_to_date(collection, revisions):
            by_id = {tables[item.key].id: item for item in definitions if item.key in tables}
            with time_stage("follow-log"):
                self._synchronize(collection, by_id).apply_change_log(collection.revision)
        if missing := [item for item in definitions if item.key not in tables]:
            self._build_inline(collection, missing)
        tables, _ = self._find_ready_tables(collection, definitions, reads_revisions=False)
        if len(tables) < len(definitions):
            raise TableLostError
        return [tables[definition.key] for definition in definitions]

    def _is_up_to_date(self, collection: Collection, revisions: Sequence[int | None]) -> bool:
        known = [revision for revision in revisions if revision is not None]
        if len(known) < len(revisions) or min(known) < collection.revision:
            return False
        with self._database.begin_read_committed() as source:
            latest = collections.get_collection_by_key(source, collection.key, collection.name)
        return max(known) <= latest.revision

    def _find_ready_tables(
        self,
        collection: Collection,
        definitions: Sequence[TableDefinition],
        *,
        reads_revisions: bool = True,
    ) -> tuple[dict[str, IndexTable], list[int | None]]:
        """Return the newest ready table of each key, and their revisions on the shards."""
        keys = {definition.key for definition in definitions}
        tables: dict[str, IndexTable] = {}
        revisions: list[int | None] = [None]
        with suppress(MissingTableError), self.coordinator.begin() as connection:
            tables = {
                table.key: table
                for table in registry.list_tables(connection, collection.storage_prefix)
                if table.state == "ready" and table.key in keys
            }
            if tables and reads_revisions:
                revisions = registry.read_shard_revisions(connection, list(tables.values()))
        return tables, revisions

    def _build_inline(self, collection: Collection, definitions: Sequence[TableDefinition]) -> None:
        with self._database.begin_read_committed() as source:
            limit = _MAX_INLINE_REGION_COUNT + 1
            is_large = collections.count_regions(source, collection, limit) == limit
        synchronizer = self._register_tables(collection, definitions, is_approximate=is_large)
        if is_large:
            message = "The index that this request needs is being built."
            raise IndexBuildingError(message, "Try again once the collection's `pending` is 0.")
        synchronizer.build_tables(lambda _: None)
        if collection.snapshot:  # a job then builds them with HNSW
            self._register_tables(collection, definitions, is_approximate=True)

    def _register_tables(
        self, collection: Collection, definitions: Sequence[TableDefinition], is_approximate: bool
    ) -> TableSynchronizer:
        with self.coordinator.begin() as connection:
            shard_ids = list_target_shard_ids(connection)
            by_id = {
                registry.register_table(
                    connection,
                    collection.storage_prefix,
                    definition,
                    shard_ids,
                    is_approximate=is_approximate and definition.can_be_approximate,
                ): definition
                for definition in sorted(definitions, key=lambda definition: definition.key)
            }
        return self._synchronize(collection, by_id)

    def _synchronize(
        self, collection: Collection, definitions: dict[int, TableDefinition]
    ) -> TableSynchronizer:
        return TableSynchronizer(self.coordinator, self._database, collection, definitions)


def _define_tables(
    collection: Collection, index_specs: Sequence[IndexSpec]
) -> list[TableDefinition]:
    """The catalog is first."""
    return [define_table(collection, index_spec) for index_spec in (None, *index_specs)]
