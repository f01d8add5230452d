"""Freezing a collection's model, and the model that `classify` then uses."""

from contextlib import suppress

from sqlalchemy import Connection

from shapeseek.cache.model_cache import CollectionModel
from shapeseek.core.errors import ModelUnavailableError, UnavailableError
from shapeseek.features.descriptor import FittedState
from shapeseek.profiles.descriptor_config import find_neural_spec, get_descriptor_config
from shapeseek.services.context.embeddings import drain_embeddings
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.trainer import retrain_anomaly_model
from shapeseek.services.inspection.versions import copy_as_frozen_version
from shapeseek.services.training.frozen_labels import FROZEN_LABELS_PART, FrozenLabels
from shapeseek.services.training.reference_frames import (
    REFERENCES_PART,
    fit_references,
    load_candidate_regions,
)
from shapeseek.services.training.staleness import lacks_ranking_parts
from shapeseek.services.training.trainer import retrain_model
from shapeseek.storage.repositories import models
from shapeseek.storage.repositories.collections import Collection, ModelInfoUpdate
from shapeseek.storage.repositories.images import list_image_keys
from shapeseek.storage.repositories.regions import list_image_regions


def prepare_freeze(service: ServiceContext, name: str) -> FittedState:
    """Return the reference frames to freeze. This decodes images: call it outside transactions."""
    collection = service.get_collection(name)
    has_embeddings = find_neural_spec(get_descriptor_config(collection).current.values())
    if has_embeddings:
        with suppress(ModelUnavailableError):  # then the model is frozen with what is embedded
            drain_embeddings(service, collection.key)
    retrain_anomaly_model(service, collection.key)
    if has_embeddings or not collection.model["version"]:
        retrain_model(service, collection.key)
        collection = service.get_collection(name)
    with service.database.begin_snapshot_read() as connection:
        regions = load_candidate_regions(connection, collection)
    previous = service.model_cache.get_model(collection).parts.get(REFERENCES_PART, {})
    return fit_references(service, collection, regions, previous)


def freeze_model(connection: Connection, collection: Collection, references: FittedState) -> None:
    """Save the served model and the current labels as the next version."""
    regions = list_image_regions(connection, list_image_keys(connection, collection.key))
    frozen_labels = FrozenLabels.from_regions(regions).to_state()
    served_parts = models.load_model(connection, collection) or {}  # version 0 has no row
    model_info: ModelInfoUpdate = {"frozen_from": collection.served_model_version}
    if collection.served_model_version != collection.model["version"]:
        model_info["revision"] = 0  # the newer version is discarded, so unfreezing must retrain
    parts = {**served_parts, FROZEN_LABELS_PART: frozen_labels, REFERENCES_PART: references}
    models.save_model(connection, collection, parts, model_info)
    copy_as_frozen_version(connection, collection.key)


def get_classifier_model(service: ServiceContext, collection: Collection) -> CollectionModel:
    """Return the served model or, if the collection is frozen, the frozen one.

    A snapshot's indexes stay on the previous version until it is rebuilt. That version ranks
    identically if the frozen one was copied from it, so `classify` need not wait. Nor does it wait
    for reference frames: without them, no frame is classified as good.
    """
    served_model = service.model_cache.get_model(collection)
    if not collection.settings["frozen"]:
        return served_model
    equivalent_versions = collection.model["version"], collection.model.get("frozen_from")
    config = get_descriptor_config(collection)
    lacks_vectors = bool(config.pending) and not config.has_descriptors(
        config.classical_ranking.specs
    )
    is_upgrading = lacks_vectors and not collection.settings["chosen"]
    if (
        is_upgrading
        or lacks_ranking_parts(collection)
        or served_model.version not in equivalent_versions
    ):
        message = "The collection's frozen model is being rebuilt."
        raise UnavailableError("recomputing", message, "Try again once its `pending` is 0.")
    return service.model_cache.get_latest(collection)
