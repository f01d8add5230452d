"""Building index tables from the database, and applying the change log to them.

Each step is one short transaction under a lock on the tables' records. So any number of processes
can do the same work in turns, and a killed one loses only its last step.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched

from shapeseek.core.errors import IndexBuildingError
from shapeseek.distributed.coordinator import (
    DISABLE_TIMEOUTS,
    PREPARE_NODE,
    Connection,
    Coordinator,
    MissingTableError,
)
from shapeseek.distributed.shards import execute_on_shard
from shapeseek.distributed.tables import registry, schema
from shapeseek.distributed.tables.definitions import TableDefinition
from shapeseek.distributed.tables.registry import IndexTable, TableState
from shapeseek.distributed.tables.row_writer import TargetTable, replace_images
from shapeseek.index.inverted import MAX_LIST_LENGTH, choose_word_bits
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.change_log import list_next_changes
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import list_next_image_keys

_BATCH_SIZE = 200  # images. Searches that need newer changes wait for the batch in progress
_MAX_STOP_WORD_COUNT = 2000  # per shard, since every search of local features sends them


class TableLostError(IndexBuildingError):
    """A table was lost or dropped. Another attempt registers its replacement."""

    def __init__(self) -> None:
        super().__init__("A table of the index was lost, and is being rebuilt.", "Try again.")


class TableSynchronizer:
    """`definitions` holds the tables to work on, by id."""

    def __init__(
        self,
        coordinator: Coordinator,
        database: Database,
        collection: Collection,
        definitions: Mapping[int, TableDefinition],
    ) -> None:
        self._coordinator = coordinator
        self._database = database
        self._collection = collection
        self._definitions = definitions

    def build_tables(self, progress: Callable[[int], None]) -> None:
        """Make every table ready. `progress` receives the number of regions loaded so far."""
        try:
            self._create_tables()
            while (row_count := self._load_next_batch()) is not None:
                progress(row_count)
            self._create_indexes()
        except MissingTableError:
            self._discard_unfinished_tables()
            raise TableLostError from None
        self.apply_change_log(self._read_collection().revision)
        with self._coordinator.begin() as connection:
            for table, _ in self._lock_targets(connection, "catching-up"):
                registry.update_table(connection, table.id, state="ready")

    def supersede_other_tables(self) -> None:
        """Make these the newest of their keys, and abandon the others that were only requested."""
        parameters = {
            "ids": list(self._definitions),
            "keys": [definition.key for definition in self._definitions.values()],
            "collection": self._collection.storage_prefix,
        }
        with self._coordinator.begin() as connection:
            self._lock_targets(connection)
            connection.execute(
                "UPDATE shapeseek.tables SET created = clock_timestamp() WHERE id = ANY (%(ids)s)",
                parameters,
            )
        with self._coordinator.begin() as connection:
            connection.execute(
                "UPDATE shapeseek.tables SET state = 'lost' WHERE collection = %(collection)s "
                "AND key = ANY (%(keys)s) AND state = 'new'",
                parameters,
            )

    def apply_change_log(self, revision: int) -> None:
        """Return once every shard has applied `revision`. Raise `TableLostError` if one cannot."""
        try:
            while self._apply_next_changes(revision):
                pass
        except MissingTableError:
            self._prepare_shards()  # so that an empty one can report which tables it lacks
            while self._apply_next_changes(revision):
                pass

    def _read_collection(self) -> Collection:
        with self._database.begin_read_committed() as source:
            collection = self._collection
            return collections.get_collection_by_key(source, collection.key, collection.name)

    def _lock_targets(self, connection: Connection, *states: TableState) -> list[TargetTable]:
        tables = registry.lock_tables(connection, list(self._definitions))
        if len(tables) < len(self._definitions) or any(table.state == "lost" for table in tables):
            raise TableLostError
        return [
            TargetTable(table, self._definitions[table.id])
            for table in tables
            if table.state in states
        ]

    def _prepare_shards(self) -> None:
        with self._coordinator.begin() as connection:
            tables = registry.lock_tables(connection, list(self._definitions))
            for shard_id in {shard_id for table in tables for shard_id in table.shard_ids}:
                execute_on_shard(connection, shard_id, PREPARE_NODE)

    def _discard_unfinished_tables(self) -> None:
        self._prepare_shards()
        with self._coordinator.begin() as connection:
            for table, _ in self._lock_targets(connection, "loading", "indexing"):
                registry.update_table(connection, table.id, state="lost")

    def _create_tables(self) -> None:
        with self._coordinator.begin() as connection:
            revision = self._read_collection().revision
            for table, definition in self._lock_targets(connection, "new"):
                schema.create_table(connection, table, definition)
                registry.update_table(connection, table.id, state="loading", revision=revision)

    def _load_next_batch(self) -> int | None:
        """Return the tables' approximate number of regions, or None once all are loaded."""
        with self._coordinator.begin() as connection:
            if not (targets := self._lock_targets(connection, "loading")):
                return None
            last_key = min(table.last_image_key for table, _ in targets)
            targets = [target for target in targets if target.table.last_image_key == last_key]
            with self._database.begin_read_committed() as source:
                keys = list_next_image_keys(source, self._collection.key, last_key, _BATCH_SIZE)
            if keys:
                replace_images(connection, self._database, self._collection, targets, keys)
            for target in targets:
                if keys:
                    registry.update_table(connection, target.table.id, last_image_key=keys[-1])
                else:
                    # A shard that failed over to a lagging standby has lost some batches.
                    is_complete = has_recorded_row_count(connection, target.table)
                    state = "indexing" if is_complete else "lost"
                    registry.update_table(connection, target.table.id, state=state)
        return min(table.row_count for table, _ in targets)

    def _create_indexes(self) -> None:
        def index_shard(target: TargetTable, shard_id: int) -> None:
            with self._coordinator.begin() as connection:
                connection.execute(DISABLE_TIMEOUTS)
                schema.create_indexes(connection, *target, shard_id)

        with self._coordinator.begin() as connection:
            targets = self._lock_targets(connection, "indexing")
        for target in targets:
            shard_ids = target.table.shard_ids
            with ThreadPoolExecutor(len(shard_ids)) as executor:
                list(executor.map(partial(index_shard, target), shard_ids))
        with self._coordinator.begin() as connection:
            for target in self._lock_targets(connection, "indexing"):
                _update_stop_words(connection, target)
                registry.update_table(connection, target.table.id, state="catching-up")

    def _apply_next_changes(self, required_revision: int) -> bool:
        """Return whether there may be more to apply."""
        with self._coordinator.begin() as connection:
            targets = self._lock_targets(connection, "catching-up", "ready")
            revisions = registry.read_shard_revisions(connection, [table for table, _ in targets])
            latest = self._read_collection()
            # A table is ahead of a database that was restored from a backup.
            lost_tables = [
                table
                for (table, _), revision in zip(targets, revisions, strict=True)
                if revision is None or not latest.log_start <= revision <= latest.revision
            ]
            for table in lost_tables:
                registry.update_table(connection, table.id, state="lost")
            if not lost_tables:
                oldest = min(revision or 0 for revision in revisions)
                if oldest >= required_revision:
                    return False
                pairs = zip(targets, revisions, strict=True)
                oldest_targets = [target for target, revision in pairs if revision == oldest]
                reached = self._apply_batch(connection, oldest_targets, oldest)
                return reached < required_revision or len(oldest_targets) < len(targets)
        raise TableLostError

    def _apply_batch(
        self, connection: Connection, targets: Sequence[TargetTable], after: int
    ) -> int:
        """Return the revision that was reached."""
        with self._database.begin_snapshot_read() as source:
            collection = self._collection
            latest = collections.get_collection_by_key(source, collection.key, collection.name)
            if after < latest.log_start:
                return after  # just pruned, which the next step finds
            image_keys, revision = list_next_changes(source, latest, after, _BATCH_SIZE)
        for batch in batched(image_keys, _BATCH_SIZE):
            replace_images(connection, self._database, latest, targets, batch)
        registry.write_revision(connection, [table for table, _ in targets], revision)
        for target in targets:
            _update_stop_words(connection, target)
        return revision


def has_recorded_row_count(connection: Connection, table: IndexTable) -> bool:
    part = "postings" if table.has_postings else "rows"
    connection.execute(DISABLE_TIMEOUTS)
    counts = connection.execute(table.select_from_each_shard("count(image_key)", "", part))
    return bool(sum(count for (count,) in counts) == table.row_count)


def _update_stop_words(connection: Connection, target: TargetTable) -> None:
    """Lengthen the visual words when the postings have doubled, and find the common ones."""
    if not target.table.has_postings:
        return
    [table] = registry.lock_tables(connection, [target.table.id])
    word_bits = choose_word_bits(table.row_count)
    if word_bits in (table.word_bits - 1, table.word_bits):  # so that it does not alternate
        return
    connection.execute(DISABLE_TIMEOUTS)
    query = table.select_from_each_shard(
        f"code & ({-1 << (64 - word_bits)})::bigint",
        f"GROUP BY 1 HAVING count(*) > {MAX_LIST_LENGTH // len(table.shard_ids)} "
        f"ORDER BY count(*) DESC LIMIT {_MAX_STOP_WORD_COUNT}",
        "postings",
    )
    stop_words = sorted({word for (word,) in connection.execute(query)})
    registry.update_table(connection, table.id, word_bits=word_bits, stop_words=stop_words)
