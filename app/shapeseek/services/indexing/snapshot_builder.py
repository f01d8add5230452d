"""Building a large collection's snapshot.

A snapshot is built from SQL alone, with the latest model. So one build chooses the index types,
applies a new model, reclaims space and erases deleted rows. In the distributed index, a snapshot is
a set of tables, and only those that a new model or a change of shards has outdated are built.
"""

import secrets
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from shapeseek.cache.collection_index import CollectionIndex, SnapshotState
from shapeseek.cache.index_cache import IndexCache, get_snapshot_path
from shapeseek.cache.model_cache import ModelCache
from shapeseek.core.spill import spill_to_directory
from shapeseek.index import snapshot_format
from shapeseek.index.factory import IndexSpec
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.distributed_tables import update_distributed_tables
from shapeseek.services.indexing.index_specs import list_index_specs
from shapeseek.services.indexing.snapshot_publishing import publish_snapshot
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection, Snapshot


def build_snapshot(
    service: ServiceContext,
    collection: Collection,
    index_names: Sequence[str] = (),
    progress: Callable[[int, int], None] = lambda *_: None,
) -> None:
    """Write and publish a snapshot, or remove it if the collection has become small."""
    start_time = time.time()
    previous = collection.snapshot
    index_names = [*index_names, *(previous["indexes"] if previous else ())]
    with service.database.begin_read_committed() as connection:
        region_count = collections.count_contents(connection, collection)["regions"]
    is_large = 2 * region_count >= service.settings.snapshot_regions
    newest = replace(collection, model=collection.model | {"snapshot": None})
    # A separate cache, because the model that this process searches with must not change yet.
    specs = list_index_specs(ModelCache(service.database).get_model(newest), newest, index_names)
    name = f"{collection.storage_prefix}-{secrets.token_hex(6)}"
    if index := service.distributed_index:
        index.build_tables(
            collection,
            specs,
            lambda count: progress(min(count, region_count), region_count),
            is_approximate=is_large,
        )
    elif is_large:
        _write_snapshot_file(service, collection, name, specs, progress)
    if not is_large:
        return publish_snapshot(service, collection, None)
    snapshot: Snapshot = {
        "name": name,
        "previous": collection.snapshot_name,
        "revision": collection.revision,
        "model": collection.model["version"],
        "indexes": sorted({*index_names, *(spec.name for spec in specs)}),
        "time": start_time,
        "seconds": time.time() - start_time,
    }
    return publish_snapshot(service, collection, snapshot)


def _write_snapshot_file(
    service: ServiceContext,
    collection: Collection,
    name: str,
    index_specs: Sequence[IndexSpec],
    progress: Callable[[int, int], None],
) -> None:
    with tempfile.TemporaryFile(dir=service.settings.data) as file:
        with spill_to_directory(service.settings.data):
            collection_index = CollectionIndex(name)
            collection_index.load_from_database(service.database, collection, index_specs, progress)
            snapshot_format.write_snapshot(file, collection_index.state_dict())
        del collection_index  # frees the disk space of its arrays before the file is copied
        service.files.put({get_snapshot_path(collection, name): file})


def check_snapshot(service: ServiceContext, collection: Collection) -> list[str]:
    """Return the problems found. Rebuild a snapshot that has any."""
    if not isinstance(service.index_cache, IndexCache):
        return _check_distributed_tables(service, collection)
    if collection.snapshot is None:
        return []
    collection_index = service.index_cache.load_snapshot(collection)
    if collection_index.snapshot_state is SnapshotState.MAPPED:
        index_names = collection.snapshot["indexes"]
        model = ModelCache(service.database).get_model(collection)
        for index_spec in list_index_specs(model, collection, index_names):
            if collection_index.has_indexes([index_spec]):
                collection_index.open_index(service.database, collection, index_spec)
    if collection_index.snapshot_state is SnapshotState.CORRUPT:
        problems = ["The snapshot is missing or damaged."]
    else:
        problems = collection_index.find_inconsistencies(service.database, collection)
    if problems:
        build_snapshot(service, collection)
    return problems


def _check_distributed_tables(service: ServiceContext, collection: Collection) -> list[str]:
    index = service.distributed_index
    assert index
    index_names = sorted(update_distributed_tables(service, collection).index_names)
    if names := index.discard_miscounted_tables(collection):
        build_snapshot(service, collection, index_names)
    return [f"The index table {name} lacks rows, or has extra ones." for name in names]
