"""The cache of collection indexes. A new snapshot is mapped in the background, then swapped in."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from shapeseek.cache.collection_index import STALE_INDEX_TTL_SECONDS, CollectionIndex, SnapshotState
from shapeseek.cache.index_status import IndexStatus
from shapeseek.cache.model_cache import ModelCache
from shapeseek.core.errors import NotFoundError, ShapeSeekError
from shapeseek.core.metrics import time_stage
from shapeseek.index.factory import IndexSpec
from shapeseek.storage.database import Database
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.search.texts import find_text_digests

_RETRY_SECONDS = 2
log = logging.getLogger(__name__)


@dataclass
class _CacheEntry:
    current: CollectionIndex | None = None
    model_version: int = 0  # when `current` was loaded
    previous: CollectionIndex | None = None  # for the searches that began with its model
    previous_use_time: float = 0
    load_lock: threading.Lock = field(default_factory=threading.Lock)
    switch_future: Future[None] | None = None
    retry_time: float = 0


def get_snapshot_path(collection: Collection, name: str = "") -> str:
    """Return the file store's name of snapshot `name`, or the prefix of all snapshots."""
    return f"{collection.storage_prefix}/snapshots/{name}".removesuffix("/")


class IndexCache:
    def __init__(self, database: Database, files: FileStore, models: ModelCache) -> None:
        self._database = database
        self._files = files
        self._models = models
        self._entries: dict[int, _CacheEntry] = {}
        self._executor = ThreadPoolExecutor(1)

    @contextmanager
    def acquire_for_read(
        self, collection: Collection, index_specs: Sequence[IndexSpec] = ()
    ) -> Iterator[CollectionIndex]:
        """Lock and yield the index, with `index_specs` open, at `collection.revision` or later."""
        entry = self._entries.setdefault(collection.key, _CacheEntry())
        while True:
            collection_index = self._select_index(entry, collection, index_specs)
            with collection_index.lock.acquire_read():
                if collection_index.can_serve(collection, index_specs):
                    yield collection_index
                    return
            with time_stage("follow-log"):
                is_up_to_date = collection_index.apply_change_log(self._database, collection)
            if is_up_to_date:
                for indexed in index_specs:
                    collection_index.open_index(self._database, collection, indexed)
            elif collection_index is entry.current:
                self._reload_index(entry, collection, collection_index, is_required=True)
            else:
                entry.previous = None

    def get_cached(self, collection: Collection) -> CollectionIndex | None:
        """Return the collection's index without updating it, or None if it is not loaded."""
        entry = self._entries.get(collection.key)
        return entry.current if entry else None

    def get_status(self, collection: Collection) -> IndexStatus | None:
        if (collection_index := self.get_cached(collection)) is None:
            return None
        row_count = len(collection_index.region_table)
        deleted_count = collection_index.region_table.deleted_count
        return IndexStatus(
            snapshot_name=collection_index.snapshot_name,
            revision=collection_index.revision,
            row_count=row_count - deleted_count,
            snapshot_row_count=collection_index.snapshot_row_count,
            changed_count=row_count - collection_index.snapshot_row_count + deleted_count,
            has_deleted_rows=deleted_count > 0,
            index_names=frozenset(collection_index.index_names),
            needs_rebuild=collection_index.snapshot_state is SnapshotState.CORRUPT,
        )

    def load_snapshot(self, collection: Collection) -> CollectionIndex:
        """Return a new index of the collection's snapshot: empty and `CORRUPT` if that fails."""
        assert collection.snapshot
        name = collection.snapshot["name"]
        collection_index = CollectionIndex(name)
        try:
            with self._files.open_private_copy(get_snapshot_path(collection, name)) as file:
                collection_index.load_snapshot(file, collection.snapshot["revision"])
        except (NotFoundError, OSError, ValueError) as error:
            reason = "it is missing" if isinstance(error, NotFoundError) else error
            log.warning("Snapshot %s will be rebuilt: %s", name, reason)
            return CollectionIndex(name, SnapshotState.CORRUPT)
        return collection_index

    def evict_except(self, keys: set[int]) -> None:
        for key in self._entries.keys() - keys:
            self._entries.pop(key, None)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self._entries.clear()

    def _select_index(
        self, entry: _CacheEntry, collection: Collection, index_specs: Sequence[IndexSpec]
    ) -> CollectionIndex:
        while (current := entry.current) is None:
            self._reload_index(entry, collection, current, is_required=True)
        is_idle = not entry.switch_future or entry.switch_future.done()
        now = time.monotonic()
        if (
            current.snapshot_name != collection.snapshot_name
            and is_idle
            and now >= entry.retry_time
        ):
            entry.switch_future = self._executor.submit(
                self._switch_snapshot, entry, collection, current
            )
        previous = entry.previous
        if previous and now > entry.previous_use_time + STALE_INDEX_TTL_SECONDS:
            entry.previous = previous = None
        uses_older_model = any(
            0 < index_spec.model_version < entry.model_version for index_spec in index_specs
        )
        if previous and uses_older_model and previous.has_indexes(index_specs):
            entry.previous_use_time = now
            return previous
        return current

    def _switch_snapshot(
        self, entry: _CacheEntry, collection: Collection, old_index: CollectionIndex
    ) -> None:
        try:
            self._reload_index(entry, collection, old_index, is_required=False)
        except Exception as error:
            entry.retry_time = time.monotonic() + _RETRY_SECONDS
            is_expected = isinstance(error, ShapeSeekError)
            log.warning("A snapshot is not yet mapped: %s", error, exc_info=not is_expected)

    def _reload_index(
        self,
        entry: _CacheEntry,
        collection: Collection,
        old_index: CollectionIndex | None,
        *,
        is_required: bool,
    ) -> None:
        """Replace `old_index`, which can still serve searches unless `is_required`."""
        with entry.load_lock:
            with self._database.begin_read_committed() as connection:
                latest = collections.get_collection_by_key(
                    connection, collection.key, collection.name
                )
            if entry.current is not old_index or (
                old_index and not is_required and old_index.snapshot_name == latest.snapshot_name
            ):
                return
            new_index = self.load_snapshot(latest) if latest.snapshot else CollectionIndex()
            is_mapped = new_index.snapshot_state is SnapshotState.MAPPED
            if is_mapped and not new_index.apply_change_log(self._database, latest):
                # The change log no longer reaches back to the snapshot.
                new_index = CollectionIndex(latest.snapshot_name, SnapshotState.CORRUPT)
            if new_index.snapshot_state is SnapshotState.CORRUPT and old_index and not is_required:
                old_index.snapshot_name = new_index.snapshot_name
                old_index.snapshot_state = SnapshotState.CORRUPT
                return
            if new_index.snapshot_state is not SnapshotState.MAPPED:
                new_index.load_from_database(self._database, latest)
            new_index.region_table.find_text_digests = partial(
                find_text_digests, self._database, latest.key
            )
            model = self._models.load_served_model(latest)
            entry.previous = None if is_required else old_index
            entry.previous_use_time = time.monotonic()
            entry.current = new_index
            entry.model_version = model.version
            self._models.set_model(latest, model)
