"""Reading, listing, changing and deleting stored images."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from shapeseek.core.types import Id
from shapeseek.replies import ImageView
from shapeseek.services.bibliography.front_pages import fill_if_unread
from shapeseek.services.collections.changes import begin_audited_change, merge_metadata
from shapeseek.services.collections.image_updates import ImageFields, update_image
from shapeseek.services.collections.paging import Page, PageRequest, paginate_keys
from shapeseek.services.collections.regions import RegionChange
from shapeseek.services.context.lookup import require_found, require_image
from shapeseek.services.context.serializers import serialize_images
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.training.retained_voters import retain_image_voters
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import get_images_by_id, get_images_by_key
from shapeseek.storage.repositories.rows import delete_rows


class ImageChange(RegionChange):
    document: Id | None = None


def get_image(storage: StorageContext, name: str, id: str) -> ImageView:
    with storage.database.begin_snapshot_read() as connection:
        image = require_image(connection, collections.get_collection(connection, name), id)
        return serialize_images(connection, [image])[0]


def list_images(
    service: ServiceContext, name: str, condition: dict[str, Any] | None, request: PageRequest
) -> Page[ImageView]:
    """List the images with a region that passes the filter `condition`, oldest first."""
    with service.index_cache.acquire_for_read(service.get_collection(name)) as collection_index:
        page = paginate_keys(collection_index.catalog, "image", condition, request)
    with service.database.begin_snapshot_read() as connection:
        images = get_images_by_key(connection, page.rows)
        return Page(serialize_images(connection, images), page.total, page.next_cursor)


def change_image(service: ServiceContext, name: str, id: str, change: ImageChange) -> ImageView:
    while True:  # repeats only after a concurrent write
        with service.database.begin_snapshot_read() as connection:
            collection = collections.get_collection(connection, name)
            image = require_image(connection, collection, id)
        fields = ImageFields(
            document=change.document if "document" in change.model_fields_set else image.document,
            label=change.label if "label" in change.model_fields_set else image.label,
            metadata=merge_metadata(image.metadata, change.metadata),
            is_expirable=image.is_expirable and not change.label,
        )
        if response := update_image(service, collection, image, fields):
            is_moved = fields.document not in (None, image.document)
            return fill_if_unread(service, collection, response) if is_moved else response


def delete_image(storage: StorageContext, name: str, id: str) -> None:
    change = begin_audited_change(storage, name, "delete-image", id)
    with change as (connection, collection, files_to_delete):
        files_to_delete.names += delete_image_rows(connection, collection, [id])


def delete_image_rows(
    connection: Connection, collection: Collection, ids: Sequence[str]
) -> list[str]:
    """Delete the images `ids` and log the change. Returns the names of their files."""
    images_by_id = get_images_by_id(connection, collection.key, ids)
    images = [require_found(images_by_id.get(id), "image", id, collection) for id in ids]
    image_keys = [image.key for image in images]
    retain_image_voters(connection, collection, image_keys)
    delete_rows(connection, tables.images, image_keys)
    log_change(connection, collection, image_keys)
    return [name for image in images for name in image.file_names]
