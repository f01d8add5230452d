"""Queries on saved searches. No query returns the content of another principal's search."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from shapeseek.core.errors import NotFoundError
from shapeseek.core.principal import Principal
from shapeseek.storage.tables import searches


class SavedSearchRecord(NamedTuple):
    """A row of `searches`."""

    key: int
    id: str
    owner: str
    user: str
    collection: str
    title: str
    record: dict[str, Any]  # the query, the hits and the relevance judgments
    files: list[str]
    bytes: int
    created: float


class SavedSearchFiles(NamedTuple):
    key: int
    id: str
    files: list[str]


def _build_ownership_filter(principal: Principal) -> ColumnElement[bool]:
    return (searches.c.owner == principal.owner) & (searches.c.user == principal.user)


def get_search(
    connection: Connection, principal: Principal, id: str, *, lock: bool = False
) -> SavedSearchRecord:
    query = select(searches).where(_build_ownership_filter(principal), searches.c.id == id)
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        hint = "GET /v1/searches lists yours. Send the ShapeSeek-User that saved it."
        raise NotFoundError("no-such-search", f"You have no saved search {id!r}.", hint)
    principal.require_collection_access(row.collection)
    return SavedSearchRecord._make(row)


def sum_owner_bytes(connection: Connection, principal: Principal) -> int:
    """Sum over all of the owner's users, since a key can name any number of users."""
    query = select(func.sum(searches.c.bytes)).where(searches.c.owner == principal.owner)
    return int(connection.scalar(query) or 0)


def list_searches(
    connection: Connection,
    principal: Principal,
    collection_name: str | None,
    after: int,
    offset: int,
    limit: int,
) -> tuple[Iterator[SavedSearchRecord], int]:
    """Return a page of the searches that `principal` can access, newest first, and their count."""
    conditions = [_build_ownership_filter(principal)]
    if collection_name:
        conditions.append(searches.c.collection == collection_name)
    elif principal.collections is not None:
        conditions.append(searches.c.collection.in_(principal.collections))
    total_count = connection.scalar(select(func.count()).where(*conditions)) or 0
    query = select(searches).where(*conditions).order_by(searches.c.key.desc())
    if after:
        query = query.where(searches.c.key < after)
    query = query.offset(offset).limit(limit).execution_options(yield_per=16)  # rows can be large
    return map(SavedSearchRecord._make, connection.execute(query)), total_count


def list_files_by_search(connection: Connection, collection_name: str) -> list[SavedSearchFiles]:
    """Return the files of every owner's searches of the collection."""
    query = select(*searches.c[SavedSearchFiles._fields]).filter_by(collection=collection_name)
    return [SavedSearchFiles._make(row) for row in connection.execute(query)]
