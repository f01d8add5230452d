"""Queries on the stored descriptor vectors of regions."""

from collections.abc import Sequence

from sqlalchemy import Connection, Select, bindparam, select

from shapeseek.storage.repositories.rows import (
    KEYS_PARAMETER,
    select_by_keys,
)
from shapeseek.storage.tables import images, regions, vectors

_VECTORS = select(vectors.c.region_key, vectors.c.signature, vectors.c.data).where(
    vectors.c.region_key.in_(KEYS_PARAMETER),
    vectors.c.signature.in_(bindparam("signatures", expanding=True)),
)
_INSERT_VECTORS = vectors.insert()


def insert_vectors(connection: Connection, vectors_by_region: dict[int, dict[str, bytes]]) -> None:
    rows = [
        {"region_key": key, "signature": signature, "data": data}
        for key, region_vectors in vectors_by_region.items()
        for signature, data in region_vectors.items()
    ]
    if rows:
        connection.execute(_INSERT_VECTORS, rows)


def get_vectors(
    connection: Connection, region_keys: Sequence[int], signatures: Sequence[str]
) -> dict[int, dict[str, bytes]]:
    vectors_by_region: dict[int, dict[str, bytes]] = {key: {} for key in region_keys}
    for key, signature, data in select_by_keys(
        connection, _VECTORS, region_keys, signatures=signatures
    ):
        vectors_by_region[key][signature] = data
    return vectors_by_region


def select_region_keys(collection_key: int) -> Select[int]:
    return select(regions.c.key).join(images).where(images.c.collection_key == collection_key)


def delete_other_vectors(
    connection: Connection, collection_key: int, signatures: Sequence[str]
) -> None:
    """Delete the collection's vectors whose signature is not in `signatures`."""
    region_keys = select_region_keys(collection_key)
    conditions = vectors.c.region_key.in_(region_keys), vectors.c.signature.not_in(signatures)
    connection.execute(vectors.delete().where(*conditions))
