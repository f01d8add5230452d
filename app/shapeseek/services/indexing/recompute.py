"""Recomputing stored vectors from the original images, while searches continue."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

from sqlalchemy import Connection

from shapeseek.core.errors import AmbiguousMaskError, InvalidInputError, NotFoundError
from shapeseek.core.jobs import RecomputeJobParams
from shapeseek.extraction.embedder import get_neural_params
from shapeseek.extraction.pipeline import ExtractedRegion, ExtractionOptions, ImageInput
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import NEURAL
from shapeseek.imaging.box import Box
from shapeseek.imaging.masks.rasterization import rasterize_annotation
from shapeseek.imaging.segmentation_options import RegionAnnotation, SegmentationOptions
from shapeseek.profiles.descriptor_config import (
    find_neural_spec,
    get_descriptor_config,
    get_extraction_options,
    get_profile_specs,
    get_storage_options,
    replace_neural_spec,
    serialize_specs,
)
from shapeseek.services.context.neural_models import get_configured_model, get_configured_spec
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories import collections, jobs
from shapeseek.storage.repositories.collections import Collection, CollectionSettings
from shapeseek.storage.repositories.images import (
    ImageRecord,
    get_images_by_key,
    list_images_without_vectors,
)
from shapeseek.storage.repositories.jobs import JobRecord
from shapeseek.storage.repositories.pending_embeddings import enqueue_inputs, set_queue_flag
from shapeseek.storage.repositories.regions import (
    RegionRecord,
    get_regions_by_key,
    list_image_regions,
)
from shapeseek.storage.repositories.vectors import delete_other_vectors, get_vectors, insert_vectors


def schedule_recompute(
    connection: Connection, collection: Collection, specs: Sequence[DescriptorSpec], *, chosen: bool
) -> None:
    settings: CollectionSettings = {
        **collection.settings,
        "upcoming": serialize_specs(specs),
        "chosen": chosen,
    }
    stored = get_descriptor_config(collection).current
    if find_neural_spec(specs) not in (None, find_neural_spec(stored.values())):
        # Vectors of different neural models are not comparable, so drop the old ones now.
        entries = collection.settings["descriptors"]
        settings["descriptors"] = [entry for entry in entries if entry["name"] != NEURAL.name]
    collections.set_settings(connection, collection, settings)
    jobs.enqueue_job(connection, "recompute", collection.key, {})
    if find_neural_spec(specs) != get_descriptor_config(collection).neural_target:
        # A change that is reverted finds its earlier inputs still queued.
        set_queue_flag(connection, collection.key, True)


def is_recomputing(connection: Connection, collection: Collection) -> bool:
    return any(job.kind == "recompute" for job in jobs.list_open_jobs(connection, collection.key))


def schedule_outdated_collections(service: ServiceContext) -> None:
    """After an upgrade, schedule the collections whose vectors are of an older version."""
    with service.database.begin_write() as connection:
        for collection in collections.list_collections(connection):
            config = get_descriptor_config(collection)
            chosen = collection.settings["chosen"]
            classical_specs = config.target if chosen else get_profile_specs(collection.profile)
            neural_spec = config.neural_target
            if neural_spec and not get_neural_params(neural_spec).model:
                neural_spec = get_configured_spec(service, collection.profile)
            specs = replace_neural_spec(classical_specs, neural_spec)
            is_idle = not is_recomputing(connection, collection)
            is_current = (
                not config.pending and serialize_specs(specs) == collection.settings["descriptors"]
            )
            if not is_current and (
                is_idle or serialize_specs(specs) != collection.settings["upcoming"]
            ):
                schedule_recompute(
                    connection,
                    collections.begin_change(connection, collection),
                    specs,
                    chosen=chosen,
                )


def migrate_to_configured_model(
    service: ServiceContext, collection: Collection, *, wait: bool = False
) -> bool:
    """Schedule a recompute if the collection has another neural model, and return whether it has.

    Until the configured model is installed this raises ModelUnavailableError, so a mistyped name
    discards no vectors. A frozen collection keeps its model, unless that is unresolved.
    """
    old_spec = get_descriptor_config(collection).neural_target
    if old_spec is None:
        return False
    is_resolved = bool(get_neural_params(old_spec).model)
    if is_resolved and old_spec == get_configured_spec(service, collection.profile):
        return False
    get_configured_model(service, collection.profile).install(None if wait else 0)
    new_spec = get_configured_spec(service, collection.profile)
    with service.database.begin_write() as connection:
        latest = collections.lock_collection(connection, collection)
        config = get_descriptor_config(latest)
        is_pinned = is_resolved and latest.settings["frozen"]
        if config.neural_target != old_spec or new_spec == old_spec or is_pinned:
            return False
        specs = replace_neural_spec(config.target, new_spec)
        latest = collections.begin_change(connection, latest)
        schedule_recompute(connection, latest, specs, chosen=latest.settings["chosen"])
    return True


def run_recompute_job(
    service: ServiceContext, job: JobRecord[RecomputeJobParams], progress: JobProgress
) -> None:
    """New images get the pending vectors on upload, so one pass over the others is enough."""
    with service.database.begin_snapshot_read() as connection:
        collection = collections.get_collection_by_key(connection, job.collection_key)
        specs = get_descriptor_config(collection).pending
        signatures = [spec.signature for spec in specs]
        image_keys = list_images_without_vectors(connection, collection.key, signatures)
    stored_signatures = {entry["signature"] for entry in collection.settings["descriptors"]}
    new_specs = [spec for spec in specs if spec.signature not in stored_signatures] or specs
    done_count = 0
    for batch in batched(image_keys, 8 * service.workers.worker_count):
        progress(done_count, len(image_keys))
        service.workers.map_concurrently(
            lambda key: recompute_image(service, collection, key, new_specs), list(batch)
        )
        done_count += len(batch)
    progress(done_count, len(image_keys))
    with service.database.begin_write() as connection:
        latest = collections.begin_change(connection, collection)
        if not specs or get_descriptor_config(latest).pending != specs:
            return  # a later change has a job of its own
        if list_images_without_vectors(connection, latest.key, signatures):  # changed and reverted
            jobs.enqueue_job(connection, "recompute", latest.key, {})
            return
        settings: CollectionSettings = {
            **latest.settings,
            "descriptors": serialize_specs(specs),
            "upcoming": [],
        }
        collections.set_settings(connection, latest, settings)
        delete_other_vectors(connection, latest.key, signatures)


def recompute_image(
    service: ServiceContext, collection: Collection, key: int, specs: Sequence[DescriptorSpec]
) -> None:
    with service.database.begin_snapshot_read() as connection:
        images = get_images_by_key(connection, [key])
        regions = list_image_regions(connection, [key])
    if not images:
        return
    try:
        options = get_storage_options(collection)
        extracted = _reextract_regions(service, images[0], regions, options, specs)
    except (InvalidInputError, NotFoundError) as error:
        with service.database.begin_read_committed() as connection:
            if not get_images_by_key(connection, [key]):
                return  # deleted meanwhile
        message = f"Image {images[0].id!r} could not be recomputed: {error.cause}"
        hint = "Replace or delete it, then PATCH the collection with {} to restart the job."
        raise InvalidInputError(error.code, message, hint) from None
    with service.database.begin_write() as connection:
        collections.begin_change(connection, collection)
        remaining_keys = list(get_regions_by_key(connection, list(extracted)))
        stored_vectors = get_vectors(connection, remaining_keys, [spec.signature for spec in specs])
        missing = {
            key: {
                signature: vector
                for signature, vector in extracted[key].vectors.items()
                if signature not in stored_vectors[key]
            }
            for key in stored_vectors
        }
        insert_vectors(connection, missing)
        inputs = {
            key: {
                signature: packed_input
                for signature, packed_input in extracted[key].model_inputs.items()
                if signature in missing[key]
            }
            for key in missing
        }
        enqueue_inputs(connection, collection.key, inputs)


def extract_stored_regions(
    service: ServiceContext,
    collection: Collection,
    image: ImageRecord,
    regions: Sequence[RegionRecord],
    specs: Sequence[DescriptorSpec],
) -> dict[int, dict[str, bytes]]:
    """Return vectors by region key, even if this release would segment the pages differently."""
    options = get_extraction_options(collection)
    extracted = _reextract_regions(service, image, regions, options, specs)
    return {key: region.vectors for key, region in extracted.items()}


def _reextract_regions(
    service: ServiceContext,
    image: ImageRecord,
    regions: Sequence[RegionRecord],
    options: ExtractionOptions,
    specs: Sequence[DescriptorSpec],
) -> dict[int, ExtractedRegion]:
    source = read_verified_source(service, image)
    if all(region.kind == "picture" for region in regions):  # stored whole: no defect search
        source = replace(
            source, segmentation=source.segmentation.model_copy(update={"split": False})
        )

    def extract_regions(
        segmentation: SegmentationOptions,
    ) -> dict[tuple[int, int, Box], ExtractedRegion]:
        result = service.extractor.extract(
            replace(source, segmentation=segmentation), options, specs
        )
        return {
            (extracted.page, extracted.index_on_page, extracted.box): extracted
            for extracted in result.regions
        }

    try:
        regions_by_location = extract_regions(source.segmentation)
    except AmbiguousMaskError:
        regions_by_location = {}
    if source.mask and any(
        (region.page, region.index_on_page, Box(*region.box)) not in regions_by_location
        for region in regions
    ):
        # Release 0.1 read every mask as white on black, and its regions keep that meaning.
        regions_by_location |= extract_regions(
            source.segmentation.model_copy(update={"mask_background": "black"})
        )
    regions_by_key = {}
    for region in regions:
        box = Box(*region.box)
        extracted = regions_by_location.get((region.page, region.index_on_page, box))
        if extracted is None and region.outline:  # detected by the anomaly model
            # An outline runs through the centers of pixels.
            rings = [[value + 0.5 for value in ring] for ring in region.outline]
            extent = Box(0, 0, box.x + box.width, box.y + box.height)
            runs = rasterize_annotation(RegionAnnotation(polygon=rings), extent)
            segmentation = SegmentationOptions(pages=[region.page])
            detected = ImageInput(source.data, None, segmentation, {region.page: [runs]})
            [extracted] = service.extractor.extract(detected, options, specs).regions
        if extracted is None:
            extracted, *_ = extract_regions(
                SegmentationOptions(pages=[region.page], box=box)
            ).values()
        regions_by_key[region.key] = extracted
    return regions_by_key
