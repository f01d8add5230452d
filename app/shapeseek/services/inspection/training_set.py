"""Selecting the labeled pages that an anomaly model is trained on. The selection is bounded."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection

from shapeseek.learning.anomaly import MAX_DEFECT_COUNT, MAX_FRAME_COUNT, MIN_FRAME_COUNT
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import find_image_keys_with_label
from shapeseek.storage.repositories.inspection import labeled_images
from shapeseek.storage.repositories.inspection.frame_features import PageKey
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions

UNMARKED_KINDS = ("picture", "found")  # of regions that no mask, box or outline gave
_MAX_ACCEPTED_COUNT = 128  # older corrections count as ordinary good frames
_CANDIDATE_FACTOR = 4  # images read for each good frame, since some are marked or partly defective


class LabeledPage(NamedTuple):
    regions: Sequence[RegionRecord]  # all of the page's

    @property
    def key(self) -> PageKey:
        return self.regions[0].image_key, self.regions[0].page

    def is_good(self, good_label: str) -> bool:
        """A marked region says nothing about the rest of its page."""
        return all(
            region.label == good_label and region.kind in UNMARKED_KINDS for region in self.regions
        )

    def list_defect_labels(self, good_label: str) -> list[str]:
        return sorted({region.label or good_label for region in self.regions} - {good_label})


class DefectExample(NamedTuple):
    page: LabeledPage
    label: str
    regions: Sequence[RegionRecord]
    is_located: bool  # False if only the image was labeled, so that the defect may be anywhere


class TrainingSet(NamedTuple):
    good_pages: list[LabeledPage]
    accepted_pages: list[LabeledPage]  # false rejects that an operator labeled good
    examples: list[DefectExample]

    def list_weight_inputs(self) -> list[object]:
        """What the weights depend on. A region's key implies its image's content and its box."""
        return [
            [(page.regions[0].key, page.regions[0].document) for page in self.good_pages],
            [page.regions[0].key for page in self.accepted_pages],
            [([region.key for region in item.regions], item.is_located) for item in self.examples],
        ]


def load_pages(connection: Connection, image_keys: Sequence[int]) -> list[LabeledPage]:
    """Return the pages of the images, in the order of `image_keys`."""
    indexes = {key: index for index, key in enumerate(image_keys)}
    regions = list_image_regions(connection, image_keys)
    groups = groupby(regions, lambda region: (region.image_key, region.page))
    pages = [LabeledPage(list(group)) for _, group in groups]
    return sorted(pages, key=lambda page: indexes[page.key[0]])


def load_good_pages(
    connection: Connection, collection: Collection, limit: int
) -> list[LabeledPage]:
    """Return a sample by content hash, so that most new frames leave a full sample unchanged."""
    label = collection.settings["good_label"]
    keys = find_image_keys_with_label(connection, collection.key, label, _CANDIDATE_FACTOR * limit)
    return [page for page in load_pages(connection, keys) if page.is_good(label)][:limit]


def load_defect_pages(
    connection: Connection, collection: Collection, limit: int
) -> list[LabeledPage]:
    label = collection.settings["good_label"]
    keys = labeled_images.sample_defect_image_keys(connection, collection.key, label, limit)
    return [page for page in load_pages(connection, keys) if page.list_defect_labels(label)][:limit]


def load_training_set(connection: Connection, collection: Collection) -> TrainingSet:
    all_good_pages = load_good_pages(connection, collection, MAX_FRAME_COUNT + _MAX_ACCEPTED_COUNT)
    if len(all_good_pages) < MIN_FRAME_COUNT:
        return TrainingSet(all_good_pages, [], [])
    accepted_pages = _load_accepted_pages(connection, collection)
    accepted_keys = {page.key for page in accepted_pages}
    good_pages = [page for page in all_good_pages if page.key not in accepted_keys]
    if len(good_pages) < MIN_FRAME_COUNT:
        good_pages = all_good_pages
        accepted_pages = []
    defect_pages = load_defect_pages(connection, collection, MAX_DEFECT_COUNT)
    examples = list_examples(defect_pages, collection.settings["good_label"])
    return TrainingSet(good_pages[:MAX_FRAME_COUNT], accepted_pages, examples)


def _load_accepted_pages(connection: Connection, collection: Collection) -> list[LabeledPage]:
    label = collection.settings["good_label"]
    keys = labeled_images.find_corrected_image_keys(
        connection, collection.key, label, _MAX_ACCEPTED_COUNT
    )
    pages = [
        page
        for page in load_pages(connection, keys)
        if page.is_good(label) and page.regions[0].image_metadata.get("defect") is True
    ]
    return pages[:_MAX_ACCEPTED_COUNT]


def list_examples(pages: Sequence[LabeledPage], good_label: str) -> list[DefectExample]:
    """Return at most `MAX_DEFECT_COUNT`: the first of each page, then the second, and so on."""
    ranked = [pair for page in pages for pair in enumerate(_list_page_examples(page, good_label))]
    ranked.sort(key=lambda pair: pair[0])
    return [example for _, example in ranked[:MAX_DEFECT_COUNT]]


def _list_page_examples(page: LabeledPage, good_label: str) -> list[DefectExample]:
    examples = []
    unlocated_regions = []
    for region in page.regions:
        if region.label is None or region.label == good_label:
            continue
        if region.own_label or region.kind not in UNMARKED_KINDS:
            examples.append(DefectExample(page, region.label, [region], is_located=True))
        else:
            unlocated_regions.append(region)
    if unlocated_regions:
        label = str(unlocated_regions[0].label)
        examples.append(DefectExample(page, label, unlocated_regions, is_located=False))
    return examples
