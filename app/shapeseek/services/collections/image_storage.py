"""Committing extracted images: their files, rows, regions and vectors."""

import time
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from shapeseek.core.metrics import time_stage
from shapeseek.core.principal import Principal
from shapeseek.extraction.pipeline import ExtractionResult, ImageInput
from shapeseek.extraction.scheduling import is_in_query
from shapeseek.patents.front_page import FrontPage
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.replies import ImageView
from shapeseek.services.bibliography.front_pages import store_front_page
from shapeseek.services.collections.image_updates import ImageFields
from shapeseek.services.collections.region_rows import ImageRegions, insert_regions
from shapeseek.services.context.file_cleanup import (
    FilesToDelete,
    begin_write_with_cleanup,
    stage_files,
)
from shapeseek.services.context.originals import assign_file_names, generate_directory_name
from shapeseek.services.context.serializers import serialize_images
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.training.retained_voters import retain_image_voters
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.admin.audit_log import AuditEvent, record_events
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.documents import get_or_create_document_key
from shapeseek.storage.repositories.images import ImageRecord, get_images_by_id, get_images_by_key
from shapeseek.storage.repositories.rows import delete_rows, insert_rows
from shapeseek.storage.repositories.search.texts import insert_texts

IngestionOutcome = Literal["added", "repeat", "replaced"]
# None is a write conflict: the image under the id, or the collection's descriptors, changed after
# the image was prepared. It must be prepared again.
type StorageResult = tuple[IngestionOutcome, ImageView] | None


class PreparedImage(NamedTuple):
    """An image whose features are extracted, ready to be stored."""

    collection: Collection
    id: str
    fields: ImageFields
    source: ImageInput
    content_hash: str
    extraction: ExtractionResult
    replaced_fields: ImageFields | None  # of the image that it replaces, when that was read
    front_page: FrontPage | None = None


class _StagedImage(NamedTuple):
    image: PreparedImage
    files: dict[str, bytes]  # by name: the original, then any mask
    principal: Principal


class _GroupRolledBackError(Exception):
    """A statement failed in a transaction of several writers. Nothing of it was committed."""


def store_image(service: ServiceContext, image: PreparedImage) -> StorageResult:
    """Store `image` durably, in one transaction with concurrent adds to its collection."""
    key = image.collection.key
    staged = _name_files(service, image, generate_directory_name(image.collection))

    def count_siblings() -> int:
        """A query that stores its frame waits for none: they are suspended until it ends."""
        return 0 if is_in_query() else service.active_upload_collection_keys.count(key)

    # Each writer stores its own files, so that a large upload to S3 delays no other.
    with stage_files(service.files, staged.files):
        try:
            return service.group_committer.commit_item(
                key,
                staged,
                lambda group: _commit_images(service, group, is_shared=len(group) > 1),
                count_siblings,
            )
        except _GroupRolledBackError:
            pass
        return _commit_images(service, [staged])[0]  # alone, only the faulty image fails


def store_images(storage: StorageContext, images: Sequence[PreparedImage]) -> list[StorageResult]:
    """Store `images`, which are of one collection, in one durable transaction."""
    directory = generate_directory_name(images[0].collection)
    batch = [_name_files(storage, image, directory) for image in images]
    all_files = {name: data for staged in batch for name, data in staged.files.items()}
    with stage_files(storage.files, all_files):
        return _commit_images(storage, batch)


def _name_files(storage: StorageContext, image: PreparedImage, directory: str) -> _StagedImage:
    files = assign_file_names(directory, image.source.data, image.source.mask)
    return _StagedImage(image, files, storage.principal)


def _commit_images(
    storage: StorageContext, batch: Sequence[_StagedImage], *, is_shared: bool = False
) -> list[StorageResult]:
    with (
        time_stage("commit"),
        begin_write_with_cleanup(storage.database, storage.files) as (connection, files_to_delete),
    ):
        try:
            return _write_images(connection, batch, files_to_delete)
        except Exception as error:
            # A failure of the commit itself is not converted: it may have been applied, and a
            # retry would then delete the files of the committed rows.
            if is_shared:
                raise _GroupRolledBackError from error
            raise


def _write_images(
    connection: Connection, batch: Sequence[_StagedImage], files_to_delete: FilesToDelete
) -> list[StorageResult]:
    images = [staged.image for staged in batch]
    latest = collections.begin_change(connection, images[0].collection, len(images))
    existing = get_images_by_id(connection, latest.key, [image.id for image in images])
    index_by_id = _select_conflict_free(latest, images, existing)
    for index, staged in enumerate(batch):
        if index_by_id.get(staged.image.id) != index:
            files_to_delete.names += staged.files
    replaced = [existing[id] for id in index_by_id if id in existing]
    files_to_delete.names += [name for old_image in replaced for name in old_image.file_names]
    replaced_keys = [old_image.key for old_image in replaced]
    retain_image_voters(connection, latest, replaced_keys)
    delete_rows(connection, tables.images, replaced_keys)
    accepted = [batch[index] for index in index_by_id.values()]
    new_keys = _insert_images(connection, latest, accepted)
    changed_keys = [*new_keys, *replaced_keys]
    for key, (image, *_) in zip(new_keys, accepted, strict=True):
        if page := image.front_page:
            changed_keys += store_front_page(connection, latest, key, page, image.source.data)
    log_change(connection, latest, changed_keys)
    events = [
        AuditEvent(principal, "replace-image" if image.id in existing else "add-image", image.id)
        for image, _, principal in accepted
    ]
    record_events(connection, latest.name, events)
    results: list[StorageResult] = [None] * len(images)
    for response in serialize_images(connection, get_images_by_key(connection, new_keys)):
        outcome: IngestionOutcome = "replaced" if response["id"] in existing else "added"
        results[index_by_id[response["id"]]] = (outcome, response)
    return results


def _select_conflict_free(
    collection: Collection, images: Sequence[PreparedImage], existing: Mapping[str, ImageRecord]
) -> dict[str, int]:
    """Return, for each id, the index of the first of `images` that has no write conflict."""
    required_signatures = {spec.signature for spec in get_descriptor_config(collection).to_compute}
    index_by_id: dict[str, int] = {}
    for index, image in enumerate(images):
        stored = existing.get(image.id)
        current_fields = ImageFields.from_record(stored) if stored else None
        has_vectors = required_signatures <= image.extraction.regions[0].vectors.keys()
        if has_vectors and current_fields == image.replaced_fields:
            index_by_id.setdefault(image.id, index)
    return index_by_id


def _insert_images(
    connection: Connection, collection: Collection, batch: Sequence[_StagedImage]
) -> Sequence[int]:
    """Insert the images of `batch`, and return their keys."""
    images = [staged.image for staged in batch]
    document_keys = {
        id: get_or_create_document_key(connection, collection.key, id)
        for id in dict.fromkeys(image.fields.document for image in images)
    }
    rows = [
        {
            "collection_key": collection.key,
            "document_key": document_keys[image.fields.document],
            "id": image.id,
            "label": image.fields.label,
            "metadata": image.fields.metadata,
            "content": image.content_hash,
            "file": file_name,
            "mask_file": mask_names[0] if mask_names else None,
            "media_type": image.extraction.media_type,
            "bytes": len(image.source.data),
            "pages": image.extraction.page_count,
            "skipped": image.extraction.skipped,
            "cut": image.source.segmentation.model_dump(mode="json", exclude_defaults=True),
            "created": time.time(),
            "is_expirable": image.fields.is_expirable,
        }
        for image, (file_name, *mask_names), _ in batch
    ]
    keys = insert_rows(connection, tables.images, rows)
    metadata = {key: image.fields.metadata for key, image in zip(keys, images, strict=True)}
    insert_texts(connection, collection.key, tables.images, metadata)
    regions = [
        ImageRegions(
            image_key=key,
            image_label=image.fields.label,
            image_metadata=image.fields.metadata,
            id_seed=(image.id, image.content_hash),
            regions=image.extraction.regions,
        )
        for key, image in zip(keys, images, strict=True)
    ]
    insert_regions(connection, collection.key, regions)
    return keys
