"""Queries on collections, and the types of their JSON columns, whose keys are persisted."""

import secrets
import time
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from sqlalchemy import Connection, Result, bindparam, exc, func, select

from shapeseek.core.errors import CollectionExistsError, CollectionNotFoundError
from shapeseek.core.types import Profile
from shapeseek.storage.tables import collections, documents, images, regions


class StoredDescriptor(TypedDict):
    name: str
    params: dict[str, Any]
    signature: str


class CollectionSettings(TypedDict):
    """The column `collections.settings`."""

    descriptors: list[StoredDescriptor]  # those that every region has a vector for
    upcoming: list[StoredDescriptor]  # the target of a pending recompute, or empty
    chosen: bool  # whether the user listed the descriptors, instead of the profile
    frozen: bool
    direction: bool
    good_label: str
    max_unlabelled: int | None
    max_unlabelled_days: float | None
    inspection: NotRequired[dict[str, Any]]  # serialized `InspectionSettings`
    pinned_model: NotRequired[int | None]  # a version of the anomaly model


class Snapshot(TypedDict):
    """An index snapshot in the file store."""

    name: str
    previous: str | None  # kept for a grace period, since other processes may still use it
    revision: int  # it holds every change up to this revision, and possibly later ones
    model: int  # the model version that its indexes were built with
    indexes: list[str]
    time: float  # when the build started
    seconds: float  # how long the build took


class AnomalyState(TypedDict):
    """The result of the anomaly model's last training."""

    version: int | None  # None if the good frames were insufficient
    error: str | None  # why, unless they were simply too few
    last_version: int  # the highest number that was used
    revision: int  # the collection's revision at training
    settings: str  # a digest of its settings at training
    time: float
    seconds: float  # how long the training took, without encoding new frames


class ModelInfo(TypedDict):
    """The column `collections.model`: the newest model's training state, and the log position."""

    version: int  # 0 until the first training
    revision: int  # the collection's revision at training
    regions: int  # the region count at training
    time: float
    seconds: float  # the CPU time of the training
    learners: list[str]  # the names of the trained model parts
    frozen_from: NotRequired[int | None]  # the version that a frozen model is a copy of
    snapshot: NotRequired[Snapshot | None]
    log_start: NotRequired[int]
    training_error: NotRequired[str | None]  # why the last training failed
    # Set with the first queued input, and cleared by the runner that finds the queue empty.
    has_pending_embeddings: NotRequired[bool]
    embedding_error: NotRequired[str | None]  # why the neural model is unavailable
    anomaly: NotRequired[AnomalyState]


class ModelInfoUpdate(TypedDict, total=False):
    """Any subset of `ModelInfo`."""

    version: int
    revision: int
    regions: int
    time: float
    seconds: float
    learners: list[str]
    frozen_from: int | None
    snapshot: Snapshot | None
    log_start: int
    training_error: str | None
    has_pending_embeddings: bool
    embedding_error: str | None
    anomaly: AnomalyState


class ContentCounts(TypedDict):
    documents: int
    images: int
    regions: int


@dataclass(frozen=True)
class Collection:
    """A row of `collections`, with its fields in column order."""

    key: int
    name: str
    storage_prefix: str
    profile: Profile
    settings: CollectionSettings
    revision: int
    model: ModelInfo
    created: float

    @property
    def snapshot(self) -> Snapshot | None:
        return self.model.get("snapshot")

    @property
    def snapshot_name(self) -> str | None:
        return self.snapshot["name"] if self.snapshot else None

    @property
    def served_model_version(self) -> int:
        """The version of the model that the collection's indexes are built with."""
        return self.snapshot["model"] if self.snapshot else self.model["version"]

    @property
    def has_pending_embeddings(self) -> bool:
        return self.model.get("has_pending_embeddings", False)

    @property
    def embedding_error(self) -> str | None:
        return self.model.get("embedding_error")

    @property
    def anomaly_state(self) -> AnomalyState:
        return self.model.get("anomaly") or AnomalyState(
            version=None, error=None, last_version=0, revision=0, settings="", time=0, seconds=0
        )

    @property
    def next_model_version(self) -> int:
        """The ranking and the anomaly model share a counter, so a number identifies one model."""
        return max(self.model["version"], self.anomaly_state["last_version"]) + 1

    @property
    def log_start(self) -> int:
        """The change log holds every change after this revision."""
        return self.model.get("log_start", 0)


_SELECT_BY_NAME = select(collections).where(collections.c.name == bindparam("name"))
_SELECT_BY_KEY = select(collections).where(collections.c.key == bindparam("key"))
_INCREMENT_REVISION = (
    collections.update()
    .where(collections.c.key == bindparam("collection_key"))
    .values(revision=collections.c.revision + bindparam("increment"))
    .returning(collections)
)


def _require_collection(result: Result[*tuple[Any, ...]], name: str) -> Collection:
    row = result.first()
    if row is None:
        raise CollectionNotFoundError(
            f"There is no collection {name!r}.",
            "Check its name: `shapeseek collections` and GET /v1/collections list them.",
        )
    return Collection(*row)


def get_collection(connection: Connection, name: str) -> Collection:
    return _require_collection(connection.execute(_SELECT_BY_NAME, {"name": name}), name)


def get_collection_by_key(connection: Connection, key: int, name: str = "") -> Collection:
    """`name` is used only in the error message."""
    return _require_collection(connection.execute(_SELECT_BY_KEY, {"key": key}), name)


def list_collections(connection: Connection) -> list[Collection]:
    rows = connection.execute(select(collections))
    return sorted((Collection(*row) for row in rows), key=lambda collection: collection.name)


def create_collection(
    connection: Connection, name: str, profile: Profile, settings: CollectionSettings
) -> Collection:
    row = {
        "name": name,
        "folder": secrets.token_hex(8),
        "profile": profile,
        "settings": settings,
        "revision": 0,
        "model": ModelInfo(version=0, revision=0, regions=0, time=0, seconds=0, learners=[]),
        "created": time.time(),
    }
    try:
        result = connection.execute(collections.insert().returning(collections), row)
        return _require_collection(result, name)
    except exc.IntegrityError:
        message = f"Collection {name!r} exists."
        raise CollectionExistsError(message, "Use it, or choose another name.") from None


def begin_change(
    connection: Connection, collection: Collection, image_count: int = 1
) -> Collection:
    """Increase the revision by `image_count`, and return the collection's current row.

    Every change of content starts here. The row stays locked until the commit, so revisions become
    visible in order, which numbers from a PostgreSQL sequence would not.
    """
    parameters = {"collection_key": collection.key, "increment": image_count}
    return _require_collection(connection.execute(_INCREMENT_REVISION, parameters), collection.name)


def lock_collection(connection: Connection, collection: Collection) -> Collection:
    """Lock and return the collection's current row, for a write that does not change content."""
    query = _SELECT_BY_KEY.with_for_update(key_share=True)
    return _require_collection(connection.execute(query, {"key": collection.key}), collection.name)


def set_settings(
    connection: Connection, collection: Collection, settings: CollectionSettings
) -> None:
    connection.execute(collections.update().filter_by(key=collection.key).values(settings=settings))


def update_model_info(
    connection: Connection, collection: Collection, update: ModelInfoUpdate
) -> None:
    """Merge `update` into the model info of a locked `collection`."""
    statement = collections.update().filter_by(key=collection.key)
    connection.execute(statement.values(model={**collection.model, **update}))


def delete_collection(connection: Connection, collection: Collection) -> None:
    connection.execute(collections.delete().filter_by(key=collection.key))


def count_contents(connection: Connection, collection: Collection) -> ContentCounts:
    count = select(func.count())
    in_collection = images.c.collection_key == collection.key
    document_count = count.where(documents.c.collection_key == collection.key)
    region_count = count.select_from(regions.join(images)).where(in_collection)
    return {
        "documents": connection.scalar(document_count) or 0,
        "images": connection.scalar(count.where(in_collection)) or 0,
        "regions": connection.scalar(region_count) or 0,
    }


def count_regions(connection: Connection, collection: Collection, limit: int) -> int:
    """Return the number of regions, or `limit` if there are more."""
    keys = select(regions.c.key).join(images).where(images.c.collection_key == collection.key)
    return connection.scalar(select(func.count()).select_from(keys.limit(limit).subquery())) or 0
