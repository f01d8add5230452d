"""The vectors of deleted regions that a frozen model votes with. Unfreezing deletes them."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from sqlalchemy import Connection, func, literal, select

from shapeseek.storage.tables import regions, vectors
from shapeseek.storage.tables import retained_vectors as retained

_BATCH_SIZE = 5000


class RetainedRegion(NamedTuple):
    kind: str
    vectors: dict[str, bytes]  # by signature


def retain_vectors(connection: Connection, collection_key: int, region_keys: Sequence[int]) -> None:
    rows = select(literal(collection_key), vectors, regions.c.kind).join_from(vectors, regions)
    names = "collection_key", *vectors.c.keys(), "kind"
    for batch in batched(region_keys, _BATCH_SIZE):
        connection.execute(
            retained.insert().from_select(names, rows.where(regions.c.key.in_(batch)))
        )


def count_retained_vectors(connection: Connection, collection_key: int) -> int:
    query = select(func.count()).where(retained.c.collection_key == collection_key)
    return connection.scalar(query) or 0


def load_retained_regions(connection: Connection, collection_key: int) -> dict[int, RetainedRegion]:
    columns = retained.c["region_key", "kind", "signature", "data"]
    query = (
        select(*columns).filter_by(collection_key=collection_key).order_by(retained.c.region_key)
    )
    regions_by_key: dict[int, RetainedRegion] = {}
    for key, kind, signature, data in connection.execute(query):
        regions_by_key.setdefault(key, RetainedRegion(kind, {})).vectors[signature] = data
    return regions_by_key


def delete_retained_vectors(connection: Connection, collection_key: int) -> None:
    connection.execute(retained.delete().filter_by(collection_key=collection_key))
