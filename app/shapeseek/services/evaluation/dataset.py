"""A collection's labeled regions, and their vectors under any descriptor."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import RequestModel
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.index.catalog.region_table import RegionTable
from shapeseek.index.catalog.table_catalog import TableCatalog
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.recompute import extract_stored_regions
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import ImageRecord, get_images_by_key, list_image_keys
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions
from shapeseek.storage.repositories.vectors import get_vectors

_TIMED_IMAGE_COUNT = 20


class DatasetOptions(RequestModel):
    label: str = "label"
    """The field that holds the class. Regions that lack it are left out."""
    apart: str = "document"
    """Leave out of a query's ranking what shares this field with it. `id` leaves out its image."""


@dataclass(frozen=True)
class LabeledDataset:
    """In the order of their content hashes, so that the first n are a fair sample."""

    regions: list[RegionRecord]
    classes: list[str]
    labels: Array  # indices into `classes`
    groups: Array

    def __len__(self) -> int:
        return len(self.regions)

    def take_first(self, count: int) -> LabeledDataset:
        return LabeledDataset(
            self.regions[:count], self.classes, self.labels[:count], self.groups[:count]
        )


def load_labeled_dataset(
    service: ServiceContext, collection: Collection, options: DatasetOptions
) -> LabeledDataset:
    """Return the labeled whole-page regions. Figures are excluded, as in the papers."""
    with service.database.begin_snapshot_read() as connection:
        regions = list_image_regions(connection, list_image_keys(connection, collection.key))
    region_table = RegionTable()
    region_table.add(regions)
    catalog = TableCatalog(region_table)
    field = catalog.get_field(options.label)
    rows = np.arange(len(regions))
    rows = rows[catalog.whole_mask[rows] & (field.get_first_codes(rows) >= 0)]
    rows = rows[catalog.argsort_rows(rows, np.zeros(len(rows)))]
    names = [texts[0] for texts in field.list_texts(rows)]
    classes, labels = np.unique(np.array(names, object), return_inverse=True)
    groups = catalog.get_group_ids(rows, options.apart)
    if len(classes) < 2 or len(set(zip(labels, groups, strict=True))) == len(classes):
        raise InvalidInputError(
            "too-few-labels",
            f"It takes two values of {options.label!r}, and one that occurs in more than one "
            f"{options.apart!r}. The collection has {len(classes)} on {len(rows)} regions.",
            "Label more images, or name other fields with --label and --apart.",
        )
    return LabeledDataset([regions[row] for row in rows], classes.tolist(), labels, groups)


def load_vectors(
    service: ServiceContext,
    collection: Collection,
    dataset: LabeledDataset,
    specs: Sequence[DescriptorSpec],
    progress: JobProgress,
) -> dict[str, list[bytes]]:
    """Each region's vectors by signature: read if they are stored, and otherwise computed."""
    stored_signatures = {
        spec.signature for spec in get_descriptor_config(collection).current.values()
    }
    missing_specs = [spec for spec in specs if spec.signature not in stored_signatures]
    with service.database.begin_read_committed() as connection:
        keys = [region.key for region in dataset.regions]
        vectors = get_vectors(connection, keys, [spec.signature for spec in specs])
        images = get_images_by_key(
            connection, sorted({region.image_key for region in dataset.regions})
        )
    by_image = defaultdict(list)
    for region in dataset.regions:
        by_image[region.image_key].append(region)

    def compute_vectors(image: ImageRecord) -> None:
        for key, region_vectors in extract_stored_regions(
            service, collection, image, by_image[image.key], missing_specs
        ).items():
            vectors[key] |= region_vectors

    for batch_index, batch in enumerate(batched(images if missing_specs else [], 32)):
        progress(32 * batch_index, len(images))
        service.workers.map_concurrently(compute_vectors, list(batch))
    try:
        return {spec.signature: [vectors[key][spec.signature] for key in keys] for spec in specs}
    except KeyError:
        raise InvalidInputError(
            "changed", "The collection changed meanwhile.", "Run it again."
        ) from None


def measure_extraction_milliseconds(
    service: ServiceContext,
    collection: Collection,
    dataset: LabeledDataset,
    specs: Sequence[DescriptorSpec],
) -> float:
    """The median time from a file's bytes to its vectors, on one core."""
    with service.database.begin_read_committed() as connection:
        images = get_images_by_key(
            connection, [region.image_key for region in dataset.regions[:_TIMED_IMAGE_COUNT]]
        )
    seconds = []
    for image in images:
        start_time = time.perf_counter()
        extract_stored_regions(service, collection, image, [], specs)
        seconds.append((time.perf_counter() - start_time) / image.pages)
    return 1000 * float(np.median(seconds))
