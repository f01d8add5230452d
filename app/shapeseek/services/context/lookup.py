"""Lookups by id that raise `NotFoundError` for a missing image, region or document."""

from sqlalchemy import Connection

from shapeseek.core.errors import NotFoundError
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.documents import DocumentRecord, find_document
from shapeseek.storage.repositories.images import ImageRecord, find_image
from shapeseek.storage.repositories.regions import RegionRecord, find_region


def require_found[Record](
    record: Record | None, resource_type: str, id: str, collection: Collection
) -> Record:
    if record is None:
        raise NotFoundError(
            f"no-such-{resource_type}",
            f"There is no {resource_type} {id!r} in collection {collection.name!r}.",
            f"GET /v1/collections/{collection.name}/{resource_type}s lists them.",
        )
    return record


def require_image(connection: Connection, collection: Collection, id: str) -> ImageRecord:
    return require_found(find_image(connection, collection.key, id), "image", id, collection)


def require_region(connection: Connection, collection: Collection, id: str) -> RegionRecord:
    return require_found(find_region(connection, collection.key, id), "region", id, collection)


def require_document(connection: Connection, collection: Collection, id: str) -> DocumentRecord:
    return require_found(find_document(connection, collection.key, id), "document", id, collection)
