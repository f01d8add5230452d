"""The images of an export, read in batches so that no transaction spans the download."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

from shapeseek.index.filters.evaluation import compute_filter_mask
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import ImageRecord, get_images_by_key
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions

_BATCH_SIZE = 256  # images


class Selection(NamedTuple):
    collection: Collection
    image_keys: Sequence[int]  # of the images with a region that passes the filter, ascending
    region_keys: frozenset[int]


def select_regions(
    service: ServiceContext, name: str, condition: dict[str, Any] | None
) -> Selection:
    collection = service.get_collection(name)
    with service.index_cache.acquire_for_read(collection) as collection_index:
        catalog = collection_index.catalog
        mask = compute_filter_mask(catalog, condition)
        image_keys = catalog.list_keys("image", mask, after=0, offset=0, limit=None).keys
        region_keys = catalog.list_keys("region", mask, after=0, offset=0, limit=None).keys
    return Selection(collection, image_keys.tolist(), frozenset(region_keys.tolist()))


def iterate_batches(
    service: ServiceContext, selection: Selection
) -> Iterator[list[tuple[ImageRecord, list[RegionRecord]]]]:
    """Yield images with all of their regions. Those that were deleted meanwhile are omitted."""
    for keys in batched(selection.image_keys, _BATCH_SIZE):
        regions = defaultdict(list)
        with service.database.begin_snapshot_read() as connection:
            images = get_images_by_key(connection, keys)
            for region in list_image_regions(connection, keys):
                regions[region.image_key].append(region)
        yield [(image, regions[image.key]) for image in images]
