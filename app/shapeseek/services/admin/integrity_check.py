"""Check the database, file store and indexes for consistency, and repair what can be rebuilt."""

import re
import time
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

from sqlalchemy import func, select

from shapeseek.cache.index_cache import get_snapshot_path
from shapeseek.core.errors import InvalidInputError, NotFoundError
from shapeseek.features.registry import NEURAL
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.recompute import recompute_image
from shapeseek.services.indexing.snapshot_builder import check_snapshot
from shapeseek.services.inspection.integrity import check_anomaly_versions
from shapeseek.storage import tables
from shapeseek.storage.array_files import UNPACK_ERRORS
from shapeseek.storage.database import Database
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.files.file_copy import ProgressCallback
from shapeseek.storage.files.file_groups import hash_stored_file, list_file_names, list_search_files
from shapeseek.storage.repositories import collections, models
from shapeseek.storage.repositories.collections import Collection, ModelInfoUpdate
from shapeseek.storage.repositories.images import (
    ImageRecord,
    get_images_by_key,
    list_image_keys,
    list_images_without_vectors,
)
from shapeseek.storage.repositories.pending_embeddings import delete_unusable_vectors

_MIN_ORPHAN_AGE_SECONDS = 3600  # a newer unreferenced file may be an upload in progress
_IMAGE_BATCH_SIZE = 100
_ORIGINAL_NAME = re.compile(r"[0-9a-f]{16}/[0-9a-f]/[0-9a-f]{32}(\.mask)?")
_UNTRAINED_MODEL_INFO: ModelInfoUpdate = {
    "revision": 0,
    "regions": 0,
    "learners": [],
    "snapshot": None,
}


class IntegrityIssue(NamedTuple):
    is_repaired: bool
    text: str


def check_integrity(
    service: ServiceContext, show_progress: ProgressCallback, *, remove_strays: bool = False
) -> Iterator[IntegrityIssue]:
    """Yield each issue. `remove_strays` deletes orphaned files. A server may be running."""
    if database_errors := service.database.check_integrity():
        yield from (
            IntegrityIssue(False, f"The database is damaged: {line}") for line in database_errors
        )
        yield IntegrityIssue(False, "Nothing else was checked. Restore a backup.")
        return
    yield from _check_files(service.database, service.files, remove_strays)
    yield from _check_saved_searches(service.database, service.files)
    with service.database.begin_read_committed() as connection:
        all_collections = collections.list_collections(connection)
    for collection in all_collections:
        issues = [
            *_check_images(service, collection, show_progress),
            *_check_model(service.database, collection),
            *map(IntegrityIssue._make, check_anomaly_versions(service.database, collection)),
        ]
        messages = check_snapshot(service, service.get_collection(collection.name))
        issues += (IntegrityIssue(True, message) for message in messages)
        yield from (
            IntegrityIssue(repaired, f"{collection.name}: {text}") for repaired, text in issues
        )


def _check_files(
    database: Database, files: FileStore, remove_strays: bool
) -> Iterator[IntegrityIssue]:
    """Rows are read before and after the listing, so that a concurrent write is no issue."""
    with database.begin_maintenance_read() as connection:
        names_before = list_file_names(connection)
    modification_times = dict(files.list_files())
    with database.begin_maintenance_read() as connection:
        names_after = list_file_names(connection)
        all_collections = collections.list_collections(connection)
        newest_image_time = connection.scalar(select(func.max(tables.images.c.created))) or 0
    snapshot_prefixes = {get_snapshot_path(collection) for collection in all_collections}
    collection_prefixes = {collection.storage_prefix for collection in all_collections}
    if missing := [name for name in names_before & names_after if name not in modification_times]:
        yield IntegrityIssue(False, f"Missing files: {len(missing)}, such as {min(missing)}.")
    orphaned_names = [
        name
        for name, modified in modification_times.items()
        if name not in names_after
        and name not in names_before
        and modified < time.time() - _MIN_ORPHAN_AGE_SECONDS
        if name.rpartition("/")[0] not in snapshot_prefixes
    ]
    foreign_names = {
        name
        for name in orphaned_names
        if _ORIGINAL_NAME.fullmatch(name)
        if name.partition("/")[0] not in collection_prefixes
        or modification_times[name] > newest_image_time
    }
    if foreign_names:
        yield IntegrityIssue(
            False,
            "Unreferenced originals that belong to an unknown collection, or are newer than every "
            f"image in this database: {len(foreign_names)}, such as {min(foreign_names)}. They "
            "were kept, since a newer database may reference them. If none does, delete them.",
        )
    if orphaned_names := [name for name in orphaned_names if name not in foreign_names]:
        # Only on request: if the database is older than the store, they are the only copies.
        summary = f"Orphaned files: {len(orphaned_names)}, such as {min(orphaned_names)}."
        if remove_strays:
            files.delete(*orphaned_names)
        hint = "They were removed." if remove_strays else "--remove-strays deletes them."
        yield IntegrityIssue(remove_strays, f"{summary} {hint}")


def _check_saved_searches(database: Database, files: FileStore) -> Iterator[IntegrityIssue]:
    with database.begin_snapshot_read() as connection:
        groups = list(list_search_files(connection))
    states = {
        group: group.get_state([hash_stored_file(files, name) for name in group.names])
        for group in groups
    }
    # Read again, since a search that was deleted meanwhile is no issue.
    with database.begin_snapshot_read() as connection:
        groups = list(list_search_files(connection))
    for group in groups:
        if (state := states.get(group, "intact")) != "intact":
            hint = f"Copy {group.names[0]} from a backup into the file store."
            yield IntegrityIssue(False, f"A file of {group.owner} is {state}. {hint}")


def _check_images(
    service: ServiceContext, collection: Collection, show_progress: ProgressCallback
) -> Iterator[IntegrityIssue]:
    if neural_spec := get_descriptor_config(collection).current.get(NEURAL.name):
        with service.database.begin_write() as connection:
            collections.lock_collection(connection, collection)
            delete_unusable_vectors(connection, collection.key, neural_spec.signature)
    with service.database.begin_snapshot_read() as connection:
        config = get_descriptor_config(
            collections.get_collection_by_key(connection, collection.key)
        )
        specs = [spec for spec in config.current.values() if spec.name not in config.outdated]
        keys = list_image_keys(connection, collection.key)
        signatures = [spec.signature for spec in specs]
        incomplete_keys = set(list_images_without_vectors(connection, collection.key, signatures))
    done_count = 0
    for batch in batched(keys, _IMAGE_BATCH_SIZE):
        with service.database.begin_read_committed() as connection:
            images = get_images_by_key(connection, batch)
        for image in images:
            if message := _check_image_files(service, image):
                yield IntegrityIssue(False, message)
            elif image.key in incomplete_keys:
                try:
                    recompute_image(service, collection, image.key, specs)
                    yield IntegrityIssue(True, f"{image.id}: its vectors were missing.")
                except InvalidInputError as error:
                    yield IntegrityIssue(False, str(error))
        done_count += len(batch)
        show_progress(done_count, len(keys))


def _check_image_files(service: ServiceContext, image: ImageRecord) -> str | None:
    try:
        read_verified_source(service, image)
    except NotFoundError as error:
        with service.database.begin_read_committed() as connection:
            current_rows = get_images_by_key(connection, [image.key])
        if any(row.file == image.file for row in current_rows):  # not deleted or repaired meanwhile
            return str(error)
    return None


def _check_model(database: Database, collection: Collection) -> Iterator[IntegrityIssue]:
    with database.begin_write() as connection:
        latest = collections.lock_collection(connection, collection)
        try:
            if not latest.model["version"] or models.load_model(connection, latest) is not None:
                return
        except UNPACK_ERRORS:
            pass
        if not latest.settings["frozen"]:  # an empty model is stale, so it is retrained
            models.save_model(connection, latest, {}, _UNTRAINED_MODEL_INFO)
    if latest.settings["frozen"]:
        yield IntegrityIssue(
            False, "its frozen model is damaged. Restore a backup, or unfreeze it and check again."
        )
    else:
        yield IntegrityIssue(True, "its model was damaged, and will be retrained.")
