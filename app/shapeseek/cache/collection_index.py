"""One collection's region table and indexes in this process: a snapshot plus the change log."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from enum import Enum, auto
from itertools import batched
from typing import IO, cast

import numpy as np
from sqlalchemy import Connection

from shapeseek.cache.read_write_lock import ReadWriteLock
from shapeseek.core.arrays import Array
from shapeseek.core.errors import UnavailableError
from shapeseek.index.base import ContourSearch, Index, VectorSearch
from shapeseek.index.catalog.region_table import RegionTable
from shapeseek.index.catalog.table_catalog import TableCatalog
from shapeseek.index.factory import IndexSpec
from shapeseek.index.flat import FlatIndex
from shapeseek.index.local_search import LocalFeatureSearch
from shapeseek.index.snapshot_format import StateDict, get_nested_state, map_snapshot
from shapeseek.learning.fusion import StoredVectors
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.change_log import list_changed_image_keys
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import list_image_keys
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions
from shapeseek.storage.repositories.vectors import get_vectors

_BATCH_SIZE = 1000  # images or regions read at a time, which bounds memory usage
STALE_INDEX_TTL_SECONDS = 10  # an older model's index is kept this long after its last search
log = logging.getLogger(__name__)


class SnapshotState(Enum):
    NONE = auto()  # all rows were loaded from the database
    MAPPED = auto()
    CORRUPT = auto()  # all or part of it is unusable, so the database supplied those rows


class CollectionIndex:
    """An index is opened when it is first searched, and kept current from then on.

    Searches hold `lock` for reading. Reading SQL and building an index run concurrently with them;
    only appending the rows takes the write lock.
    """

    max_exhaustive_row_count = 20_000

    def __init__(
        self, snapshot_name: str | None = None, snapshot_state: SnapshotState = SnapshotState.NONE
    ) -> None:
        self.snapshot_name = snapshot_name
        self.snapshot_state = snapshot_state
        self.revision = 0
        self.region_table = RegionTable()
        self.snapshot_row_count = 0
        self.lock = ReadWriteLock()
        self._change_log_lock = threading.Lock()
        self._open_lock = threading.Lock()
        self._indexes: dict[IndexSpec, Index] = {}  # replaced, never mutated: needs no lock
        self._snapshot_indexes: StateDict = {}
        self._last_use_times: dict[IndexSpec, float] = {}
        self._is_partially_updated = False

    @classmethod
    def from_regions(
        cls,
        regions: Sequence[RegionRecord],
        vectors: Sequence[StoredVectors],
        index_specs: Sequence[IndexSpec],
    ) -> CollectionIndex:
        """Return an index of `regions`, which need not be stored."""
        collection_index = cls()
        collection_index._indexes = {index_spec: index_spec.build() for index_spec in index_specs}
        collection_index._append(
            [], regions, [index_spec.encode_regions(vectors) for index_spec in index_specs]
        )
        return collection_index

    def load_from_database(
        self,
        database: Database,
        collection: Collection,
        index_specs: Sequence[IndexSpec] = (),
        progress: Callable[[int, int], None] = lambda *_: None,
    ) -> None:
        """Fill an empty instance from SQL, in short transactions.

        Concurrent changes are in the change log after `collection.revision`, and are read again.
        """
        self.revision = collection.revision
        self._indexes = {index_spec: index_spec.build() for index_spec in index_specs}
        with database.begin_read_committed() as connection:
            keys = list_image_keys(connection, collection.key)
        for batch_index, batch in enumerate(batched(keys, _BATCH_SIZE)):
            progress(batch_index * _BATCH_SIZE, len(keys))
            with database.begin_snapshot_read() as connection:
                rows = self._load_image_rows(connection, collection, batch)
            self._append(batch, *rows)

    def state_dict(self) -> StateDict:
        indexes: StateDict = {
            index_spec.snapshot_key: index.state_dict()
            for index_spec, index in self._indexes.items()
        }
        return {"region_table": self.region_table.state_dict(), "indexes": indexes}

    def load_snapshot(self, file: IO[bytes], revision: int) -> None:
        """Fill an empty instance from a snapshot. Raise `ValueError` if `file` is unusable."""
        state = map_snapshot(file)
        self.region_table.load_state_dict(get_nested_state(state, "region_table"))
        self.revision = revision
        self.snapshot_state = SnapshotState.MAPPED
        self.snapshot_row_count = len(self.region_table)
        self._snapshot_indexes = get_nested_state(state, "indexes")

    @property
    def index_names(self) -> set[str]:
        return {index_spec.name for index_spec in self._indexes}

    @property
    def catalog(self) -> TableCatalog:
        return TableCatalog(self.region_table)

    def get_vector_index(self, index_spec: IndexSpec) -> VectorSearch:
        return cast("VectorSearch", self._indexes[index_spec])

    def get_local_index(self, index_spec: IndexSpec) -> LocalFeatureSearch:
        return cast("LocalFeatureSearch", self._indexes[index_spec])

    def get_contour_index(self, index_spec: IndexSpec) -> ContourSearch:
        return cast("ContourSearch", self._indexes[index_spec])

    def as_exact(self) -> CollectionIndex:
        """Return a view whose indexes search exhaustively. It is valid while `lock` is held."""
        exact = copy(self)
        exact._indexes = {
            index_spec: index.as_exact() for index_spec, index in self._indexes.items()
        }
        return exact

    def has_indexes(self, index_specs: Iterable[IndexSpec]) -> bool:
        """Return whether all of `index_specs` are open or in the snapshot."""
        return all(
            index_spec in self._indexes or index_spec.snapshot_key in self._snapshot_indexes
            for index_spec in index_specs
        )

    def can_serve(self, collection: Collection, index_specs: Sequence[IndexSpec]) -> bool:
        self._last_use_times |= dict.fromkeys(index_specs, time.monotonic())
        is_up_to_date = self.revision >= collection.revision and not self._is_partially_updated
        return is_up_to_date and all(index_spec in self._indexes for index_spec in index_specs)

    def apply_change_log(self, database: Database, collection: Collection) -> bool:
        """Apply the change log. Return False if the instance must be reloaded instead."""
        with self._change_log_lock:
            is_mostly_deleted = self.region_table.deleted_count > max(
                len(self.region_table) // 2, _BATCH_SIZE
            )
            if self._is_partially_updated or (is_mostly_deleted and not collection.snapshot):
                return False
            if self.revision >= collection.revision:
                return True
            with database.begin_snapshot_read() as connection:
                latest = collections.get_collection_by_key(
                    connection, collection.key, collection.name
                )
                changed = list_changed_image_keys(connection, latest, self.revision)
            if changed is None:
                return False
            # No connection is held while the write lock waits for searches, which can need one.
            self._evict_indexes(latest)
            for batch in batched(changed, _BATCH_SIZE):
                with database.begin_snapshot_read() as connection:
                    rows = self._load_image_rows(connection, latest, batch)
                self._append(batch, *rows)
            self.revision = latest.revision
            return True

    def open_index(self, database: Database, collection: Collection, index_spec: IndexSpec) -> None:
        """Load the index from the snapshot if that has it, and the remaining rows from SQL."""

        def add_rows(index: Index, first: int, stop: int) -> int:
            keys = self.region_table.region_keys.values[first:stop].tolist()
            with database.begin_snapshot_read() as connection:
                index.add(_load_encoded_vectors(connection, collection, keys, [index_spec])[0])
            return stop

        if index_spec in self._indexes:
            return
        with self._open_lock:
            if index_spec not in self._indexes:
                index, row_count = self._restore_index(index_spec)
                while row_count + _BATCH_SIZE < len(self.region_table):
                    row_count = add_rows(index, row_count, row_count + _BATCH_SIZE)
                with self._change_log_lock:
                    add_rows(index, row_count, len(self.region_table))
                    self._indexes = self._indexes | {index_spec: index}
                    self._last_use_times[index_spec] = time.monotonic()
                    self._evict_superseded_indexes(collection, index_spec)

    def find_inconsistencies(self, database: Database, collection: Collection) -> list[str]:
        """Return the differences from the database. No other thread may use the instance."""
        with database.begin_maintenance_read() as connection:
            latest = collections.get_collection_by_key(connection, collection.key, collection.name)
            changed = list_changed_image_keys(connection, latest, self.revision)
            if changed is None:
                return ["The change log does not reach back to the snapshot."]
            for batch in batched(changed, _BATCH_SIZE):
                self._append(batch, *self._load_image_rows(connection, latest, batch))
            flat_indexes = {
                index_spec: index
                for index_spec, index in self._indexes.items()
                if isinstance(index, FlatIndex)
            }
            extra_count = len(self.region_table) - self.region_table.deleted_count
            incorrect_count = 0
            for batch in batched(list_image_keys(connection, latest.key), _BATCH_SIZE):
                regions = list_image_regions(connection, batch)
                keys = [region.key for region in regions]
                rows = self.region_table.find_rows(np.array(keys, np.int64))
                is_correct = self.region_table.matches_regions(rows, regions)
                encoded = _load_encoded_vectors(connection, latest, keys, list(flat_indexes))
                for index, vectors in zip(flat_indexes.values(), encoded, strict=True):
                    is_correct &= _match_vectors(index, rows.clip(0), vectors)
                extra_count = extra_count - int((rows >= 0).sum())
                incorrect_count = incorrect_count + int((~is_correct).sum())
        counts = {"lacks or misstates": incorrect_count, "holds deleted": extra_count}
        return [
            f"The index {problem} regions: {count}." for problem, count in counts.items() if count
        ]

    def _restore_index(self, index_spec: IndexSpec) -> tuple[Index, int]:
        """Return the index from the snapshot, or an empty one, and its row count."""
        if index_spec.snapshot_key in self._snapshot_indexes:
            try:
                (index := index_spec.build()).load_state_dict(
                    get_nested_state(self._snapshot_indexes, index_spec.snapshot_key)
                )
            except ValueError as error:
                log.warning(
                    "Index %s in snapshot %s: %s", index_spec.name, self.snapshot_name, error
                )
                self.snapshot_state = SnapshotState.CORRUPT
            else:
                return index, self.snapshot_row_count
        return index_spec.build(), 0

    def _evict_superseded_indexes(self, collection: Collection, opened: IndexSpec) -> None:
        """Evict the older versions of `opened` now, unless a search requests them again.

        Opening an older model's index keeps that model's others, which its search needs too.
        """
        superseded_specs = [
            index_spec
            for index_spec in self._indexes
            if index_spec.name == opened.name and index_spec.model_version < opened.model_version
        ]
        for index_spec in superseded_specs:
            self._last_use_times.pop(index_spec, None)
        if superseded_specs:
            self._evict_indexes(collection)

    def _evict_indexes(self, collection: Collection) -> None:
        newest = {
            index_spec.name: index_spec
            for index_spec in sorted(self._indexes, key=lambda index_spec: index_spec.model_version)
        }
        min_use_time = time.monotonic() - STALE_INDEX_TTL_SECONDS
        evicted_specs = [
            index_spec
            for index_spec in self._indexes
            if not _is_stored(collection, index_spec)
            or (
                index_spec != newest[index_spec.name]
                and self._last_use_times.get(index_spec, 0) < min_use_time
            )
        ]
        if evicted_specs:
            with self.lock.acquire_write():
                self._indexes = {
                    index_spec: index
                    for index_spec, index in self._indexes.items()
                    if index_spec not in evicted_specs
                }

    def _load_image_rows(
        self, connection: Connection, collection: Collection, image_keys: Sequence[int]
    ) -> tuple[list[RegionRecord], list[list[Array | None]]]:
        regions = list_image_regions(connection, image_keys)
        keys = [region.key for region in regions]
        return regions, _load_encoded_vectors(connection, collection, keys, list(self._indexes))

    def _append(
        self,
        deleted_image_keys: Sequence[int],
        regions: Sequence[RegionRecord],
        encoded: Sequence[Sequence[Array | None]],
    ) -> None:
        with self.lock.acquire_write():
            self._is_partially_updated = True  # stays set after an error, which forces a reload
            self.region_table.mark_deleted(deleted_image_keys)
            self.region_table.add(regions)
            for index, vectors in zip(self._indexes.values(), encoded, strict=True):
                index.add(vectors)
            self._is_partially_updated = False


def _match_vectors(index: FlatIndex, rows: Array, vectors: Sequence[Array | None]) -> Array:
    triples = zip(index.get_vectors(rows), index.placeholder_mask[rows], vectors, strict=True)
    return np.array(
        [
            is_placeholder if expected is None else np.abs(actual - expected).max() < 1e-3
            for actual, is_placeholder, expected in triples
        ]
    )


def _is_stored(collection: Collection, index_spec: IndexSpec) -> bool:
    return get_descriptor_config(collection).signatures.issuperset(index_spec.signatures)


def require_stored_signatures(
    connection: Connection, collection: Collection, signatures: Sequence[str]
) -> None:
    latest = collections.get_collection_by_key(connection, collection.key, collection.name)
    if not get_descriptor_config(latest).signatures.issuperset(signatures):
        raise UnavailableError("changed", "The collection's descriptors changed.", "Try again.")


def _load_encoded_vectors(
    connection: Connection,
    collection: Collection,
    keys: Sequence[int],
    index_specs: Sequence[IndexSpec],
) -> list[list[Array | None]]:
    """Return, for each index, each region's vector: None if it is deleted or not yet embedded."""
    if not index_specs:
        return []
    signatures = sorted(
        {signature for index_spec in index_specs for signature in index_spec.signatures}
    )
    require_stored_signatures(connection, collection, signatures)
    all_vectors = get_vectors(connection, keys, signatures)
    stored = {key: region_vectors for key, region_vectors in all_vectors.items() if region_vectors}
    by_key = (
        dict(zip(stored, index_spec.encode_regions(list(stored.values())), strict=True))
        for index_spec in index_specs
    )
    return [[vectors.get(key) for key in keys] for vectors in by_key]
