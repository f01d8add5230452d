"""Segmentation of defect-free images: in a `defects` collection they are stored whole."""

from collections.abc import Sequence
from dataclasses import replace

from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.masks.decode import read_mask
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import ImageRecord
from shapeseek.storage.repositories.regions import RegionRecord


def is_good_label(collection: Collection, label: str | None) -> bool:
    is_inspection = get_profile_config(collection.profile).is_inspection
    return is_inspection and label == collection.settings["good_label"]


def is_annotated_source(source: ImageInput) -> bool:
    return bool(source.mask or source.segmentation.outlines or source.segmentation.box)


def is_annotated_image(image: ImageRecord) -> bool:
    return bool(image.mask_file or image.cut.get("outlines") or image.cut.get("box"))


def has_empty_mask(service: ServiceContext, source: ImageInput) -> bool:
    if not source.mask:
        return False
    timeout = service.settings.page_seconds
    limits = service.extractor.limits
    return not service.workers.run(
        timeout, read_mask, source.mask, None, limits, source.segmentation, stage="read-mask"
    )


def select_extraction_source(
    collection: Collection, source: ImageInput, label: str | None
) -> ImageInput:
    """`source`, with defect detection disabled if it is good and has no annotation.

    The stored options stay as uploaded, so that a later change of label can undo this.
    """
    if is_annotated_source(source) or not is_good_label(collection, label):
        return source
    return replace(source, segmentation=source.segmentation.model_copy(update={"split": False}))


def list_equivalent_segmentations(
    collection: Collection, source: ImageInput
) -> list[SegmentationOptions]:
    """Return `source.segmentation`, then the options that give the same regions if it is good."""
    if not get_profile_config(collection.profile).is_inspection or is_annotated_source(source):
        return [source.segmentation]
    variants = (
        source.segmentation.model_copy(update={"split": split, "pieces": pieces})
        for split in (True, False)
        for pieces in (False, True)
    )
    return [
        source.segmentation,
        *(variant for variant in variants if variant != source.segmentation),
    ]


def needs_resegmentation(
    collection: Collection,
    image: ImageRecord,
    regions: Sequence[RegionRecord],
    new_label: str | None,
) -> bool:
    """Whether adding `image` with `new_label` gives other regions, and they may be replaced."""
    if is_annotated_image(image) or not image.cut.get("split", True):
        return False
    has_user_edits = any(
        region.own_metadata or (not region.inherits_label and region.own_label != new_label)
        for region in regions
    )
    # A frozen model votes with the regions that had labels, so deleting them would change it.
    may_vote = collection.settings["frozen"] and any(region.label for region in regions)
    if has_user_edits or may_vote:
        return False
    is_whole = all(region.kind == "picture" for region in regions)
    if is_good_label(collection, new_label):
        return not is_whole
    return is_whole and is_good_label(collection, image.label)
