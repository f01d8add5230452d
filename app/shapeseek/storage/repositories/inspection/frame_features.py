"""The cached patch features of training frames. Writes need the collection's row to be locked."""

from collections.abc import Mapping, Sequence, Set

from sqlalchemy import Connection, select, tuple_

from shapeseek.storage.tables import frame_features as features
from shapeseek.storage.tables import images

type PageKey = tuple[int, int]  # an image's key, and a page

_PAGE_KEY = tuple_(features.c.image_key, features.c.page)


def get_features(
    connection: Connection, keys: Sequence[PageKey], signature: str
) -> dict[PageKey, bytes]:
    query = select(*features.c["image_key", "page", "data"]).where(
        features.c.image_key.in_([image_key for image_key, _ in keys]),  # this uses the index
        _PAGE_KEY.in_(keys),
        features.c.signature == signature,
    )
    return {(image_key, page): data for image_key, page, data in connection.execute(query)}


def put_features(
    connection: Connection, collection_key: int, data: Mapping[PageKey, bytes], signature: str
) -> None:
    """Replace the rows of these pages, except those of images that were deleted meanwhile."""
    query = select(images.c.key).where(images.c.key.in_([image_key for image_key, _ in data]))
    image_keys = set(connection.scalars(query))
    _delete_features(connection, collection_key, list(data))
    common = {"collection_key": collection_key, "signature": signature}
    rows = [
        {**common, "image_key": image_key, "page": page, "data": page_data}
        for (image_key, page), page_data in data.items()
        if image_key in image_keys
    ]
    if rows:
        connection.execute(features.insert(), rows)


def delete_other_features(connection: Connection, collection_key: int, kept: Set[PageKey]) -> None:
    query = select(*features.c["image_key", "page"]).filter_by(collection_key=collection_key)
    stored = {(image_key, page) for image_key, page in connection.execute(query)}
    _delete_features(connection, collection_key, list(stored - kept))


def _delete_features(connection: Connection, collection_key: int, keys: Sequence[PageKey]) -> None:
    if keys:
        statement = features.delete().filter_by(collection_key=collection_key)
        connection.execute(statement.where(_PAGE_KEY.in_(keys)))
