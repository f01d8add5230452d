"""Training examples for classifying frames that have no mask.

A detected outline differs from an annotated one, and the detector also fires on edges and dirt. So
it is run on the labeled images too. A detection that overlaps a labeled region takes that region's
label, and any other becomes a background example.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError, NotFoundError, TooLargeError
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.features.descriptor import FittedState
from shapeseek.imaging.box import Box
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.learning.fusion import FeatureFusion, StoredVectors, fit_fusion
from shapeseek.learning.metric_learning import apply_learned_metric, fit_classifier
from shapeseek.learning.sampling import select_class_balanced
from shapeseek.profiles.descriptor_config import get_descriptor_config, get_extraction_options
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import get_images_by_key
from shapeseek.storage.repositories.regions import RegionRecord

BACKGROUND_LABEL = ""  # of a detection that overlaps no labeled region
# Each page is extracted once more, so these bound the time to train a first model.
_MAX_PAGE_COUNT = 500
_MAX_TOTAL_BYTES = 2**28
_MAX_DETECTIONS_PER_PAGE = 4
# Persisted array names.
_VECTORS_KEY = "placed"
_REGION_KEYS_KEY = "regions"
_IS_DEFECT_KEY = "on a defect"
_PAGES_KEY = "pictures"
_BOXES_KEY = "boxes"
PageKey = tuple[int, int]  # an image's key, and a page


class _Detection(NamedTuple):
    box: Box
    vectors: StoredVectors


class DetectionExamples(NamedTuple):
    vectors: Array  # (n, dimensions), fused and under the learned metric
    region_keys: Array  # (n,): the labeled region that each detection overlaps most
    is_defect: Array  # (n,): False if it overlaps none

    @classmethod
    def from_state(cls, state: FittedState) -> DetectionExamples | None:
        """Return None if there were too few detections to train on."""
        if state.keys().isdisjoint((_VECTORS_KEY, _REGION_KEYS_KEY, _IS_DEFECT_KEY)):
            return None
        return cls(state[_VECTORS_KEY], state[_REGION_KEYS_KEY], state[_IS_DEFECT_KEY])


def get_detection_part_name(collection: Collection) -> str:
    """Return the persisted name of the model part."""
    return f"finds/{get_descriptor_config(collection).classical_ranking.signature}"


def fit_detection_examples(
    service: ServiceContext,
    collection: Collection,
    sample: Sequence[RegionRecord],
    previous_state: FittedState,
) -> FittedState:
    """Return the model part, which is empty unless most labeled defects were annotated.

    `previous_state` caches the detections.
    """
    if not get_profile_config(collection.profile).is_inspection:
        return {}
    kind_counts = Counter(region.kind for region in sample if region.label)
    if kind_counts["defect"] <= kind_counts["found"]:
        return {}
    labeled_regions = defaultdict(list)
    for region in sample:
        if region.label and region.kind != "found":
            labeled_regions[region.image_key, region.page].append(region)
    features = get_descriptor_config(collection).classical_ranking.features
    signatures = [feature.spec.signature for feature in features]
    cached = _unpack_detections(previous_state, signatures)
    detections = _detect_in_pages(service, collection, _select_pages(labeled_regions), cached)
    state = _pack_detections(detections, signatures)
    matches = []
    vectors = []
    for page_key, page_detections in detections.items():
        for detection in page_detections:
            matches.append(_match_region(detection.box, labeled_regions[page_key]))
            vectors.append(detection.vectors)
    if not (fusion_state := fit_fusion(features, vectors, 1)):
        return state
    fused_vectors = FeatureFusion(features, fusion_state).encode(vectors)
    labels = [str(region.label) if overlaps else BACKGROUND_LABEL for region, overlaps in matches]
    groups = [region.group for region, _ in matches]
    if not (classifier_state := fit_classifier(fused_vectors, labels, groups)):
        return state
    return {
        **state,
        **fusion_state,
        **classifier_state,
        _VECTORS_KEY: apply_learned_metric(fused_vectors, classifier_state),
        _REGION_KEYS_KEY: np.array([region.key for region, _ in matches]),
        _IS_DEFECT_KEY: np.array([overlaps for _, overlaps in matches]),
    }


def _select_pages(labeled_regions: dict[PageKey, list[RegionRecord]]) -> list[PageKey]:
    page_keys = list(labeled_regions)
    label_sets = ({region.label for region in regions} for regions in labeled_regions.values())
    return [page_keys[index] for index in select_class_balanced(label_sets, _MAX_PAGE_COUNT)]


def _match_region(box: Box, regions: list[RegionRecord]) -> tuple[RegionRecord, bool]:
    """The region that the box overlaps most, and whether it overlaps at all."""
    areas = [np.prod(box.intersect(Box(*region.box))[2:]) for region in regions]
    return regions[int(np.argmax(areas))], bool(max(areas))


def _detect_in_pages(
    service: ServiceContext,
    collection: Collection,
    page_keys: list[PageKey],
    cached: dict[PageKey, list[_Detection]],
) -> dict[PageKey, list[_Detection]]:
    with service.database.begin_read_committed() as connection:
        images = {
            row.key: row for row in get_images_by_key(connection, [key for key, _ in page_keys])
        }
    page_keys = [page_key for page_key in page_keys if page_key[0] in images]
    sizes = accumulate(images[key].bytes for key, _ in page_keys)
    page_keys = page_keys[: bisect_right(list(sizes), _MAX_TOTAL_BYTES)]
    extractor = service.extractor
    specs = get_descriptor_config(collection).classical_ranking.specs

    def detect_in_page(page_key: PageKey) -> list[_Detection]:
        try:
            data = read_verified_source(service, images[page_key[0]]).data
            source = ImageInput(data, None, SegmentationOptions(pages=[page_key[1]]))
            regions = extractor.extract(source, get_extraction_options(collection), specs).regions
        except InvalidInputError, NotFoundError, TooLargeError:  # deleted, or past a lowered limit
            return []
        return [
            _Detection(region.box, region.vectors)
            for region in regions[:_MAX_DETECTIONS_PER_PAGE]
            if region.kind == "found"
        ]

    new_page_keys = [page_key for page_key in page_keys if page_key not in cached]
    cached = cached | dict(
        zip(
            new_page_keys,
            service.workers.map_concurrently(detect_in_page, new_page_keys),
            strict=True,
        )
    )
    return {page_key: cached[page_key] for page_key in page_keys}


def _pack_detections(
    detections: dict[PageKey, list[_Detection]], signatures: list[str]
) -> dict[str, Array]:
    all_detections = [
        detection for page_detections in detections.values() for detection in page_detections
    ]
    state: dict[str, Array] = {
        _PAGES_KEY: np.array(
            [(*page_key, len(page_detections)) for page_key, page_detections in detections.items()],
            np.int64,
        ),
        _BOXES_KEY: np.array([detection.box for detection in all_detections], np.int32),
    }
    for signature in signatures:
        state[signature] = np.array(
            [np.frombuffer(detection.vectors[signature], "u1") for detection in all_detections]
        )
    return state


def _unpack_detections(
    state: FittedState, signatures: list[str]
) -> dict[PageKey, list[_Detection]]:
    if not state:
        return {}
    all_detections = (
        _Detection(
            Box(*box), {signature: state[signature][index].tobytes() for signature in signatures}
        )
        for index, box in enumerate(state[_BOXES_KEY].tolist())
    )
    return {
        (key, page): list(islice(all_detections, count))
        for key, page, count in state[_PAGES_KEY].tolist()
    }
