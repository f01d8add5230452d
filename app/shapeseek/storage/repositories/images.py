"""Queries on images."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, bindparam, exists, or_, select

from shapeseek.storage.repositories.rows import KEYS_PARAMETER, select_by_keys
from shapeseek.storage.tables import documents, images, regions, vectors


class ImageRecord(NamedTuple):
    """A row of `images`, under the columns' names, with its document's id and metadata."""

    key: int
    collection_key: int
    document_key: int | None
    id: str
    label: str | None
    metadata: dict[str, Any]
    content: str  # the content hash
    file: str
    mask_file: str | None
    media_type: str
    bytes: int
    pages: int
    skipped: list[Any]
    cut: dict[str, Any]  # serialized `SegmentationOptions`
    created: float
    is_expirable: bool
    document: str | None
    document_metadata: dict[str, Any] | None

    @property
    def file_names(self) -> list[str]:
        """The names of the original and of its mask, if it has one, in the file store."""
        return [name for name in (self.file, self.mask_file) if name]


_IN_COLLECTION = images.c.collection_key == bindparam("collection")
_IMAGES = select(images, documents.c.id, documents.c.metadata).outerjoin(documents)
_IMAGE_BY_ID = _IMAGES.where(_IN_COLLECTION, images.c.id == bindparam("id"))
_IMAGES_BY_ID = _IMAGES.where(_IN_COLLECTION, images.c.id.in_(KEYS_PARAMETER))
_IMAGES_BY_KEY = _IMAGES.where(images.c.key.in_(KEYS_PARAMETER)).order_by(images.c.key)
_IMAGES_BY_HASH = _IMAGES.where(_IN_COLLECTION, images.c.content.in_(KEYS_PARAMETER))
_IMAGES_BY_DOCUMENT = _IMAGES.where(images.c.document_key.in_(KEYS_PARAMETER)).order_by(
    images.c.key
)


def _select_images(
    connection: Connection, query: Executable, keys: Sequence[int | str], **parameters: object
) -> list[ImageRecord]:
    return [ImageRecord._make(row) for row in select_by_keys(connection, query, keys, **parameters)]


def list_document_images(connection: Connection, document_keys: Sequence[int]) -> list[ImageRecord]:
    return _select_images(connection, _IMAGES_BY_DOCUMENT, document_keys)


def find_image(connection: Connection, collection_key: int, id: str) -> ImageRecord | None:
    row = connection.execute(_IMAGE_BY_ID, {"collection": collection_key, "id": id}).first()
    return ImageRecord._make(row) if row else None


def find_images_by_hash(
    connection: Connection, collection_key: int, content_hashes: Sequence[str]
) -> list[ImageRecord]:
    return _select_images(connection, _IMAGES_BY_HASH, content_hashes, collection=collection_key)


def get_images_by_key(connection: Connection, keys: Sequence[int]) -> list[ImageRecord]:
    return _select_images(connection, _IMAGES_BY_KEY, keys)


def get_images_by_id(
    connection: Connection, collection_key: int, ids: Sequence[str]
) -> dict[str, ImageRecord]:
    records = _select_images(connection, _IMAGES_BY_ID, ids, collection=collection_key)
    return {image.id: image for image in records}


def list_image_keys(connection: Connection, collection_key: int) -> list[int]:
    query = select(images.c.key).filter_by(collection_key=collection_key)
    return sorted(connection.scalars(query))


def list_next_image_keys(
    connection: Connection, collection_key: int, after: int, limit: int
) -> Sequence[int]:
    query = select(images.c.key).filter_by(collection_key=collection_key)
    return connection.scalars(query.where(images.c.key > after).order_by("key").limit(limit)).all()


def find_image_keys_with_label(
    connection: Connection, collection_key: int, label: str, limit: int
) -> Sequence[int]:
    """Return the images that have `label` or a region with it, ordered by content hash."""
    has_region = exists().where(regions.c.image_key == images.c.key, regions.c.label == label)
    query = select(images.c.key).where(
        images.c.collection_key == collection_key, or_(images.c.label == label, has_region)
    )
    return connection.scalars(query.order_by(images.c.content).limit(limit)).all()


def list_images_without_vectors(
    connection: Connection, collection_key: int, signatures: Sequence[str]
) -> list[int]:
    """Return the keys of the images with a region that lacks a vector for one of `signatures`."""
    query = select(images.c.key).join(regions).where(images.c.collection_key == collection_key)
    keys: set[int] = set()
    for signature in signatures:
        has_vector = exists().where(
            vectors.c.region_key == regions.c.key, vectors.c.signature == signature
        )
        keys.update(connection.scalars(query.where(~has_vector)))
    return sorted(keys)


def find_expired_images(
    connection: Connection, collection_key: int, max_count: int | None, created_before: float
) -> list[str]:
    """Return the ids of expirable images older than `created_before` or the newest `max_count`."""
    expirable = select(images.c.id).where(
        images.c.collection_key == collection_key, images.c.is_expirable
    )
    ids = set(connection.scalars(expirable.where(images.c.created < created_before)))
    if max_count:
        ids.update(connection.scalars(expirable.order_by(images.c.key.desc()).offset(max_count)))
    return list(ids)
