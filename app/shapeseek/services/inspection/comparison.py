"""Comparing versions of an anomaly model on the collection's labeled frames."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from shapeseek.cache.anomaly_cache import ModelVersion, load_version
from shapeseek.core.errors import InvalidInputError, NotFoundError, TooLargeError
from shapeseek.core.types import RequestModel
from shapeseek.replies.models import ComparedFrame, FrameDecision, ModelComparison, ModelErrors
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.inspector import inspect_pages
from shapeseek.services.inspection.training_set import (
    LabeledPage,
    load_defect_pages,
    load_good_pages,
)
from shapeseek.storage.repositories.images import get_images_by_key

_MAX_FRAME_COUNT = 500  # the request waits for one encoder pass for each frame and version

VersionNumber = Annotated[int, Field(ge=1, le=2**62)]


class ComparisonRequest(RequestModel):
    versions: list[VersionNumber] = Field(min_length=2, max_length=4)
    limit: int = Field(default=100, ge=2, le=_MAX_FRAME_COUNT)
    """The most frames to inspect: half of them good, and half defective."""


class _Frame(NamedTuple):
    view: ComparedFrame
    is_good: bool


def compare_models(
    service: ServiceContext, name: str, request: ComparisonRequest
) -> ModelComparison:
    """Frames that no version was trained on are preferred, since the others flatter it."""
    collection = service.get_collection(name)
    good_label = collection.settings["good_label"]
    models = [load_version(service.database, collection, number) for number in request.versions]
    trained_keys = {key for model in models for key in model.weights.trained_image_keys.tolist()}
    candidate_count = len(trained_keys) + request.limit
    with service.database.begin_snapshot_read() as connection:
        candidates = [
            load(connection, collection, candidate_count)
            for load in (load_good_pages, load_defect_pages)
        ]
    pages = [
        page
        for group in candidates
        for page in sorted(group, key=lambda page: page.key[0] in trained_keys)[
            : request.limit // 2
        ]
    ]
    frames = [frame for page in pages if (frame := _decide_page(service, models, page, good_label))]
    return {
        "good_count": sum(frame.is_good for frame in frames),
        "defective_count": sum(not frame.is_good for frame in frames),
        "skipped_count": len(pages) - len(frames),
        "models": [
            _count_errors(version, index, frames) for index, version in enumerate(request.versions)
        ],
        "disagreements": [
            frame.view
            for frame in frames
            if len({(item["status"], item["label"]) for item in frame.view["decisions"]}) > 1
        ],
    }


def _decide_page(
    service: ServiceContext, models: Sequence[ModelVersion], page: LabeledPage, good_label: str
) -> _Frame | None:
    """Return None if the image was deleted, or a version cannot read it."""
    image_key, page_number = page.key
    with service.database.begin_read_committed() as connection:
        images = get_images_by_key(connection, [image_key])
    if not images:
        return None
    try:
        data = read_verified_source(service, images[0]).data
        decisions = [_decide_with_model(service, model, data, page) for model in models]
    except InvalidInputError, NotFoundError, TooLargeError:
        return None
    labels = page.list_defect_labels(good_label)
    view: ComparedFrame = {
        "id": images[0].id,
        "page": page_number,
        "labels": labels or [good_label],
        "decisions": decisions,
    }
    return _Frame(view, is_good=not labels)


def _decide_with_model(
    service: ServiceContext, model: ModelVersion, data: bytes, page: LabeledPage
) -> FrameDecision:
    image_key, page_number = page.key
    [inspection] = inspect_pages(service, model, data, [page_number])
    vote = None
    if inspection.status == "defective":
        vote = model.classifier.classify_defect(inspection.defects[0].embedding)
    return {
        "status": inspection.status,
        "anomaly_score": inspection.score.anomaly_score,
        "label": vote.label if vote else None,
        "trained": image_key in model.weights.trained_image_keys,
    }


def _count_errors(version: int, index: int, frames: Sequence[_Frame]) -> ModelErrors:
    good = [frame.view["decisions"][index] for frame in frames if frame.is_good]
    defective = [
        (frame.view["decisions"][index], frame.view["labels"])
        for frame in frames
        if not frame.is_good
    ]
    return {
        "version": version,
        "false_reject_count": sum(decision["status"] != "good" for decision in good),
        "escape_count": sum(decision["status"] == "good" for decision, _ in defective),
        "correct_class_count": sum(decision["label"] in labels for decision, labels in defective),
        "trained_count": sum(frame.view["decisions"][index]["trained"] for frame in frames),
    }
