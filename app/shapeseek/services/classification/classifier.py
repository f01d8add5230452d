"""Classifying frames: a status for each, and a class for each defect."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from shapeseek.core.errors import InvalidInputError, ModelUnavailableError
from shapeseek.extraction.embedder import make_model_warning
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.io.encode import encode_png
from shapeseek.ranking.query import QueryInput
from shapeseek.replies import Verdict
from shapeseek.services.classification.decisions import combine_statuses
from shapeseek.services.classification.frame_classification import classify_frame, create_page_score
from shapeseek.services.classification.options import ClassifyOptions
from shapeseek.services.classification.region_classification import classify_regions
from shapeseek.services.classification.results import FrameResult, PageScore, find_worst_score
from shapeseek.services.classification.sources import is_raw_frame, read_frame
from shapeseek.services.collections import good_images
from shapeseek.services.collections.changes import check_metadata_size
from shapeseek.services.collections.ingestion import ImageAttributes, add_image
from shapeseek.services.context.embeddings import list_model_warnings
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.inspector import get_active_model, inspect_pages
from shapeseek.services.inspection.state import is_version_fixed
from shapeseek.services.search.selection import deduplicate_warnings
from shapeseek.storage.repositories.collections import Collection


def classify_images(
    service: ServiceContext, name: str, examples: Sequence[QueryInput], options: ClassifyOptions
) -> Verdict:
    with service.workers.query_gate.track_query():
        return _build_verdict(service, name, examples, options)


def _build_verdict(
    service: ServiceContext, name: str, examples: Sequence[QueryInput], options: ClassifyOptions
) -> Verdict:
    if not examples or any(example.is_negative for example in examples):
        message = "Classifying takes an `image` or a `like`, and no `unlike`."
        raise InvalidInputError("invalid-request", message, "Upload an image as `image`.")
    options.check_id(len(examples))
    collection = service.get_collection(name)
    results = list[FrameResult]()
    stored_ids = list[str]()
    for index, example in enumerate(examples):
        result = _classify_example(service, collection, example, options)
        for region in result.regions:
            region["example"] = index
            if region["label"] == collection.settings["good_label"]:  # "unknown" can be one
                region["label"] = f"not {region['label']}"
        results.append(result)
        if isinstance(example.source, bytes):  # a stored image is not production traffic
            samples = [score.sample for score in result.scores if score.sample]
            monitor = service.model_cache.anomaly_cache.frame_monitor
            monitor.record_frame(collection, result.status, samples)
        if options.store and isinstance(example.source, bytes):
            source = ImageInput(
                example.source, example.mask, example.segmentation, result.encode_detections()
            )
            stored_ids.append(_store_frame(service, name, source, result, options))
    status = combine_statuses(result.status for result in results)
    warnings = [result.warnings for result in results]
    response: Verdict = {
        "status": status,
        "defect": status != "good",
        "regions": [region for result in results for region in result.regions],
        "model": results[0].model_version,
        "warnings": deduplicate_warnings(
            chain(*warnings, list_model_warnings(service, collection))
        ),
    }
    _add_scores(response, [score for result in results for score in result.scores])
    return {**response, "stored": stored_ids} if options.store else response


def _classify_example(
    service: ServiceContext, collection: Collection, example: QueryInput, options: ClassifyOptions
) -> FrameResult:
    """The anomaly model decides on a raw frame. It only scores an upload with marked regions."""
    model = get_active_model(service, collection)
    if model is None:
        return classify_regions(service, collection, example, options)
    if not is_raw_frame(service, collection, example):
        result = replace(classify_regions(service, collection, example, options), scores=())
        if isinstance(example.source, bytes):
            inspections = inspect_pages(service, model, example.source, example.segmentation.pages)
            with suppress(ModelUnavailableError, InvalidInputError):
                scores = [create_page_score(service, model, page, options) for page in inspections]
                return replace(result, scores=scores)
        return result
    try:
        source = read_frame(service, collection, example)
        return classify_frame(service, collection, model, source, options)
    except ModelUnavailableError as error:
        if is_version_fixed(collection):
            raise
        result = classify_regions(service, collection, example, options)
        return replace(result, warnings=[*result.warnings, make_model_warning(error)])


def _add_scores(response: Verdict, scores: Sequence[PageScore]) -> None:
    if (score := find_worst_score(scores)) is None:
        return
    response["anomaly_score"] = score.anomaly_score
    response["threshold"] = score.threshold
    if score.heatmap is not None:
        encoded_png = base64.b64encode(encode_png(score.heatmap)).decode()
        response["heatmap"] = f"data:image/png;base64,{encoded_png}"
    if response["status"] == "good" and score.nearest_good:
        response["nearest_good"] = score.nearest_good
    reasons = [score.invalid_reason for score in scores if score.invalid_reason]
    if response["status"] == "invalid" and reasons:
        response["invalid_reason"] = reasons[0]


def _store_frame(
    service: ServiceContext,
    name: str,
    source: ImageInput,
    result: FrameResult,
    options: ClassifyOptions,
) -> str:
    if result.status == "good" and good_images.has_empty_mask(service, source):
        segmentation = source.segmentation.model_copy(update={"split": False})
        source = ImageInput(source.data, None, segmentation)
    metadata = check_metadata_size((options.metadata or {}) | _describe_prediction(result))
    attributes = ImageAttributes(document=options.document, metadata=metadata)
    _, image = add_image(service, name, source, options.id, attributes, expirable=True)
    return image["id"]


def _describe_prediction(result: FrameResult) -> dict[str, Any]:
    """A prediction is stored as metadata, not as a label, so that training never sees it."""
    confidences = [region["confidence"] for region in result.regions]
    fields = {
        "status": result.status,
        "predicted": sorted({region["label"] for region in result.regions}),
        "confidence": min((value for value in confidences if value is not None), default=None),
        "novel": any(region["novel"] for region in result.regions),
        "defect": result.status != "good",
        "model": result.model_version,
    }
    if score := find_worst_score(result.scores):
        fields |= {"anomaly_score": score.anomaly_score, "threshold": score.threshold}
    return fields
