"""Creating, reading, changing and deleting collections."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, Field
from sqlalchemy import Connection

from shapeseek.core.errors import ConflictError, InvalidInputError
from shapeseek.core.jobs import RecomputeJobParams
from shapeseek.core.types import CollectionName, Label, Profile, RequestModel
from shapeseek.extraction.embedder import get_neural_params
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import NEURAL, get_descriptor_spec
from shapeseek.profiles.descriptor_config import (
    get_descriptor_config,
    get_profile_specs,
    replace_neural_spec,
    serialize_specs,
)
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.replies import CollectionView
from shapeseek.services.context.embeddings import count_embeddings, list_model_warnings
from shapeseek.services.context.file_cleanup import begin_write_with_cleanup
from shapeseek.services.context.neural_models import get_configured_spec
from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.indexing.recompute import is_recomputing, schedule_recompute
from shapeseek.services.indexing.snapshot_policy import is_snapshot_pending
from shapeseek.services.inspection import versions
from shapeseek.services.inspection.settings import InspectionSettings, get_inspection_settings
from shapeseek.services.inspection.state import is_anomaly_model_stale
from shapeseek.services.training.freezing import freeze_model, prepare_freeze
from shapeseek.services.training.staleness import is_model_stale
from shapeseek.storage.repositories import collections, jobs
from shapeseek.storage.repositories.collections import Collection, CollectionSettings
from shapeseek.storage.repositories.inspection.retained_vectors import delete_retained_vectors
from shapeseek.storage.repositories.pending_embeddings import requeue_failed


class DescriptorChoice(RequestModel):
    name: str
    params: dict[str, Any] = Field(default_factory=dict)


def _expand_descriptor_name(choice: object) -> object:
    return {"name": choice} if isinstance(choice, str) else choice


_DescriptorEntry = Annotated[
    DescriptorChoice,
    BeforeValidator(_expand_descriptor_name, json_schema_input_type=str | DescriptorChoice),
]


class _SettingsRequest(InspectionSettings):
    descriptors: Annotated[list[_DescriptorEntry], Field(min_length=1)] | None = None
    """Names, or names with parameters, to store instead of the profile's."""
    neural: bool | None = None
    """Also store the neural descriptor, and use it in the default ranking. It defaults to true for
    a new `drawings` or `defects` collection without `descriptors`."""
    good_label: Label = "good"
    """The class of good samples. `classify` passes only frames that match one."""
    max_unlabelled: int | None = Field(default=None, ge=1, le=2**31)
    """Keep at most this many unlabeled frames that `classify` stored, deleting the oldest."""
    max_unlabelled_days: float | None = Field(default=None, gt=0, le=10**5)
    """Delete the unlabeled frames that `classify` stored after this many days."""


class CollectionChange(_SettingsRequest):
    frozen: bool = False
    """Freeze the model and the labels that `classify` uses, so that validated results repeat."""
    pinned_model: int | None = Field(default=None, ge=1, le=2**62)
    """The version of the anomaly model that inspects frames. With null, it is the newest."""


class NewCollection(_SettingsRequest):
    name: CollectionName
    profile: Profile
    direction: bool = True
    """If false, matching of defects is rotation invariant. It cannot be changed later."""


def _resolve_specs(profile: Profile, request: _SettingsRequest) -> list[DescriptorSpec]:
    """Return the descriptors that `request` lists, or else the profile's."""
    if request.descriptors is None:
        return get_profile_specs(profile)
    if any(choice.name == NEURAL.name for choice in request.descriptors):
        message = f"descriptors: {NEURAL.name} cannot be listed here."
        raise InvalidInputError("invalid-request", message, 'Omit it, and send "neural": true.')
    specs = [get_descriptor_spec(choice.name, choice.params) for choice in request.descriptors]
    [(name, count)] = Counter(spec.name for spec in specs).most_common(1)
    if count > 1:
        message = f"descriptors: {name} is named twice."
        raise InvalidInputError("invalid-request", message, "Name each descriptor once.")
    return specs


def _is_neural_requested(service: ServiceContext, request: NewCollection) -> bool:
    if request.neural is not None:
        return request.neural
    is_profile_default = get_profile_config(request.profile).is_neural_by_default
    return service.settings.neural and is_profile_default and request.descriptors is None


def create_collection(service: ServiceContext, request: NewCollection) -> CollectionView:
    specs = _resolve_specs(request.profile, request)
    if _is_neural_requested(service, request):
        specs = [*specs, get_configured_spec(service, request.profile)]
    settings = CollectionSettings(
        descriptors=serialize_specs(specs),
        upcoming=[],
        chosen=request.descriptors is not None,
        good_label=request.good_label,
        max_unlabelled=request.max_unlabelled,
        max_unlabelled_days=request.max_unlabelled_days,
        direction=request.direction,
        frozen=False,
        inspection=request.serialize(),
    )
    with service.database.begin_write() as connection:
        collections.create_collection(connection, request.name, request.profile, settings)
        service.record_audit_event(connection, "create-collection", request.name)
    return get_collection(service, request.name)


def change_collection(
    service: ServiceContext, name: str, change: CollectionChange
) -> CollectionView:
    """Apply `change`. New descriptors are computed in the background while the old ones serve."""
    inspection_names = change.model_fields_set & InspectionSettings.model_fields.keys()
    training_names = inspection_names | (change.model_fields_set & {"good_label"})
    if change.frozen and training_names:  # the model to freeze must be trained with them
        fields = {field: getattr(change, field) for field in training_names}
        change_collection(service, name, CollectionChange(**fields))
    excluded_names = {"descriptors", "neural", *inspection_names}
    changed_settings = change.model_dump(exclude=excluded_names, exclude_unset=True)
    neural_spec = None
    if change.neural:
        neural_spec = get_configured_spec(service, service.get_collection(name).profile)
    references = prepare_freeze(service, name) if change.frozen else {}
    with service.database.begin_write() as connection:
        collection = collections.get_collection(connection, name)
        collection = collections.lock_collection(connection, collection)
        if change.pinned_model:
            versions.require_version(connection, collection, change.pinned_model)
        if inspection_names:
            changed_settings["inspection"] = get_inspection_settings(collection).serialize() | {
                field: change.serialize()[field] for field in inspection_names
            }
        if change.frozen and not collection.settings["frozen"]:
            freeze_model(connection, collection, references)
        settings = cast(CollectionSettings, {**collection.settings, **changed_settings})
        if not settings["frozen"]:
            delete_retained_vectors(connection, collection.key)
        elif collection.settings["frozen"] and (
            settings["good_label"] != collection.settings["good_label"]
        ):
            raise _make_frozen_error(collection)
        collection = replace(collection, settings=settings)
        collections.set_settings(connection, collection, settings)
        service.record_audit_event(connection, "change-collection", name)
        _change_descriptors(connection, collection, change, neural_spec)
        requeue_failed(connection, collection.key)
    return get_collection(service, name)


def _make_frozen_error(collection: Collection) -> ConflictError:
    message = f"The model of collection {collection.name!r} is frozen."
    return ConflictError("frozen", message, 'Send "frozen": false with the change.')


def _change_descriptors(
    connection: Connection,
    collection: Collection,
    change: CollectionChange,
    neural_spec: DescriptorSpec | None,
) -> None:
    """Schedule a recompute if `change` alters the descriptors, or if the last one failed."""
    config = get_descriptor_config(collection)
    target_specs = config.target
    is_user_defined = collection.settings["chosen"]
    # An unresolved model replaces no other, whose vectors would be lost to a mistyped name.
    is_unresolved = neural_spec is not None and not get_neural_params(neural_spec).model
    if change.neural is None or (is_unresolved and config.neural_target):
        neural_spec = config.neural_target
    lists_descriptors = "descriptors" in change.model_fields_set
    if lists_descriptors:
        target_specs = _resolve_specs(collection.profile, change)
        is_user_defined = change.descriptors is not None
    if lists_descriptors or neural_spec != config.neural_target:
        if collection.settings["frozen"]:
            raise _make_frozen_error(collection)
        collection = collections.begin_change(connection, collection)
        target_specs = replace_neural_spec(target_specs, neural_spec)
        schedule_recompute(connection, collection, target_specs, chosen=is_user_defined)
    elif config.pending and not is_recomputing(connection, collection):
        jobs.enqueue_job(connection, "recompute", collection.key, RecomputeJobParams())


def get_collection(service: ServiceContext, name: str) -> CollectionView:
    with service.database.begin_snapshot_read() as connection:
        return _serialize_collection(
            service, connection, collections.get_collection(connection, name)
        )


def list_collections(service: ServiceContext) -> list[CollectionView]:
    with service.database.begin_snapshot_read() as connection:
        return [
            _serialize_collection(service, connection, collection)
            for collection in collections.list_collections(connection)
        ]


def delete_collection(storage: StorageContext, name: str) -> None:
    with begin_write_with_cleanup(storage.database, storage.files) as (connection, files_to_delete):
        collection = collections.get_collection(connection, name)
        collection = collections.begin_change(connection, collection)
        collections.delete_collection(connection, collection)
        storage.record_audit_event(connection, "delete-collection", name)
        files_to_delete.prefixes.append(collection.storage_prefix)


def _serialize_collection(
    service: ServiceContext, connection: Connection, collection: Collection
) -> CollectionView:
    counts = collections.count_contents(connection, collection)
    config = get_descriptor_config(collection)
    open_jobs = jobs.list_open_jobs(connection, collection.key)
    is_stalled = bool(config.pending) and not is_recomputing(connection, collection)
    is_snapshot_due = is_snapshot_pending(service, collection, counts["regions"])
    is_training_due = is_model_stale(collection) or is_anomaly_model_stale(collection)
    training_error = collection.model.get("training_error") if is_training_due else None
    pending_count = sum(max(job.total - job.done, 1) for job in open_jobs)
    pending_count += [is_training_due, is_snapshot_due, is_stalled].count(True)
    embedding_counts = count_embeddings(connection, collection)
    warnings = list_model_warnings(service, collection)
    if not warnings:  # otherwise a client that waits for `pending` would never return offline
        pending_count += embedding_counts.pending
    if embedding_counts.failed:
        detail = (
            f"Regions that could not be embedded: {embedding_counts.failed}. See the server's log, "
            "then PATCH the collection with {} to try again, or run `shapeseek check`."
        )
        warnings.append({"code": "embedding-failed", "detail": detail})
    anomaly_model = versions.describe_active_version(connection, collection)
    warnings += versions.list_version_warnings(collection, anomaly_model)
    inspection = get_inspection_settings(collection).serialize()
    is_frozen = collection.settings["frozen"]
    version = collection.model["version"] if is_frozen else collection.served_model_version
    error = None
    if is_stalled or is_snapshot_due:
        error = jobs.get_last_error(
            connection, collection.key, "recompute" if is_stalled else "snapshot"
        )
    return {
        "name": collection.name,
        "profile": collection.profile,
        "descriptors": [
            {
                "name": spec.name,
                "params": spec.params.model_dump(mode="json"),
                "length": spec.length,
            }
            for spec in config.current.values()
        ],
        "created": format_timestamp(collection.created),
        "documents": counts["documents"],
        "images": counts["images"],
        "regions": counts["regions"],
        "pending": pending_count,
        "error": error or training_error,
        "warnings": warnings,
        "model": anomaly_model["version"] if anomaly_model else version,
        "frozen": is_frozen,
        "neural": config.neural_target is not None,
        "direction": collection.settings["direction"],
        "good_label": collection.settings["good_label"],
        "max_unlabelled": collection.settings["max_unlabelled"],
        "max_unlabelled_days": collection.settings["max_unlabelled_days"],
        "false_reject_rate": inspection["false_reject_rate"],
        "region_of_interest": inspection["region_of_interest"],
        "ignore_mask": inspection["ignore_mask"],
        "min_defect_area": inspection["min_defect_area"],
        "pinned_model": collection.settings.get("pinned_model"),
        "anomaly_model": anomaly_model,
    }
