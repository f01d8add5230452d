"""Classifying a raw frame with the anomaly model: its status, and the class of each defect."""

from dataclasses import replace

import numpy as np

from shapeseek.cache.anomaly_cache import ModelVersion
from shapeseek.cache.frame_monitor import FrameSample
from shapeseek.core.arrays import Array
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.defect_detection import trace_mask_outline
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.learning.anomaly import render_heatmap
from shapeseek.learning.anomaly.classifier import ClassVote
from shapeseek.profiles.descriptor_config import get_extraction_options
from shapeseek.replies import Classified, Hit, ResponseWarning
from shapeseek.services.classification.decisions import (
    clear_confidence,
    combine_statuses,
    create_unclassified_region,
)
from shapeseek.services.classification.options import ClassifyOptions
from shapeseek.services.classification.region_classification import (
    create_requested_ranker,
    vote_on_regions,
)
from shapeseek.services.classification.results import FrameResult, PageScore
from shapeseek.services.classification.sources import FrameSource
from shapeseek.services.context.serializers import build_hit
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.inspector import PageInspection, get_threshold, inspect_pages
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.query_resolution import extract_query_regions
from shapeseek.services.search.selection import select_rows
from shapeseek.services.training.freezing import get_classifier_model
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.regions import get_regions_by_key


def classify_frame(
    service: ServiceContext,
    collection: Collection,
    model: ModelVersion,
    source: FrameSource,
    options: ClassifyOptions,
) -> FrameResult:
    """Raises ModelUnavailableError without the encoder."""
    allowed, warnings = _select_examples(service, collection, model, source, options)
    statuses = []
    regions = []
    scores = []
    outlines = {}
    for inspection in inspect_pages(service, model, source.data, source.pages):
        statuses.append(inspection.status)
        scores.append(create_page_score(service, model, inspection, options))
        page = inspection.page
        is_defective = inspection.status == "defective"
        outlines[page] = [defect.outline for defect in inspection.defects] if is_defective else []
        for defect in inspection.defects:
            box, mask = defect.outline
            region = create_unclassified_region(page, box, "unknown")
            region["anomaly_score"] = defect.score
            region["area"] = int(np.count_nonzero(mask))
            region["outline"] = trace_mask_outline(mask, box)
            if inspection.status == "invalid":
                region["label"] = "invalid"
            elif vote := model.classifier.classify_defect(defect.embedding, options.k, allowed):
                _apply_vote(service, model, region, vote)
            regions.append(region)
    status = combine_statuses(statuses)
    result = FrameResult(status, regions, model.info["version"], warnings, scores, outlines)
    if options.descriptor or options.metric:
        result = _vote_by_descriptor(service, collection, source, result, options)
    result.regions.sort(key=lambda region: -region["anomaly_score"])
    return result


def create_page_score(
    service: ServiceContext,
    model: ModelVersion,
    inspection: PageInspection,
    options: ClassifyOptions,
) -> PageScore:
    score = inspection.score
    nearest_good = None
    if inspection.status == "good":
        hits = _build_hits(service, [int(score.nearest_key)], [score.nearest_similarity])
        nearest_good = next(iter(hits.values()), None)
    return PageScore(
        score.anomaly_score,
        get_threshold(model),
        render_heatmap(inspection.frame, score) if options.heatmap else None,
        score.invalid_reason and score.invalid_reason.value,
        nearest_good,
        FrameSample(
            model.info["version"],
            inspection.status,
            score.anomaly_score,
            inspection.frame.statistics,
        ),
    )


def _select_examples(
    service: ServiceContext,
    collection: Collection,
    model: ModelVersion,
    source: FrameSource,
    options: ClassifyOptions,
) -> tuple[Array | None, list[ResponseWarning]]:
    """Return which of the model's examples may vote. A deleted one passes no filter."""
    if options.filter is None and source.query.image_key is None:
        return None, []
    search_options = SearchOptions(filter=options.filter, own_document=options.own_document)
    with service.index_cache.acquire_for_read(collection) as collection_index:
        selection = select_rows(collection_index.catalog, [source.query], search_options)
        rows = collection_index.catalog.find_rows(model.weights.example_region_keys)
        allowed = np.full(len(rows), options.filter is None)
        allowed[rows >= 0] = selection.allowed[rows[rows >= 0]]
    return allowed, list(selection.warnings)


def _apply_vote(
    service: ServiceContext, model: ModelVersion, region: Classified, vote: ClassVote
) -> None:
    keys = model.weights.example_region_keys[vote.indexes].tolist()
    hits = _build_hits(service, keys, vote.similarities.tolist())
    for key, index in zip(keys, vote.indexes, strict=True):
        if key in hits:  # the label that voted, which may have been corrected since
            hits[key]["label"] = model.info["example_labels"][index]
    region["label"] = vote.label
    region["confidence"] = vote.confidence
    region["novel"] = vote.novelty > 1
    region["novelty"] = vote.novelty
    region["neighbours"] = list(hits.values())
    if vote.confidence is None:
        clear_confidence(region)


def _build_hits(
    service: ServiceContext, region_keys: list[int], similarities: list[float]
) -> dict[int, Hit]:
    """Omit the regions that were deleted after training."""
    with service.database.begin_read_committed() as connection:
        records = get_regions_by_key(connection, region_keys)
    return {
        key: build_hit(records[key], {"score": float(np.clip(similarity, 0, 1))})
        for key, similarity in zip(region_keys, similarities, strict=True)
        if key in records
    }


def _vote_by_descriptor(
    service: ServiceContext,
    collection: Collection,
    source: FrameSource,
    result: FrameResult,
    options: ClassifyOptions,
) -> FrameResult:
    """Take each defect's class from the requested descriptor, computed on its outline."""
    ranker = create_requested_ranker(service, collection, options)
    pages = [page for page, outlines in result.outlines.items() if outlines]
    if not pages:
        return result
    image = ImageInput(
        source.data, None, SegmentationOptions(pages=pages), result.encode_detections()
    )
    query = extract_query_regions(
        service.extractor, image, get_extraction_options(collection), ranker.specs
    )
    query = replace(source.query, regions=query.regions, warnings=query.warnings)
    model = get_classifier_model(service, collection)
    votes = vote_on_regions(service, collection, ranker, model, query, options)
    voted_regions = iter(votes.regions)
    regions = [
        region | next(voted_regions).region if region["page"] in pages else region
        for region in result.regions
    ]
    return replace(result, regions=regions, warnings=votes.warnings)
