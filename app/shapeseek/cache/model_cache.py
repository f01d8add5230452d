"""The in-process cache of each collection's model."""

from dataclasses import dataclass, field, replace

from shapeseek.cache.anomaly_cache import AnomalyCache
from shapeseek.cache.retained_regions import NO_RETAINED_REGIONS, RetainedRegions
from shapeseek.core.errors import UnavailableError
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import models
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.inspection import retained_vectors


@dataclass(frozen=True)
class CollectionModel:
    version: int = 0  # 0 until the first training
    # A descriptor's fitted state is stored under its signature.
    parts: models.ModelParts = field(default_factory=dict)

    def apply_fitted_state(self, spec: DescriptorSpec) -> DescriptorSpec:
        state = self.parts.get(spec.signature)
        return spec if state is None else replace(spec, state=state, model_version=self.version)


class ModelCache:
    """Caches the model that each collection is searched with.

    That is its latest version, unless it has a snapshot: then it changes when a new one is mapped.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.anomaly_cache = AnomalyCache(database)
        self._served: dict[int, CollectionModel] = {}
        self._unserved: dict[int, CollectionModel] = {}  # latest versions that await their snapshot
        self._retained: dict[int, tuple[int, RetainedRegions]] = {}  # with the model version

    def get_model(self, collection: Collection) -> CollectionModel:
        cached = self._served.get(collection.key)
        if cached and (collection.snapshot or cached.version >= collection.served_model_version):
            return cached
        self.set_model(collection, model := self.load_served_model(collection))
        return model

    def load_served_model(self, collection: Collection) -> CollectionModel:
        """Return the model of the collection's snapshot, or its latest if it has no snapshot."""
        cached = self._served.get(collection.key)
        version = collection.served_model_version
        if cached and cached.version == version:
            return cached
        with self._database.begin_read_committed() as connection:
            parts = models.load_model(connection, collection) if version else {}
        if parts is None:
            raise UnavailableError("changed", "The collection's model changed.", "Try again.")
        return CollectionModel(version, parts)

    def get_latest(self, collection: Collection) -> CollectionModel:
        """The newest version, whether or not a snapshot has been built with it."""
        version = collection.model["version"]
        for cached in (self._served.get(collection.key), self._unserved.get(collection.key)):
            if cached and cached.version == version:
                return cached
        latest = self.load_served_model(
            replace(collection, model=collection.model | {"snapshot": None})
        )
        self._unserved[collection.key] = latest
        return latest

    def get_retained_regions(self, collection: Collection) -> RetainedRegions:
        """They only grow while one version is frozen, so their count reveals a change."""
        if not collection.settings["frozen"]:
            self._retained.pop(collection.key, None)
            return NO_RETAINED_REGIONS
        version, regions = self._retained.get(collection.key, (0, NO_RETAINED_REGIONS))
        with self._database.begin_read_committed() as connection:
            count = retained_vectors.count_retained_vectors(connection, collection.key)
            if version != collection.model["version"] or count != regions.vector_count:
                rows = retained_vectors.load_retained_regions(connection, collection.key)
                regions = RetainedRegions(rows)
                self._retained[collection.key] = collection.model["version"], regions
        return regions

    def set_model(self, collection: Collection, model: CollectionModel) -> None:
        self._served[collection.key] = model
        self._unserved.pop(collection.key, None)

    def evict_except(self, keys: set[int]) -> None:
        self.anomaly_cache.evict_except(keys)
        for cache in (self._served, self._unserved, self._retained):
            for key in cache.keys() - keys:
                cache.pop(key, None)
