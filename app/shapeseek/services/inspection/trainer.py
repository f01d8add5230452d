"""Training the next version of a collection's anomaly model."""

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from shapeseek.cache.anomaly_cache import AnomalyWeights, ModelVersion, load_version
from shapeseek.core.errors import ModelUnavailableError
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.learning.anomaly import MIN_FRAME_COUNT, InsufficientFramesError
from shapeseek.learning.anomaly.classifier import DefectClassifier
from shapeseek.services.context.embeddings import load_bulk_encoder
from shapeseek.services.context.originals import compute_digest
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.feature_cache import FeatureCache
from shapeseek.services.inspection.fitting import fit_weights
from shapeseek.services.inspection.frames import compute_feature_signature
from shapeseek.services.inspection.settings import get_inspection_settings
from shapeseek.services.inspection.state import (
    compute_settings_digest,
    find_encoder_spec,
    is_anomaly_model_stale,
)
from shapeseek.services.inspection.training_set import TrainingSet, load_training_set
from shapeseek.services.inspection.versions import add_version
from shapeseek.storage.array_files import pack_arrays
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import AnomalyState, Collection
from shapeseek.storage.repositories.inspection import frame_features, versions
from shapeseek.storage.repositories.inspection.versions import VersionInfo


class _ConcurrentChangeError(Exception):
    pass


class _Result(NamedTuple):
    model: ModelVersion | None = None  # not numbered yet
    packed_weights: bytes | None = None  # None if a stored version has the same weights
    is_unchanged: bool = False  # the newest version is still current
    error: str | None = None  # why enough good frames gave no model
    encoding_seconds: float = 0


def retrain_anomaly_model(
    service: ServiceContext, collection_key: int, stop_requested: threading.Event | None = None
) -> None:
    """Save a new version if the training set or the settings have changed.

    Nothing happens while the encoder is unavailable, which the collection's `warnings` report.
    """
    while True:  # repeats only after a concurrent change, which may have saved an older model
        with suppress(_ConcurrentChangeError):
            return _retrain_once(service, collection_key, stop_requested)


def confirm_anomaly_model(service: ServiceContext, collection_key: int) -> None:
    """Mark the model as current if the changes since its training have no influence on it."""
    with service.database.begin_snapshot_read() as connection:
        collection = collections.get_collection_by_key(connection, collection_key)
        if not is_anomaly_model_stale(collection):
            return
        digest, _ = _compute_digests(collection, load_training_set(connection, collection))
        stored_versions = versions.list_versions(connection, collection_key)
    if not _is_newest_version(collection, stored_versions, digest):
        return
    with service.database.begin_write() as connection:
        latest = collections.lock_collection(connection, collection)
        if latest.anomaly_state == collection.anomaly_state:
            state: AnomalyState = {**latest.anomaly_state, "revision": collection.revision}
            collections.update_model_info(connection, latest, {"anomaly": state})


def _compute_digests(collection: Collection, training_set: TrainingSet) -> tuple[str, str]:
    """Return the digest of the version that `training_set` gives, and that of its weights."""
    spec = find_encoder_spec(collection)
    assert spec is not None
    settings = get_inspection_settings(collection)
    signature = compute_feature_signature(spec, settings)
    weights_digest = compute_digest(signature, training_set.list_weight_inputs())
    classes = [(example.label, example.regions[0].group) for example in training_set.examples]
    return compute_digest(weights_digest, settings.serialize(), classes), weights_digest


def _is_newest_version(
    collection: Collection, stored_versions: list[VersionInfo], digest: str
) -> bool:
    newest = collection.anomaly_state["version"]
    return any(info["digest"] == digest and info["version"] == newest for info in stored_versions)


def _retrain_once(
    service: ServiceContext, collection_key: int, stop_requested: threading.Event | None
) -> None:
    start_time = time.monotonic()
    with service.database.begin_snapshot_read() as connection:
        collection = collections.get_collection_by_key(connection, collection_key)
        if not is_anomaly_model_stale(collection):
            return
        training_set = load_training_set(connection, collection)
        stored_versions = versions.list_versions(connection, collection_key)
    result = _train_version(service, collection, training_set, stored_versions, stop_requested)
    if result is None:
        return
    seconds = time.monotonic() - start_time - result.encoding_seconds
    with service.database.begin_write() as connection:
        saved = _save_result(connection, collection, training_set, result, seconds)
    if saved and not collection.settings.get("pinned_model"):
        service.model_cache.anomaly_cache.set_version(collection, saved)


def _train_version(
    service: ServiceContext,
    collection: Collection,
    training_set: TrainingSet,
    stored_versions: list[VersionInfo],
    stop_requested: threading.Event | None,
) -> _Result | None:
    """Return None if the encoder is needed and unavailable."""
    if len(training_set.good_pages) < MIN_FRAME_COUNT:
        return _Result()
    spec = find_encoder_spec(collection)
    assert spec is not None
    settings = get_inspection_settings(collection)
    digest, weights_digest = _compute_digests(collection, training_set)
    if _is_newest_version(collection, stored_versions, digest):
        return _Result(is_unchanged=True)

    def create_version(weights: AnomalyWeights) -> ModelVersion:
        info = _describe_version(collection, spec, training_set, weights, digest, weights_digest)
        return ModelVersion(info, weights)

    for info in stored_versions:
        if info["weights"] == weights_digest:
            return _Result(
                create_version(load_version(service.database, collection, info["version"]).weights)
            )

    start_time = time.monotonic()
    try:
        load_bulk_encoder(service, collection, spec, wait=not service.extractor.embedder.is_serving)
    except ModelUnavailableError:
        return None
    cache = FeatureCache(service, collection, spec, settings, stop_requested)
    features = cache.load_features([page.key for page in training_set.good_pages])
    features |= cache.load_features([page.key for page in training_set.accepted_pages])
    features |= cache.load_features([example.page.key for example in training_set.examples])
    encoding_seconds = time.monotonic() - start_time
    try:
        arrays = fit_weights(training_set, features, service.extractor.embedder.bulk_executor.map)
    except InsufficientFramesError as error:
        reason = " ".join(filter(None, [str(error), cache.last_error]))
        return _Result(error=reason, encoding_seconds=encoding_seconds)
    model = create_version(AnomalyWeights.from_arrays(arrays))
    return _Result(model, pack_arrays(arrays), encoding_seconds=encoding_seconds)


def _describe_version(
    collection: Collection,
    spec: DescriptorSpec,
    training_set: TrainingSet,
    weights: AnomalyWeights,
    digest: str,
    weights_digest: str,
) -> VersionInfo:
    settings = get_inspection_settings(collection)
    regions_by_key = {
        region.key: region for example in training_set.examples for region in example.regions
    }
    regions = [regions_by_key[key] for key in weights.example_region_keys.tolist()]
    labels = [str(region.label) for region in regions]
    groups = [region.group for region in regions]
    classifier = DefectClassifier(weights.example_embeddings, labels).calibrate(groups)
    return {
        "version": 0,
        "created": time.time(),
        "digest": digest,
        "weights": weights_digest,
        "encoder": spec.params.model_dump(mode="json"),
        "settings": settings.serialize(),
        "calibration": weights.detector.calibrate_threshold(settings.false_reject_rate)._asdict(),
        "held_out_scores": sorted(weights.detector.held_out_scores.tolist()),
        "accepted_count": len(training_set.accepted_pages),
        "example_labels": labels,
        "confidence_coefficients": classifier.coefficients,
        "novelty_limit": classifier.novelty_limit,
    }


def _save_result(
    connection: Connection,
    trained: Collection,
    training_set: TrainingSet,
    result: _Result,
    seconds: float,
) -> ModelVersion | None:
    """Return the new version, if there is one."""
    latest = collections.lock_collection(connection, trained)
    if latest.settings["frozen"] or latest.anomaly_state != trained.anomaly_state:
        raise _ConcurrentChangeError
    state: AnomalyState = {
        **latest.anomaly_state,
        "revision": trained.revision,
        "settings": compute_settings_digest(trained),
        "error": result.error,
        "time": time.time(),
        "seconds": seconds,
    }
    saved = None
    if result.model:
        info: VersionInfo = {**result.model.info, "version": latest.next_model_version}
        if not versions.has_weights(connection, latest.key, info["weights"]):
            if result.packed_weights is None:  # their last version was deleted meanwhile
                raise _ConcurrentChangeError
            versions.insert_weights(connection, latest.key, info["weights"], result.packed_weights)
        state = add_version(connection, latest, state, info)
        saved = ModelVersion(info, result.model.weights)
    elif not result.is_unchanged:
        state["version"] = None
    pages = training_set.good_pages + training_set.accepted_pages
    pages += [example.page for example in training_set.examples]
    frame_features.delete_other_features(connection, latest.key, {page.key for page in pages})
    collections.update_model_info(connection, latest, {"anomaly": state, "training_error": None})
    return saved
