"""Reading the labels of figures that were stored without them."""

from shapeseek.profiles.descriptor_config import get_storage_options
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import ImageRecord
from shapeseek.storage.repositories.regions import list_image_regions
from shapeseek.storage.repositories.rows import update_row
from shapeseek.storage.repositories.search.texts import replace_texts

_FIGURE_FIELD = "figure"


def fill_figure_labels(service: ServiceContext, collection: Collection, image: ImageRecord) -> None:
    """Segment `image` again, and label each stored figure that has a labeled figure's box."""
    with service.database.begin_read_committed() as connection:
        regions = list_image_regions(connection, [image.key])
    figures = [region for region in regions if region.kind == "figure"]
    if not figures or any(_FIGURE_FIELD in region.metadata for region in figures):
        return
    source = read_verified_source(service, image)
    extraction = service.extractor.extract(source, get_storage_options(collection), [])
    labels: dict[tuple[int, ...], str] = {
        (region.page, *region.box): region.metadata[_FIGURE_FIELD]
        for region in extraction.regions
        if _FIGURE_FIELD in region.metadata
    }
    if not labels:
        return
    with service.database.begin_write() as connection:
        latest = collections.begin_change(connection, collection)
        for region in list_image_regions(connection, [image.key]):
            label = labels.get((region.page, *region.box))
            if label and region.kind == "figure" and _FIGURE_FIELD not in region.metadata:
                metadata = region.own_metadata | {_FIGURE_FIELD: label}
                update_row(connection, tables.regions, region.key, {"metadata": metadata})
                replace_texts(connection, latest.key, tables.regions, region.key, metadata)
        log_change(connection, latest, [image.key])
