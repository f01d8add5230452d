"""Bounded samples of a collection's labeled images."""

from collections.abc import Sequence

from sqlalchemy import Connection, Text, case, cast, func, select

from shapeseek.storage.tables import images, regions

_region_label = func.coalesce(regions.c.label, case((regions.c.inherits_label, images.c.label)))


def sample_defect_image_keys(
    connection: Connection, collection_key: int, good_label: str, limit: int
) -> list[int]:
    """Return images with another label than `good_label`, evenly by class and by content hash."""
    pairs = (
        select(images.c.key, images.c.content, _region_label.label("name"))
        .join_from(images, regions)
        .where(images.c.collection_key == collection_key, _region_label != good_label)
        .distinct()
        .subquery()
    )
    rank = func.row_number().over(partition_by=pairs.c.name, order_by=pairs.c.content)
    query = select(pairs.c.key).order_by(rank, pairs.c.content).limit(limit)
    return list(dict.fromkeys(connection.scalars(query)))


def find_corrected_image_keys(
    connection: Connection, collection_key: int, good_label: str, limit: int
) -> Sequence[int]:
    """Return the newest images with `good_label` whose metadata may record a rejection.

    The JSON is matched as text, so the caller must check the fields.
    """
    metadata = cast(images.c.metadata, Text)
    query = (
        select(images.c.key)
        .join_from(images, regions)
        .where(images.c.collection_key == collection_key, _region_label == good_label)
        .where(metadata.like('%"anomaly_score"%'), metadata.like('%"defect":%true%'))
        .distinct()
    )
    return connection.scalars(query.order_by(images.c.key.desc()).limit(limit)).all()
