"""The query for the images that a collection gained after some time."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from shapeseek.storage.tables import images


def list_added_image_keys(
    connection: Connection, collection_key: int, since: float
) -> Sequence[int]:
    """Return the keys of the images that were stored at or after the Unix time `since`."""
    query = select(images.c.key).filter_by(collection_key=collection_key)
    return connection.scalars(query.where(images.c.created >= since)).all()
