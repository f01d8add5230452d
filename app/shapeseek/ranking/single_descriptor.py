"""Ranking by one descriptor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.core.errors import UnavailableError
from shapeseek.features.descriptor import DescriptorSpec, Metric
from shapeseek.index.base import VectorSearch
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.factory import IndexSpec, build_index_spec, find_embedding_signature
from shapeseek.ranking.base import RankingResult
from shapeseek.ranking.pending import warn_about_pending_rows
from shapeseek.ranking.query import QueryRegion, ResolvedQuery, split_by_polarity


@dataclass(frozen=True)
class SingleDescriptorRanker:
    """Ranks by one descriptor's distance to the nearest example, as in the papers."""

    spec: DescriptorSpec
    metric: Metric
    is_explicit: bool  # `descriptor` was given, so a whole-page query matches only whole pages
    # Additional (rotation in eighths of a circle, is reflected) pairs to match under.
    symmetries: tuple[tuple[int, bool], ...] = ()

    @property
    def specs(self) -> Sequence[DescriptorSpec]:
        return [self.spec]

    @property
    def index_specs(self) -> Sequence[IndexSpec]:
        return [build_index_spec(self.spec)]

    def get_vector_index(self, collection_index: IndexView) -> VectorSearch:
        return collection_index.get_vector_index(self.index_specs[0])

    def encode_region(self, region: QueryRegion) -> Array:
        stored = region.vectors[self.spec.signature]
        if not stored and find_embedding_signature(self.specs):
            raise UnavailableError(
                "model-unavailable",
                f"The query has no embedding, which the descriptor {self.spec.name!r} needs.",
                "Leave out `descriptor`, or run `shapeseek models download`.",
            )
        return self.spec.encode(stored)

    def rank(
        self,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
        depth: int,
    ) -> RankingResult:
        index = self.get_vector_index(collection_index)
        catalog = collection_index.catalog
        positive_regions, negative_regions = split_by_polarity(examples)
        if self.is_explicit and all(region.is_whole for region in positive_regions):
            allowed = allowed & catalog.whole_mask
        is_pending = allowed & index.placeholder_mask
        allowed = allowed & ~is_pending
        positives = self._encode_with_symmetries(positive_regions)
        negatives = self._encode_with_symmetries(negative_regions)

        def compute_min_distances(vectors: list[Array], rows: Array) -> Array:
            distances: Array = np.min(
                [index.compute_distances(vector, self.metric, rows) for vector in vectors], axis=0
            )
            return distances

        candidate_rows = [index.search(vector, depth, self.metric, allowed) for vector in positives]
        rows = np.unique(np.concatenate(candidate_rows))
        costs = distances = compute_min_distances(positives, rows)
        if negatives:  # penalize rows nearer to a negative than to any positive, by that ratio
            costs = distances * np.maximum(
                distances / np.maximum(compute_min_distances(negatives, rows), 1e-9), 1
            )
        order = catalog.argsort_rows(rows, costs)
        is_complete = not catalog.has_more_rows(allowed, len(rows))
        if not is_complete:  # an unseen row may tie with the last one, within rounding error
            distance_bound = np.partition(distances, depth - 1)[depth - 1] * (1 - 1e-5)
            order = order[costs[order] < distance_bound]
        ordered_distances = distances[order]
        return RankingResult(
            rows[order],
            1 / (1 + costs[order]),
            is_complete,
            lambda indexes: [
                {"distance": distance} for distance in ordered_distances[indexes].tolist()
            ],
            ordered_distances,
            warn_about_pending_rows(catalog, is_pending, "nothing was compared there"),
        )

    def _encode_with_symmetries(self, regions: Sequence[QueryRegion]) -> list[Array]:
        spec = self.spec
        vectors = []
        for region in regions:
            vector = self.encode_region(region)
            vectors.append(vector)
            if transform := spec.descriptor.transform_vector:
                for symmetry in self.symmetries:
                    vectors.append(spec.pack(transform(spec.expand(vector), *symmetry)))
        return vectors
