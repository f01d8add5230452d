"""Queries on regions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from shapeseek.storage.repositories.rows import (
    KEYS_PARAMETER,
    select_by_keys,
)
from shapeseek.storage.tables import documents, images, regions


class RegionRecord(NamedTuple):
    """A row of `regions`, with the label and metadata of its image and document."""

    key: int
    id: str
    index_on_page: int
    page: int
    x: int
    y: int
    width: int
    height: int
    kind: str
    is_whole: bool
    own_label: str | None
    own_metadata: dict[str, Any]
    image_key: int
    image_id: str
    content_hash: str
    image_label: str | None
    image_metadata: dict[str, Any]
    document: str | None
    document_metadata: dict[str, Any] | None
    outline: list[list[int]] | None = None
    inherits_label: bool = True

    @property
    def box(self) -> list[int]:
        return [self.x, self.y, self.width, self.height]

    @property
    def label(self) -> str | None:
        return self.own_label or (self.image_label if self.inherits_label else None)

    @property
    def group(self) -> str:
        """The cross-validation group: the region's document or, if it has none, its image."""
        return self.document or f"\0{self.image_id}"

    @property
    def metadata(self) -> dict[str, Any]:
        return (self.document_metadata or {}) | self.image_metadata | self.own_metadata


_REGIONS = select(
    *regions.c["key", "id", "place", "page", "x", "y", "width", "height", "kind", "whole"],
    *regions.c["label", "metadata"],
    *images.c["key", "id", "content", "label", "metadata"],
    *documents.c["id", "metadata"],
    *regions.c["outline", "inherits_label"],
).select_from(regions.join(images).outerjoin(documents))
_REGIONS_BY_KEY = _REGIONS.where(regions.c.key.in_(KEYS_PARAMETER))
_REGIONS_BY_IMAGE = _REGIONS.where(regions.c.image_key.in_(KEYS_PARAMETER))
# `+ 0` keeps SQLite from scanning all of the collection's images to find a few regions.
_REGIONS_BY_ID = _REGIONS.where(
    images.c.collection_key + 0 == bindparam("collection"), regions.c.id.in_(KEYS_PARAMETER)
)


def find_region(connection: Connection, collection_key: int, id: str) -> RegionRecord | None:
    return get_regions_by_id(connection, collection_key, [id]).get(id)


def get_regions_by_id(
    connection: Connection, collection_key: int, ids: Sequence[str]
) -> dict[str, RegionRecord]:
    rows = select_by_keys(connection, _REGIONS_BY_ID, ids, collection=collection_key)
    return {region.id: region for region in map(RegionRecord._make, rows)}


def get_regions_by_key(connection: Connection, keys: Sequence[int]) -> dict[int, RegionRecord]:
    return {
        row[0]: RegionRecord._make(row) for row in select_by_keys(connection, _REGIONS_BY_KEY, keys)
    }


def list_image_regions(connection: Connection, image_keys: Sequence[int]) -> list[RegionRecord]:
    rows = map(RegionRecord._make, select_by_keys(connection, _REGIONS_BY_IMAGE, image_keys))
    return sorted(rows, key=lambda region: (region.image_key, region.page, region.index_on_page))


def sample_region_keys(connection: Connection, collection_key: int, limit: int) -> list[int]:
    """Return the first `limit` keys by content hash, so ids and insertion order have no effect."""
    query = select(images.c.key, images.c.content).filter_by(collection_key=collection_key)
    first_images = query.order_by(images.c.content).limit(limit).subquery()
    columns = select(first_images.c.content, *regions.c["page", "place", "key"])
    rows = connection.execute(
        columns.join_from(first_images, regions, regions.c.image_key == first_images.c.key)
    )
    return [key for *_, key in sorted(map(tuple, rows))[:limit]]
