"""The queue of model inputs. Each belongs to an empty row of `vectors`, and is deleted with it.

Functions that write need the collection's row to be locked.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, exists, func, select

from shapeseek.storage.repositories.collections import get_collection_by_key, update_model_info
from shapeseek.storage.repositories.vectors import select_region_keys
from shapeseek.storage.tables import pending_embeddings as queue
from shapeseek.storage.tables import regions, vectors

_INSERT_INPUTS = queue.insert()
_FILL_VECTOR = (
    vectors.update()
    .where(vectors.c.region_key == bindparam("key"), vectors.c.signature == bindparam("name"))
    .values(data=bindparam("vector"))
)


class EmbeddingCounts(NamedTuple):
    pending: int
    failed: int


class QueuedInput(NamedTuple):
    region_key: int
    data: bytes


def enqueue_inputs(
    connection: Connection, collection_key: int, inputs_by_region: Mapping[int, Mapping[str, bytes]]
) -> None:
    """`inputs_by_region` holds each region's model inputs by signature."""
    rows = [
        {"collection_key": collection_key, "region_key": key, "signature": signature, "data": data}
        for key, inputs in inputs_by_region.items()
        for signature, data in inputs.items()
    ]
    if rows:
        connection.execute(_INSERT_INPUTS, rows)
        set_queue_flag(connection, collection_key, True)


def set_queue_flag(connection: Connection, collection_key: int, has_pending: bool) -> None:
    collection = get_collection_by_key(connection, collection_key)
    if collection.has_pending_embeddings != has_pending:
        update_model_info(connection, collection, {"has_pending_embeddings": has_pending})


def list_pending_inputs(
    connection: Connection,
    collection_key: int,
    signature: str,
    limit: int,
    descend_from_key: int | None = None,
) -> list[QueuedInput]:
    """Return inputs that have not failed: the oldest, or the newest up to `descend_from_key`."""
    query = select(queue.c.region_key, queue.c.data).filter_by(
        collection_key=collection_key, signature=signature, is_failed=False
    )
    if descend_from_key is None:
        query = query.order_by(queue.c.region_key)
    else:
        query = query.where(queue.c.region_key <= descend_from_key)
        query = query.order_by(queue.c.region_key.desc())
    return [QueuedInput(*row) for row in connection.execute(query.limit(limit))]


def find_newest_region_key(connection: Connection, collection_key: int) -> int | None:
    query = select(func.max(queue.c.region_key)).filter_by(collection_key=collection_key)
    key: int | None = connection.scalar(query)
    return key


def count_embeddings(
    connection: Connection, collection_key: int, signature: str
) -> EmbeddingCounts:
    query = select(queue.c.is_failed, func.count()).filter_by(
        collection_key=collection_key, signature=signature
    )
    rows = connection.execute(query.group_by(queue.c.is_failed))
    counts = dict(rows.all())
    return EmbeddingCounts(counts.get(False, 0), counts.get(True, 0))


def store_embeddings(
    connection: Connection, signature: str, vectors_by_region: Mapping[int, bytes]
) -> list[int]:
    """Fill the vectors that are still queued, and return the keys of their images."""
    dequeue = queue.delete().where(
        queue.c.signature == signature, queue.c.region_key.in_(vectors_by_region)
    )
    keys = connection.scalars(dequeue.returning(queue.c.region_key)).all()
    if not keys:
        return []
    rows = [{"key": key, "name": signature, "vector": vectors_by_region[key]} for key in keys]
    connection.execute(_FILL_VECTOR, rows)
    image_keys = select(regions.c.image_key).where(regions.c.key.in_(keys)).distinct()
    return list(connection.scalars(image_keys))


def mark_failed(connection: Connection, signature: str, region_keys: Sequence[int]) -> None:
    if region_keys:
        statement = queue.update().filter_by(signature=signature).values(is_failed=True)
        connection.execute(statement.where(queue.c.region_key.in_(region_keys)))


def requeue_failed(connection: Connection, collection_key: int) -> None:
    statement = queue.update().filter_by(collection_key=collection_key, is_failed=True)
    if connection.execute(statement.values(is_failed=False)).rowcount:
        set_queue_flag(connection, collection_key, True)


def delete_unusable_vectors(connection: Connection, collection_key: int, signature: str) -> None:
    """Delete the empty vectors whose input has failed or is lost, so that they are recomputed."""
    is_pending = exists().where(
        queue.c.region_key == vectors.c.region_key,
        queue.c.signature == signature,
        ~queue.c.is_failed,
    )
    statement = vectors.delete().where(
        vectors.c.region_key.in_(select_region_keys(collection_key)),
        vectors.c.signature == signature,
        func.length(vectors.c.data) == 0,
        ~is_pending,
    )
    connection.execute(statement)
