"""Retraining a collection's model."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection

from shapeseek.features.descriptor import DescriptorSpec, FittedState
from shapeseek.index.factory import find_embedding_signature
from shapeseek.profiles.ranking_config import RankingConfig
from shapeseek.ranking.factory import get_ranker_class
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.training.detection_examples import (
    fit_detection_examples,
    get_detection_part_name,
)
from shapeseek.services.training.frozen_labels import FROZEN_LABELS_PART, FrozenLabels
from shapeseek.services.training.reference_frames import REFERENCES_PART, fit_references
from shapeseek.services.training.staleness import (
    is_model_stale,
    list_required_part_ids,
    list_trainable_rankings,
    list_trainable_specs,
)
from shapeseek.services.training.training_data import TrainingData, load_training_data
from shapeseek.storage.repositories import collections, models
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.models import ModelParts


def retrain_model(service: ServiceContext, collection_key: int) -> None:
    """Train and save the next model version, if the current one is stale.

    A frozen model keeps its parts. Only missing ones are trained, on the frozen labels, and the
    version changes only if that adds something. A missing neural ranking is deferred until no
    embedding is pending, so that it is trained once.
    """
    # Extraction in the workers is cached, so it says nothing about the next training's cost.
    start_time = time.thread_time()
    with service.database.begin_read_committed() as connection:
        collection = collections.get_collection_by_key(connection, collection_key)
    if not is_model_stale(collection):
        return
    is_frozen = collection.settings["frozen"]
    get_model = service.model_cache.get_latest if is_frozen else service.model_cache.get_model
    previous_parts = get_model(collection).parts
    kept_parts = previous_parts if is_frozen else {}
    frozen_labels = FrozenLabels.from_state(kept_parts[FROZEN_LABELS_PART]) if is_frozen else None
    # A part that was trained on too few regions is empty and not stored, but is still frozen.
    kept_ids = {*kept_parts, *collection.model["learners"]} if is_frozen else set()
    specs = [spec for spec in list_trainable_specs(collection) if spec.signature not in kept_ids]
    rankings = [
        ranking
        for ranking in list_trainable_rankings(collection)
        if ranking.signature not in kept_ids
    ]

    with service.database.begin_snapshot_read() as connection:
        latest = collections.get_collection_by_key(connection, collection_key)
        if latest.settings != collection.settings or not _has_same_model(latest, collection):
            return
        collection = latest
        data = load_training_data(connection, collection, specs, rankings, frozen_labels)
    new_parts = _fit_parts(service, collection, specs, rankings, data, previous_parts)

    with service.database.begin_write() as connection:
        latest = collections.lock_collection(connection, collection)
        if _has_same_model(latest, collection):
            seconds = time.thread_time() - start_time
            _save_parts(
                connection, collection, latest, kept_parts, new_parts, data.region_count, seconds
            )


def _has_same_model(first: Collection, second: Collection) -> bool:
    return bool(
        first.model["version"] == second.model["version"]
        and first.settings["frozen"] == second.settings["frozen"]
    )


def _fit_parts(
    service: ServiceContext,
    collection: Collection,
    specs: Sequence[DescriptorSpec],
    rankings: Sequence[RankingConfig],
    data: TrainingData,
    previous_parts: ModelParts,
) -> dict[str, FittedState]:
    """Return the new parts by name. `previous_parts` serve only as caches."""
    parts: dict[str, FittedState] = {}
    for spec in specs:
        if state := spec.fit(data.descriptor_samples[spec.signature]):
            parts[spec.signature] = state
    for ranking in rankings:
        embedding_signature = find_embedding_signature(ranking.specs)
        sample = data.ranking_sample.select_embedded(embedding_signature)
        if not sample.regions:
            continue
        parts[ranking.signature] = get_ranker_class(ranking).fit(
            ranking, sample, previous_parts.get(ranking.signature, {})
        )
        if embedding_signature is None:
            name = get_detection_part_name(collection)
            parts[name] = fit_detection_examples(
                service, collection, sample.regions, previous_parts.get(name, {})
            )
    parts[REFERENCES_PART] = fit_references(
        service, collection, data.reference_candidates, previous_parts.get(REFERENCES_PART, {})
    )
    return parts


def _save_parts(
    connection: Connection,
    trained: Collection,
    latest: Collection,
    kept_parts: ModelParts,
    new_parts: ModelParts,
    region_count: int,
    seconds: float,
) -> None:
    """`trained` is the collection as it was sampled, and `latest` as it is now, locked."""
    part_ids = list_required_part_ids(trained)
    is_frozen = trained.settings["frozen"]
    added_names = {name for name, state in new_parts.items() if state}
    if is_frozen and not added_names:
        collections.update_model_info(
            connection, latest, {"learners": part_ids, "training_error": None}
        )
        return
    # Reference frames do not affect distances, so the served indexes remain valid without them.
    equivalent_version = None
    if is_frozen and added_names == {REFERENCES_PART}:
        equivalent_version = latest.model["version"]
        if latest.served_model_version != equivalent_version:
            equivalent_version = latest.model.get("frozen_from")
    models.save_model(
        connection,
        latest,
        {**kept_parts, **new_parts},
        {
            # A frozen model has not seen the later changes, so unfreezing must retrain it.
            "revision": 0 if is_frozen else trained.revision,
            "regions": region_count,
            "learners": part_ids,
            "frozen_from": equivalent_version,
            "training_error": None,
            "time": time.time(),
            "seconds": seconds,
        },
    )
