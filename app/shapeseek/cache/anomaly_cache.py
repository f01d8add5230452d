"""The in-process cache of anomaly model versions."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

from shapeseek.cache.frame_monitor import FrameMonitor
from shapeseek.core.arrays import Array
from shapeseek.core.errors import NotFoundError, UnavailableError
from shapeseek.learning.anomaly import AnomalyModel
from shapeseek.learning.anomaly.classifier import DefectClassifier
from shapeseek.storage.array_files import UNPACK_ERRORS, unpack_arrays
from shapeseek.storage.database import Database
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.inspection import versions
from shapeseek.storage.repositories.inspection.versions import VersionInfo


class AnomalyWeights(NamedTuple):
    """The part of a version that depends only on its frames. It takes about 70 MB of memory."""

    detector: AnomalyModel
    # The remaining field names are persisted array names.
    example_embeddings: Array
    example_region_keys: Array
    trained_image_keys: Array

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> AnomalyWeights:
        return cls(AnomalyModel(arrays), *(arrays[name] for name in cls._fields[1:]))


class ModelVersion(NamedTuple):
    info: VersionInfo
    weights: AnomalyWeights

    @property
    def classifier(self) -> DefectClassifier:
        return DefectClassifier(
            self.weights.example_embeddings,
            self.info["example_labels"],
            self.info["confidence_coefficients"],
            self.info["novelty_limit"],
        )


def make_unknown_version_error(collection: Collection, version: int) -> NotFoundError:
    message = f"Collection {collection.name!r} has no anomaly model version {version}."
    return NotFoundError("model-not-found", message, "GET its /models lists the versions.")


def load_version(
    database: Database, collection: Collection, version: int, cached: ModelVersion | None = None
) -> ModelVersion:
    """Read a version. The weights of `cached` are used if they are the same."""
    with database.begin_snapshot_read() as connection:
        info = versions.find_version(connection, collection.key, version)
        if info is None:
            raise make_unknown_version_error(collection, version)
        if cached and cached.info["weights"] == info["weights"]:
            return ModelVersion(info, cached.weights)
        data = versions.find_weights(connection, collection.key, info["weights"])
    try:
        return ModelVersion(info, AnomalyWeights.from_arrays(unpack_arrays(data or b"")))
    except UNPACK_ERRORS:
        message = f"Version {version} of the anomaly model of {collection.name!r} is damaged."
        raise UnavailableError("model-damaged", message, "Run `shapeseek check`.") from None


class AnomalyCache:
    """Holds one version for each collection."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._versions: dict[int, ModelVersion] = {}
        self.frame_monitor = FrameMonitor()
        self._load_lock = threading.Lock()  # so that concurrent requests share one copy

    def get_version(self, collection: Collection, version: int) -> ModelVersion:
        cached = self._versions.get(collection.key)
        if cached and cached.info["version"] == version:
            return cached
        with self._load_lock:
            cached = self._versions.get(collection.key)
            loaded = load_version(self._database, collection, version, cached)
            self.set_version(collection, loaded)
        return loaded

    def set_version(self, collection: Collection, version: ModelVersion) -> None:
        self._versions[collection.key] = version

    def evict_except(self, keys: set[int]) -> None:
        self.frame_monitor.evict_except(keys)
        for key in self._versions.keys() - keys:
            self._versions.pop(key, None)
