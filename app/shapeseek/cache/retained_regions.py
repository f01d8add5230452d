"""The deleted regions that a frozen model still votes with, and their indexes."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import Metric
from shapeseek.index.base import VectorIndex
from shapeseek.index.factory import IndexSpec
from shapeseek.storage.repositories.inspection.retained_vectors import RetainedRegion


class RetainedRegions:
    def __init__(self, regions: Mapping[int, RetainedRegion]) -> None:
        self.keys = np.array(list(regions), np.int64)
        self.kinds = {key: region.kind for key, region in regions.items()}
        self.vectors = {key: region.vectors for key, region in regions.items()}
        self.vector_count = sum(map(len, self.vectors.values()))
        self._indexes: dict[IndexSpec, tuple[Array, VectorIndex]] = {}

    def compute_distances(self, spec: IndexSpec, query: Array, metric: Metric) -> Array:
        """Infinite for a region that lacks a vector, as after an upgrade of a descriptor."""
        if spec not in self._indexes:
            self._indexes[spec] = self._build_index(spec)
        is_indexed, index = self._indexes[spec]
        distances = np.full(len(self.keys), np.inf)
        if count := np.count_nonzero(is_indexed):
            distances[is_indexed] = index.compute_distances(query, metric, np.arange(count))
        return distances

    def _build_index(self, spec: IndexSpec) -> tuple[Array, VectorIndex]:
        complete = {
            key: vectors
            for key, vectors in self.vectors.items()
            if vectors.keys() >= set(spec.signatures)
            if spec.embedding_signature is None or vectors[spec.embedding_signature]
        }
        index = cast(VectorIndex, spec.build())
        if complete:
            index.add(list(spec.encode(list(complete.values()))))
        return np.isin(self.keys, list(complete)), index


NO_RETAINED_REGIONS = RetainedRegions({})
