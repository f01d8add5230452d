"""Ranking by fused descriptors, with relevance feedback and re-ranking by diffusion."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DescriptorSpec, FittedState
from shapeseek.index.base import VectorSearch
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.factory import IndexSpec, find_embedding_signature
from shapeseek.index.flat import FlatIndex
from shapeseek.learning.diffusion import (
    compute_radii,
    compute_squared_distances,
    diffuse,
    find_representatives,
)
from shapeseek.learning.distances import find_nearest_references
from shapeseek.learning.fusion import FeatureFusion, StoredVectors, fit_fusion
from shapeseek.learning.metric_learning import apply_learned_metric, fit_classifier
from shapeseek.profiles.ranking_config import RankingConfig
from shapeseek.ranking.base import RankingResult
from shapeseek.ranking.merging import merge_by_score
from shapeseek.ranking.pending import warn_about_pending_rows
from shapeseek.ranking.query import ResolvedQuery, split_by_polarity
from shapeseek.replies import ResponseWarning
from shapeseek.storage.repositories.regions import RegionRecord

_MIN_FLOW = 1e-4  # relative to the strongest flow, below which flow counts as none
_SCORE_DECAY = 1.6  # with squared distance: two random images score about 0.2
_NEGATIVE_WEIGHT = 3  # penalizes rows that are nearer to a negative than to any positive
_FEEDBACK_EXPONENT = 0.3  # how far feedback shifts the weights: more overfits a few examples


_PENDING_CONSEQUENCE = "only the classical descriptors were compared there"
_MAX_FEEDBACK_EXAMPLES = 40  # per polarity. The pairwise comparison is quadratic in this


def convert_distance_to_score(squared_distances: Array) -> Array:
    scores: Array = np.exp(-_SCORE_DECAY * squared_distances)
    return scores


class TrainingSample(NamedTuple):
    """Regions of a collection, in the order of their content hashes."""

    regions: list[RegionRecord]
    vectors: list[StoredVectors]

    def select_embedded(self, signature: str | None) -> TrainingSample:
        """Return the regions whose embedding `signature` is not pending. None selects all."""
        indexes = [
            index
            for index, vectors in enumerate(self.vectors)
            if signature is None or vectors[signature]
        ]
        return TrainingSample(
            [self.regions[index] for index in indexes], [self.vectors[index] for index in indexes]
        )


def _get_design_group(region: RegionRecord) -> str | None:
    """Return a key that similar designs share. Patents with one title show one kind of product."""
    title = region.metadata.get("title")
    title_key = title.casefold().strip() if isinstance(title, str) else None
    return region.label or title_key or region.document


class NeighborGraph(NamedTuple):
    """Its nodes are the examples, and then the rows."""

    rows: Array
    distances: Array
    radii: Array


@dataclass(frozen=True)
class FusionRanker:
    config: RankingConfig
    state: FittedState
    model_version: int
    # Set if `config` has the neural descriptor. It ranks whatever has no embedding.
    fallback: FusionRanker | None = None

    @property
    def specs(self) -> Sequence[DescriptorSpec]:
        return self.config.specs

    @cached_property
    def embedding_signature(self) -> str | None:
        return find_embedding_signature(self.specs)

    def select_ranker(self, regions: Iterable[StoredVectors]) -> FusionRanker:
        """Return `self`, or `fallback` if any of `regions` has no embedding."""
        signature = self.embedding_signature
        if self.fallback and signature and not all(region[signature] for region in regions):
            return self.fallback
        return self

    @cached_property
    def fusion(self) -> FeatureFusion:
        return FeatureFusion(self.config.features, self.state)

    def encode(self, regions: Sequence[StoredVectors]) -> Array:
        return apply_learned_metric(self.fusion.encode(regions), self.state)

    @cached_property
    def fused_index_spec(self) -> IndexSpec:
        signatures = tuple(
            dict.fromkeys(feature.spec.signature for feature in self.config.features)
        )
        return IndexSpec(
            "neural-blend" if self.embedding_signature else "blend",  # persisted in snapshots
            self.model_version,
            signatures,
            lambda: FlatIndex(self.encode([]).shape[1]),
            self.encode,
            self.embedding_signature,
        )

    @property
    def fused_index_specs(self) -> Sequence[IndexSpec]:
        """The fused index of `self`, and that of `fallback`."""
        return [ranker.fused_index_spec for ranker in (self, self.fallback) if ranker]

    @property
    def index_specs(self) -> Sequence[IndexSpec]:
        return self.fused_index_specs

    @classmethod
    def fit(
        cls, config: RankingConfig, sample: TrainingSample, previous_state: FittedState
    ) -> FittedState:
        """Return the state trained on `sample`. Subclasses use `previous_state` as a cache."""
        unmasked_fraction = np.mean(
            [region.kind in ("found", "picture") for region in sample.regions]
        )
        design_groups = [_get_design_group(region) for region in sample.regions]
        state = fit_fusion(config.features, sample.vectors, float(unmasked_fraction), design_groups)
        if not config.fits_classifier or not state:
            return state
        labeled_indexes = [index for index, region in enumerate(sample.regions) if region.label]
        vectors = FeatureFusion(config.features, state).encode(
            [sample.vectors[index] for index in labeled_indexes]
        )
        regions = [sample.regions[index] for index in labeled_indexes]
        groups = [region.group for region in regions]
        return state | fit_classifier(vectors, [str(region.label) for region in regions], groups)

    def get_vector_index(self, collection_index: IndexView) -> VectorSearch:
        return collection_index.get_vector_index(self.fused_index_spec)

    def rank(
        self,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
        depth: int,
    ) -> RankingResult:
        positives, negatives = (
            [region.vectors for region in regions] for regions in split_by_polarity(examples)
        )
        [result] = self.rank_by_similarity(collection_index, [positives], negatives, allowed, depth)
        return result

    def rank_by_similarity(
        self,
        collection_index: IndexView,
        queries: Sequence[Sequence[StoredVectors]],
        negatives: Sequence[StoredVectors],
        allowed: RowMask,
        depth: int,
        feedback_positives: Sequence[StoredVectors] = (),
    ) -> Iterator[RankingResult]:
        """Yield a result for each of `queries`, which are lists of positives.

        Rows whose embedding is pending are ranked by `fallback`, and merged in by score.
        The features are weighted by `feedback_positives`, or by all positives if it is empty.
        """
        all_positives = [positive for positives in queries for positive in positives]
        ranker = self.select_ranker([*all_positives, *negatives])
        partitions, warnings = ranker.partition_rows(collection_index, allowed)
        feedback_weights = [
            ranker.compute_feedback_weights(feedback_positives or all_positives, negatives)
            for ranker, _ in partitions
        ]
        for positives in queries:
            results = [
                ranker.rank_rows(collection_index, positives, negatives, weights, row_mask, depth)
                for (ranker, row_mask), weights in zip(partitions, feedback_weights, strict=True)
            ]
            yield merge_by_score(results)._replace(warnings=warnings) if warnings else results[0]

    def partition_rows(
        self, collection_index: IndexView, allowed: RowMask
    ) -> tuple[list[tuple[FusionRanker, RowMask]], list[ResponseWarning]]:
        """Return each ranker with the `allowed` rows that it ranks, and a warning if two do."""
        if self.fallback:
            is_pending = allowed & self.get_vector_index(collection_index).placeholder_mask
            if warnings := warn_about_pending_rows(
                collection_index.catalog, is_pending, _PENDING_CONSEQUENCE
            ):
                return [(self, allowed & ~is_pending), (self.fallback, is_pending)], warnings
        return [(self, allowed)], []

    def compute_feedback_weights(
        self, positives: Sequence[StoredVectors], negatives: Sequence[StoredVectors]
    ) -> Array | None:
        """Return a factor per fused dimension, or None for a single example.

        Weight shifts to the features in which `positives` agree and `negatives` differ.
        """
        if len(positives) + len(negatives) < 2:
            return None
        vectors = self.fusion.encode(
            [*positives[:_MAX_FEEDBACK_EXAMPLES], *negatives[:_MAX_FEEDBACK_EXAMPLES]]
        )
        default_weights = self.fusion.weights + 1e-9
        positive_count = min(len(positives), _MAX_FEEDBACK_EXAMPLES)
        distances = (
            self.fusion.sum_squares_by_feature(vectors[:positive_count, None] - vectors)
            / default_weights
        )
        # One pseudo-observation on each side, so that a single example does not decide.
        positive_spread = (
            distances[:, :positive_count].sum(axis=(0, 1)) / positive_count + 0.6
        ) / positive_count
        negative_spread = (distances[:, positive_count:].mean(axis=0).sum(axis=0) + 1) / (
            len(vectors) - positive_count + 1
        )
        gains = (negative_spread / positive_spread).clip(0.1, 10) ** _FEEDBACK_EXPONENT
        return np.repeat(np.sqrt(gains / (gains @ default_weights)), self.fusion.sizes).astype(
            np.float32
        )

    def rank_rows(
        self,
        collection_index: IndexView,
        positives: Sequence[StoredVectors],
        negatives: Sequence[StoredVectors],
        feedback_weights: Array | None,
        allowed: RowMask,
        depth: int,
    ) -> RankingResult:
        """Rank `allowed` rows. They and the examples must have every descriptor of `config`."""
        index = self.get_vector_index(collection_index)
        query_vectors = self.encode([*positives, *negatives])

        def search_nearest(count: int) -> tuple[Array, Array]:
            positive_vectors = query_vectors[: len(positives)]
            rows = np.unique(
                np.concatenate(
                    [index.search(vector, count, "l2", allowed) for vector in positive_vectors]
                )
            )
            squared_distances = (
                np.min(
                    [index.compute_distances(vector, "l2", rows) for vector in positive_vectors],
                    axis=0,
                )
                ** 2
            )
            order = collection_index.catalog.argsort_rows(rows, squared_distances)[:count]
            return rows[order], squared_distances[order]

        def compute_fused_distances(rows: Array) -> Array:
            nodes = np.vstack([query_vectors, index.get_vectors(rows)])
            if feedback_weights is not None:
                nodes[:, : len(feedback_weights)] *= feedback_weights
            return compute_squared_distances(nodes)

        rows, squared_distances = search_nearest(max(depth, self.config.rerank_depth))
        if len(rows):
            graph_rows, distances, radii = self.build_graph(
                collection_index,
                [*positives, *negatives],
                rows[: self.config.rerank_depth],
                allowed,
                compute_fused_distances,
            )
            if self.config.merge_distance:
                pages = collection_index.catalog.page_rows[graph_rows]
                costs = self._compute_merged_costs(distances, pages, len(positives), len(negatives))
            else:
                costs = self._compute_costs(distances, radii, len(positives), len(negatives))
            # Re-ranking changes the order of rows but not the list of scores: rank i keeps the i-th
            # smallest distance from before diffusion.
            graph_distances = np.sort(distances[: len(positives), len(query_vectors) :].min(axis=0))
            is_outside_graph = ~np.isin(rows, graph_rows)
            tail_offset = max(
                graph_distances[-1] - squared_distances[: self.config.rerank_depth][-1], 0
            )
            rows = np.concatenate(
                [
                    graph_rows[collection_index.catalog.argsort_rows(graph_rows, costs)],
                    rows[is_outside_graph],
                ]
            )
            squared_distances = np.concatenate(
                [graph_distances, squared_distances[is_outside_graph] + tail_offset]
            )

        def explain(indexes: list[int]) -> list[dict[str, Any]]:
            contributions = self.compute_contributions(
                query_vectors[: len(positives)], index.get_vectors(rows[indexes])
            )
            return [{"shares": by_feature} for by_feature in contributions]

        return RankingResult(
            rows,
            convert_distance_to_score(squared_distances),
            not collection_index.catalog.has_more_rows(allowed, len(rows)),
            explain,
        )

    def build_graph(
        self,
        collection_index: IndexView,
        queries: Sequence[StoredVectors],
        rows: Array,
        allowed: RowMask,
        compute_fused_distances: Callable[[Array], Array],
    ) -> NeighborGraph:
        """`compute_fused_distances(rows)` gives squared distances among `queries` and `rows`."""
        distances = compute_fused_distances(rows)
        return NeighborGraph(rows, distances, compute_radii(distances, self.config.neighbor_count))

    def _compute_merged_costs(
        self, distances: Array, pages: Array, positive_count: int, negative_count: int
    ) -> Array:
        """Return the costs in a graph where the near-duplicate rows of a page are one node."""
        query_count = positive_count + negative_count
        representatives = find_representatives(
            distances[query_count:, query_count:], pages, self.config.merge_distance
        )
        kept_rows, node_indexes = np.unique(representatives, return_inverse=True)
        nodes = np.concatenate([np.arange(query_count), query_count + kept_rows])
        node_distances = distances[np.ix_(nodes, nodes)]
        radii = compute_radii(node_distances, self.config.neighbor_count)
        node_costs = self._compute_costs(node_distances, radii, positive_count, negative_count)
        # The rows of one node keep the order of their own distances.
        log_distances = np.log(distances[:positive_count, query_count:].min(axis=0) + 1e-6)
        costs: Array = node_costs[node_indexes] + log_distances - log_distances[representatives]
        return costs

    def _compute_costs(
        self, distances: Array, radii: Array, positive_count: int, negative_count: int
    ) -> Array:
        """Return the cost of each graph node after the examples. Lower is better."""
        config = self.config
        query_count = positive_count + negative_count
        query_slices = [slice(positive_count)]
        if negative_count:
            query_slices.append(slice(positive_count, query_count))
        seeds = np.zeros((len(query_slices), len(distances)))
        for seed, query_slice in zip(seeds, query_slices, strict=True):
            seed[query_slice] = 1
        # Several examples cover more of a class, so the graph may have more edges.
        edge_count = config.neighbor_count * (2 if query_count > 1 else 1)
        flows, scales = diffuse(distances, radii, seeds, edge_count, config.diffusion_alpha)
        # Density normalization favors outliers, which helps only with a single example.
        density_scales = scales[query_count:] if query_count == 1 else 1
        flows = flows[:, query_count:] / (flows[:, query_count:].max() + 1e-12) + _MIN_FLOW
        costs: list[Array] = [
            np.log(distances[query_slice, query_count:].min(axis=0) * density_scales + 1e-6)
            - config.diffusion_weight * np.log(flow)
            for query_slice, flow in zip(query_slices, flows, strict=True)
        ]
        if not negative_count:
            return costs[0]
        positive_costs, negative_costs = costs
        penalties: Array = _NEGATIVE_WEIGHT * np.logaddexp(positive_costs - negative_costs, 0)
        return positive_costs + penalties

    def compute_contributions(self, query_vectors: Array, vectors: Array) -> list[dict[str, float]]:
        """Return each feature's fraction of each vector's similarity to its nearest query."""
        nearest = find_nearest_references(vectors, query_vectors)
        distances = self.fusion.sum_squares_by_feature(query_vectors[nearest] - vectors)
        weights = self.fusion.weights
        similarities = weights * np.exp(
            -np.minimum(_SCORE_DECAY * distances / (weights + 1e-9), 30)
        )
        contributions = (
            (similarities / (similarities.sum(axis=1, keepdims=True) + 1e-30)).round(3).tolist()
        )
        names = [feature.name for feature in self.config.features]
        return [dict(zip(names, values, strict=True)) for values in contributions]
