"""Iterating over a list that the server returns one page at a time."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from shapeseek.client.connection import Connection

PAGE_SIZE = 1000  # the server's limit


def iterate_rows(
    connection: Connection, path: str, field: str, **query: str | None
) -> Iterator[Any]:
    """Each row of the response's `field`, once, even if rows change during the iteration."""
    params: dict[str, str | int] = {name: value for name, value in query.items() if value}
    params["limit"] = PAGE_SIZE
    seen_ids: set[str] = set()  # a replaced image moves to the end of the list under the same id
    while True:
        page = connection.request_json("GET", path, params=params)
        for row in page[field]:
            if row["id"] not in seen_ids:
                seen_ids.add(row["id"])
                yield row
        if page["next"] is None:
            return
        params["after"] = page["next"]


def iterate_rows_by_offset(connection: Connection, path: str, field: str) -> Iterator[Any]:
    """Each row of the response's `field`, for a list that has no cursor."""
    for offset in count(step=PAGE_SIZE):
        page = connection.request_json("GET", path, params={"offset": offset, "limit": PAGE_SIZE})
        yield from page[field]
        if offset + PAGE_SIZE >= page["total"]:
            return
