"""Cursor pagination of lists."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from shapeseek.index.catalog.interface import Catalog, KeyKind
from shapeseek.index.filters.evaluation import compute_filter_mask


class PageRequest(NamedTuple):
    after: int  # only rows with a greater key
    offset: int  # rows to skip after that
    limit: int


@dataclass(frozen=True)
class Page[Row]:
    rows: list[Row]
    total: int  # rows that pass the filter, on all pages
    next_cursor: int | None  # `after` for the next page, or None on the last page


def paginate_keys(
    catalog: Catalog, kind: KeyKind, condition: dict[str, Any] | None, request: PageRequest
) -> Page[int]:
    """Return one page of the keys with a row that passes `condition`, in ascending order."""
    mask = compute_filter_mask(catalog, condition)
    keys, total = catalog.list_keys(kind, mask, request.after, request.offset, request.limit + 1)
    next_cursor = int(keys[-2]) if len(keys) > request.limit else None
    return Page(keys[: request.limit].tolist(), total, next_cursor)
