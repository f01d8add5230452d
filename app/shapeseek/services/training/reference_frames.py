"""The reference frames of a collection: its stored pages whose regions are all labeled good."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError, NotFoundError, TooLargeError
from shapeseek.core.limits import Limits
from shapeseek.features.defects.frames import compute_frame_features, fit_frame_limits
from shapeseek.features.descriptor import FittedState
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.training_set import UNMARKED_KINDS
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import find_image_keys_with_label, get_images_by_key
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions

REFERENCES_PART = "references/1"  # persisted. Raise the number when the features change
_MAX_REFERENCE_COUNT = 128  # each is compared with every classified frame
_MAX_CANDIDATE_COUNT = 2000


class Frame(NamedTuple):
    box: Box
    features: Array


class ReferenceFrames(NamedTuple):
    """The model's `REFERENCES_PART`. The field names are its persisted array names."""

    region_ids: Array
    region_keys: Array
    is_unmarked: Array
    features: Array
    limits: Array  # the fields of `FrameLimits`

    @classmethod
    def from_state(cls, state: FittedState) -> ReferenceFrames | None:
        return cls(**state) if state else None


def _compute_frame(data: bytes, page_number: int, limits: Limits) -> Frame:
    page = ImageFile(data, limits).decode_page(page_number)
    return Frame(page.box, compute_frame_features(page.pixels))


def extract_frame(
    service: ServiceContext, data: bytes, page_number: int, *, bulk: bool = False
) -> Frame:
    settings = service.settings
    arguments = data, page_number, settings.limits
    return service.workers.run(
        settings.page_seconds, _compute_frame, *arguments, bulk=bulk, stage="compute-frame"
    )


def load_candidate_regions(connection: Connection, collection: Collection) -> list[RegionRecord]:
    """All regions of the images that have `good_label` anywhere."""
    label = collection.settings["good_label"]
    keys = find_image_keys_with_label(connection, collection.key, label, _MAX_CANDIDATE_COUNT)
    return list_image_regions(connection, keys)


def _select_references(regions: Sequence[RegionRecord], good_label: str) -> list[RegionRecord]:
    """The first region of each page that has only good regions. Unmarked pages have priority."""
    ordered = sorted(regions, key=lambda r: (r.content_hash, r.image_key, r.page, r.index_on_page))
    pages = (list(page) for _, page in groupby(ordered, lambda r: (r.image_key, r.page)))
    selected = [page[0] for page in pages if all(region.label == good_label for region in page)]
    selected.sort(key=lambda region: region.kind not in UNMARKED_KINDS)
    return selected[:_MAX_REFERENCE_COUNT]


def fit_references(
    service: ServiceContext,
    collection: Collection,
    regions: Sequence[RegionRecord],
    previous_state: FittedState,
) -> FittedState:
    """Return `REFERENCES_PART`, empty without references. `previous_state` caches features."""
    if not get_profile_config(collection.profile).is_inspection:
        return {}
    selected = _select_references(regions, collection.settings["good_label"])
    previous = ReferenceFrames.from_state(previous_state)
    cached: dict[str, Array] = (
        dict(zip(previous.region_ids, previous.features, strict=True)) if previous else {}
    )

    def get_features(region: RegionRecord) -> Array | None:
        if region.id in cached:  # a region's id is a digest that covers its image's content
            return cached[region.id]
        with service.database.begin_read_committed() as connection:
            images = get_images_by_key(connection, [region.image_key])
        if not images:
            return None
        try:
            data = read_verified_source(service, images[0]).data
            return extract_frame(service, data, region.page, bulk=True).features
        except InvalidInputError, NotFoundError, TooLargeError:  # deleted, or past a lowered limit
            return None

    pairs = zip(selected, service.workers.map_concurrently(get_features, selected), strict=True)
    references = [(region, features) for region, features in pairs if features is not None]
    if not references:
        return {}
    stacked = np.stack([features for _, features in references])
    if previous and np.array_equal(stacked, previous.features):
        limits = previous.limits
    else:
        limits = np.array(fit_frame_limits(stacked))
    return ReferenceFrames(
        region_ids=np.array([region.id for region, _ in references]),
        region_keys=np.array([region.key for region, _ in references], np.int64),
        is_unmarked=np.array([region.kind in UNMARKED_KINDS for region, _ in references]),
        features=stacked,
        limits=limits,
    )._asdict()
