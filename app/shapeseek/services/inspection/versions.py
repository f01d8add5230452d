"""Adding, listing, pinning and deleting the versions of a collection's anomaly model."""

import time
from collections import Counter
from typing import cast

from sqlalchemy import Connection

from shapeseek.cache.anomaly_cache import make_unknown_version_error
from shapeseek.core.errors import ConflictError
from shapeseek.learning.anomaly import MIN_FRAME_COUNT
from shapeseek.replies import ResponseWarning
from shapeseek.replies.models import CalibrationView, ModelView
from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.inspection.settings import get_inspection_settings
from shapeseek.services.inspection.state import (
    find_encoder_spec,
    get_active_version,
    is_version_fixed,
)
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import AnomalyState, Collection
from shapeseek.storage.repositories.inspection import versions
from shapeseek.storage.repositories.inspection.versions import VersionInfo

_RETAINED_VERSION_COUNT = 10  # besides a pinned one. The weights of each take about 30 MB


def add_version(
    connection: Connection, collection: Collection, state: AnomalyState, info: VersionInfo
) -> AnomalyState:
    """Insert `info`, delete the versions past retention, and return the state to store."""
    versions.insert_version(connection, collection.key, info)
    numbers = [info["version"] for info in versions.list_versions(connection, collection.key)]
    expired = set(numbers[_RETAINED_VERSION_COUNT:]) - {collection.settings.get("pinned_model")}
    versions.delete_versions(connection, collection.key, expired)
    return {**state, "version": info["version"], "last_version": info["version"]}


def copy_as_frozen_version(connection: Connection, collection_key: int) -> None:
    """Copy the newest version under the number of the model that was just frozen.

    Frames with and without a mask then report the same `model`.
    """
    collection = collections.get_collection_by_key(connection, collection_key)
    state = collection.anomaly_state
    if state["version"] and find_encoder_spec(collection):
        info: VersionInfo = {
            **require_version(connection, collection, state["version"]),
            "version": collection.model["version"],
            "created": time.time(),
        }
        state = add_version(connection, collection, state, info)
        collections.update_model_info(connection, collection, {"anomaly": state})


def require_version(connection: Connection, collection: Collection, version: int) -> VersionInfo:
    if info := versions.find_version(connection, collection.key, version):
        return info
    raise make_unknown_version_error(collection, version)


def serialize_version(collection: Collection, info: VersionInfo) -> ModelView:
    calibration = {**info["calibration"], "held_out_scores": info["held_out_scores"]}
    return {
        "version": info["version"],
        "created": format_timestamp(info["created"]),
        "active": info["version"] == get_active_version(collection),
        "pinned": info["version"] == collection.settings.get("pinned_model"),
        "settings": info["settings"],
        "calibration": cast(CalibrationView, calibration),
        "accepted_frame_count": info["accepted_count"],
        "classes": dict(sorted(Counter(info["example_labels"]).items())),
    }


def describe_active_version(connection: Connection, collection: Collection) -> ModelView | None:
    version = get_active_version(collection)
    info = versions.find_version(connection, collection.key, version) if version else None
    return serialize_version(collection, info) if info else None


def list_version_warnings(
    collection: Collection, active: ModelView | None
) -> list[ResponseWarning]:
    """Report a failed training, and settings that are not in effect."""
    settings = get_inspection_settings(collection)
    error = find_encoder_spec(collection) and collection.anomaly_state["error"]
    if active is None and error:
        return [{"code": "no-anomaly-model", "detail": f"There is no anomaly model. {error}"}]
    if active is None and settings.model_dump(exclude_defaults=True):
        detail = (
            "The inspection settings apply only to an anomaly model, which needs `neural` and "
            f"{MIN_FRAME_COUNT} good frames."
        )
    elif active and is_version_fixed(collection) and active["settings"] != settings.serialize():
        detail = (
            f"Model version {active['version']} keeps the inspection settings that it was trained "
            "with. The new ones apply once the collection is neither frozen nor pinned."
        )
    else:
        return []
    return [{"code": "settings-not-applied", "detail": detail}]


def list_models(storage: StorageContext, name: str) -> list[ModelView]:
    with storage.database.begin_snapshot_read() as connection:
        collection = collections.get_collection(connection, name)
        infos = versions.list_versions(connection, collection.key)
    return [serialize_version(collection, info) for info in infos]


def roll_back_model(storage: StorageContext, name: str) -> ModelView:
    """Pin the newest version before the active one that is not a copy of it."""
    with storage.database.begin_write() as connection:
        collection = collections.get_collection(connection, name)
        collection = collections.lock_collection(connection, collection)
        infos = versions.list_versions(connection, collection.key)
        number = get_active_version(collection) or 0
        older = [info for info in infos if info["version"] <= number]
        previous = next((info for info in older if info["digest"] != older[0]["digest"]), None)
        if previous is None:
            message = f"Collection {name!r} has no earlier anomaly model version."
            raise ConflictError("no-earlier-model", message, "GET its /models lists the versions.")
        collection.settings["pinned_model"] = previous["version"]
        collections.set_settings(connection, collection, collection.settings)
        storage.record_audit_event(connection, "roll-back-model", name, previous["version"])
    return serialize_version(collection, previous)


def delete_model(storage: StorageContext, name: str, version: int) -> None:
    with storage.database.begin_write() as connection:
        collection = collections.get_collection(connection, name)
        collection = collections.lock_collection(connection, collection)
        require_version(connection, collection, version)
        if version in (
            collection.anomaly_state["version"],
            collection.settings.get("pinned_model"),
        ):
            message = f"Model version {version} is the newest or the pinned one."
            hint = "Unpin it, or wait for a newer version."
            raise ConflictError("model-in-use", message, hint)
        versions.delete_versions(connection, collection.key, [version])
        storage.record_audit_event(connection, "delete-model", name, version)
