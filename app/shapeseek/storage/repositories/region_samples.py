"""A bounded sample of a collection's regions, for analysis jobs."""

from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from shapeseek.storage.repositories.regions import RegionRecord, get_regions_by_key
from shapeseek.storage.tables import images, regions

MAX_SAMPLE_SIZE = 20_000


class RegionSample(NamedTuple):
    regions: list[RegionRecord]
    total: int  # the number of regions that the sample was drawn from

    @property
    def counts(self) -> dict[str, int]:
        return {"total": self.total, "examined": len(self.regions)}


def sample_whole_regions(
    connection: Connection, collection_key: int, is_labeled: bool | None = None
) -> RegionSample:
    """Take the first regions by content hash, so that insertion order has no effect.

    `is_labeled` selects only labeled or only unlabeled regions. None selects both.
    """
    query = select(regions.c.key).join(images)
    query = query.where(images.c.collection_key == collection_key, regions.c.whole)
    if is_labeled is not None:
        inherited_label = case((regions.c.inherits_label, images.c.label))
        label = func.coalesce(regions.c.label, inherited_label)
        query = query.where(label.is_not(None) if is_labeled else label.is_(None))
    by_content = query.order_by(images.c.content, *regions.c["page", "place", "id"])
    keys = connection.scalars(by_content.limit(MAX_SAMPLE_SIZE)).all()
    regions_by_key = get_regions_by_key(connection, keys)
    total_count = connection.scalar(select(func.count()).select_from(query.subquery()))
    return RegionSample([regions_by_key[key] for key in keys], total_count or 0)
