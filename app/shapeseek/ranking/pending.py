"""The warnings of a ranking for which some embeddings are pending."""

from shapeseek.index.catalog.interface import Catalog, RowMask
from shapeseek.replies import ResponseWarning

_MAX_COUNT = 10_000  # counting further would slow a distributed index


def warn_about_pending_rows(
    catalog: Catalog, is_pending: RowMask, consequence: str
) -> list[ResponseWarning]:
    return warn_about_pending_count(catalog.count_rows(is_pending, _MAX_COUNT), consequence)


def warn_about_pending_count(count: int, consequence: str) -> list[ResponseWarning]:
    """Return a warning about `count` regions, or none if that is 0."""
    if not count:
        return []
    subject = "1 region has" if count == 1 else f"{count:,} regions have"
    prefix = "At least " if count == _MAX_COUNT else ""
    detail = f"{prefix}{subject} no embedding yet, so {consequence}."
    return [{"code": "embeddings-pending", "detail": detail}]
