"""Cross-validation of an anomaly model: each frame is decided by a model that never saw it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.cache.anomaly_cache import AnomalyWeights
from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError, NotFoundError
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.learning.anomaly import (
    MIN_FRAME_COUNT,
    AnomalyModel,
    FrameFeatures,
    InsufficientFramesError,
)
from shapeseek.learning.anomaly.classifier import DefectClassifier
from shapeseek.learning.anomaly.grouping import assign_groups
from shapeseek.learning.cross_validation import assign_group_folds
from shapeseek.replies.classification import Status
from shapeseek.replies.evaluation import HeldOutFrame
from shapeseek.services.context.embeddings import load_bulk_encoder
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.serializers import build_region_reference
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.feature_cache import FeatureCache
from shapeseek.services.inspection.fitting import PageFeatures, fit_weights
from shapeseek.services.inspection.frames import prepare_page
from shapeseek.services.inspection.inspector import PageInspection
from shapeseek.services.inspection.settings import get_inspection_settings
from shapeseek.services.inspection.training_set import LabeledPage, TrainingSet, load_training_set
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import get_images_by_key
from shapeseek.storage.repositories.inspection.frame_features import PageKey

# Each fold costs one training. The second count is for when the first leaves too few good frames.
_FOLD_COUNTS = 5, 10


class FoldResult(NamedTuple):
    frames: list[HeldOutFrame]  # with the scores of this fold's model
    thresholds: Mapping[float, float]  # by target rate


class CrossValidation(NamedTuple):
    folds: list[FoldResult]
    skipped_count: int


class _FoldModel(NamedTuple):
    fold: int
    detector: AnomalyModel
    classifier: DefectClassifier
    threshold: float


def cross_validate_model(
    service: ServiceContext,
    collection: Collection,
    spec: DescriptorSpec,
    target_rates: Sequence[float],
    progress: JobProgress,
) -> CrossValidation:
    """Accepted false rejects are trained on but not scored: they were selected for failing."""
    settings = get_inspection_settings(collection)
    with service.database.begin_snapshot_read() as connection:
        training_set = load_training_set(connection, collection)
    defect_pages = list({item.page.key: item.page for item in training_set.examples}.values())
    load_bulk_encoder(service, collection, spec, wait=True)
    cache = FeatureCache(service, collection, spec, settings, progress.stop)
    features: dict[PageKey, FrameFeatures] = {}
    for pages in (training_set.good_pages, training_set.accepted_pages, defect_pages):
        features |= cache.load_features([page.key for page in pages])
    folds_by_key = assign_folds(training_set, features)
    scored_pages = training_set.good_pages + defect_pages
    fold_count = max(folds_by_key.values()) + 1
    results = []
    for fold in range(fold_count):
        progress(fold, fold_count)
        fold_features = {key: features[key] for key, value in folds_by_key.items() if value != fold}
        model = _fit_fold_model(fold, training_set, fold_features, settings.false_reject_rate)
        frames = [
            frame
            for page in scored_pages
            if folds_by_key.get(page.key) == fold
            and (frame := _decide_page(service, collection, model, page, features[page.key]))
        ]
        thresholds = {
            rate: model.detector.calibrate_threshold(rate).threshold for rate in target_rates
        }
        results.append(FoldResult(frames, thresholds))
    progress(fold_count, fold_count)
    scored_count = sum(len(result.frames) for result in results)
    return CrossValidation(results, len(scored_pages) - scored_count)


def assign_folds(training_set: TrainingSet, features: PageFeatures) -> dict[PageKey, int]:
    """Near-duplicates, and the pages of one document or image, share a fold."""
    strata: dict[PageKey, tuple[LabeledPage, str]] = {}
    for example in training_set.examples:
        strata.setdefault(example.page.key, (example.page, example.label))
    for page in training_set.good_pages + training_set.accepted_pages:
        strata[page.key] = page, ""
    keys = [key for key in strata if key in features]
    good_keys = {page.key for page in training_set.good_pages}
    is_good = np.array([key in good_keys for key in keys], bool)
    if is_good.sum() <= MIN_FRAME_COUNT:
        raise _make_too_few_frames_error(f"The collection has {is_good.sum()} good frames.")
    groups = assign_groups(
        np.stack([features[key].thumbnail for key in keys]),
        [strata[key][0].regions[0].group for key in keys],
    )
    labels: Array = np.unique([strata[key][1] for key in keys], return_inverse=True)[1]
    # A group's stratum is that of its first frame, so good frames come first.
    order = np.argsort(labels, kind="stable")
    folds = np.zeros(len(keys), int)
    for fold_count in _FOLD_COUNTS:
        folds[order] = assign_group_folds(labels[order], groups[order], fold_count)
        if is_good.sum() - np.bincount(folds[is_good]).max() >= MIN_FRAME_COUNT:
            return dict(zip(keys, folds.tolist(), strict=True))
    raise _make_too_few_frames_error(
        f"The {is_good.sum()} good frames form {len(np.unique(groups[is_good]))} groups of "
        "near-duplicates or of one `document`."
    )


def _make_too_few_frames_error(cause: str) -> InvalidInputError:
    message = f"Evaluation needs {MIN_FRAME_COUNT} good frames outside each fold. {cause}"
    return InvalidInputError("too-few-labels", message, "Add good frames of other parts.")


def _fit_fold_model(
    fold: int, training_set: TrainingSet, features: PageFeatures, target_rate: float
) -> _FoldModel:
    try:
        weights = AnomalyWeights.from_arrays(fit_weights(training_set, features))
    except InsufficientFramesError as error:
        raise _make_too_few_frames_error(str(error)) from None
    labels_by_key = {
        region.key: example.label for example in training_set.examples for region in example.regions
    }
    labels = [labels_by_key[key] for key in weights.example_region_keys.tolist()]
    return _FoldModel(
        fold,
        weights.detector,
        DefectClassifier(weights.example_embeddings, labels),
        weights.detector.calibrate_threshold(target_rate).threshold,
    )


def _decide_page(
    service: ServiceContext,
    collection: Collection,
    model: _FoldModel,
    page: LabeledPage,
    features: FrameFeatures,
) -> HeldOutFrame | None:
    """Decide as `classify` does. Return None if the image was deleted or is unreadable."""
    good_label = collection.settings["good_label"]
    image_key, page_number = page.key
    score = model.detector.score_frame(features)
    status: Status = "invalid" if score.invalid_reason else "good"
    predicted = "invalid" if score.invalid_reason else good_label
    if status == "good" and score.anomaly_score > model.threshold:  # outlines need the pixels
        with service.database.begin_read_committed() as connection:
            images = get_images_by_key(connection, [image_key])
        if not images:
            return None
        try:
            data = read_verified_source(service, images[0]).data
        except NotFoundError:
            return None
        settings = get_inspection_settings(collection)
        frame = prepare_page(service, data, page_number, settings, bulk=True).frame
        defects = model.detector.find_defects(
            frame, score, model.threshold, settings.min_defect_area
        )
        status = PageInspection(page_number, frame, score, defects).status
        if defects:
            vote = model.classifier.classify_defect(defects[0].embedding)
            predicted = vote.label if vote else "unknown"
    labels = page.list_defect_labels(good_label) or [good_label]
    height, width = features.frame_shape.tolist()
    return {
        **build_region_reference(page.regions[0]),
        "box": [0, 0, width, height],
        # A frame with several classes counts under the predicted one, if it has that.
        "label": predicted if predicted in labels else labels[0],
        "is_good": labels == [good_label],
        "fold": model.fold,
        "anomaly_score": score.anomaly_score,
        "status": status,
        "predicted": predicted,
    }
