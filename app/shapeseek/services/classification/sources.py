"""The file behind an input of `classify`, which is an upload or a stored id."""

from typing import NamedTuple

from shapeseek.ranking.query import QueryInput, ResolvedQuery
from shapeseek.services.collections.good_images import is_annotated_image
from shapeseek.services.context.lookup import require_found
from shapeseek.services.context.originals import parse_stored_segmentation, read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import ImageRecord, find_image, get_images_by_key
from shapeseek.storage.repositories.regions import find_region


class FrameSource(NamedTuple):
    data: bytes
    pages: list[int] | None  # None for all
    query: ResolvedQuery  # without regions: it names the stored image, which must not vote


def is_raw_frame(service: ServiceContext, collection: Collection, example: QueryInput) -> bool:
    """Whether `example` is a whole frame, in which nothing is marked."""
    if example.mask or example.segmentation.box or example.segmentation.outlines:
        return False
    if isinstance(example.source, bytes):
        return True
    image, region_page = _find_stored_image(service, collection, example.source)
    return region_page is None and not is_annotated_image(image)


def read_frame(service: ServiceContext, collection: Collection, example: QueryInput) -> FrameSource:
    pages = example.segmentation.pages
    if isinstance(example.source, bytes):
        return FrameSource(example.source, pages, ResolvedQuery([]))
    image, region_page = _find_stored_image(service, collection, example.source)
    stored_pages = [region_page] if region_page else parse_stored_segmentation(image).pages
    query = ResolvedQuery([], image_key=image.key, document=image.document)
    return FrameSource(read_verified_source(service, image).data, pages or stored_pages, query)


def _find_stored_image(
    service: ServiceContext, collection: Collection, id: str
) -> tuple[ImageRecord, int | None]:
    """Also return the region's page, if `id` names a region."""
    with service.database.begin_snapshot_read() as connection:
        image = find_image(connection, collection.key, id)
        if region := None if image else find_region(connection, collection.key, id):
            return get_images_by_key(connection, [region.image_key])[0], region.page
    return require_found(image, "image", id, collection), None
