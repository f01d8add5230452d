"""The default ranking of shapes: fused descriptors find candidates, and contour alignment ranks.

Aligning all pairs of candidates would take a second, so the model stores each shape's distances to
its own candidates. A shape that is newer than the model is still aligned with the query, and only
lacks edges to the other shapes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import FittedState
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.contours import ContourIndex
from shapeseek.index.factory import IndexSpec, build_index_spec
from shapeseek.index.flat import FlatIndex
from shapeseek.learning.diffusion import compute_radii
from shapeseek.learning.fusion import FeatureFusion, StoredVectors
from shapeseek.profiles.ranking_config import RankingConfig
from shapeseek.ranking.fusion import FusionRanker, NeighborGraph, TrainingSample

_FUSED_DISTANCE_EXPONENT = 0.05  # of the factor that multiplies the alignment distance
_EXPANDED_ROW_COUNT = 30  # the best aligned rows, whose links add nodes to the graph
_MAX_NODE_COUNT = 400


class _Alignments(NamedTuple):
    """The trained state. The field names are its persisted array names."""

    keys: Array  # (n,): the sorted region keys
    others: Array  # (n, candidates): indexes into `keys`
    aligned: Array  # (n, candidates): the alignment distance to each of `others`
    links: Array  # (n, neighbors): the best aligned shapes, as indexes into `keys`
    radii: Array  # (n,): the mean alignment distance to `links`

    @classmethod
    def from_state(cls, state: FittedState) -> _Alignments | None:
        """Return None without `links`: the model has under two shapes, or an older format."""
        if "links" not in state:
            return None
        return cls(*(state[name] for name in cls._fields))


def _combine_distances(aligned: Array, fused_distances: Array) -> Array:
    combined: Array = (aligned * (fused_distances + 1e-4) ** _FUSED_DISTANCE_EXPONENT).astype(
        np.float32
    )
    return combined


def _deduplicate_values(values: Array) -> Array:
    """Return each value once, in the order of first occurrence."""
    return np.array(list(dict.fromkeys(values.ravel().tolist())), int)


def _find_indexes(keys: Array, query_keys: Array) -> Array:
    """Return the index of each of `query_keys` in the sorted `keys`, or -1."""
    index = np.searchsorted(keys, query_keys).clip(0, len(keys) - 1)
    return np.where(keys[index] == query_keys, index, -1)


def _build_links(candidates: Array, aligned: Array, count: int) -> tuple[Array, Array]:
    """Return `links` and `radii`. A pair counts if either shape is a candidate of the other."""
    size = len(candidates)
    sources = np.repeat(np.arange(len(candidates)), candidates.shape[1])
    pairs = np.concatenate(
        [sources * size + candidates.ravel(), candidates.ravel() * np.int64(size) + sources]
    )
    pairs, first_indexes = np.unique(pairs, return_index=True)
    distances = aligned.ravel()[first_indexes % aligned.size]
    starts = np.searchsorted(pairs, np.arange(size) * size)
    best = np.lexsort((distances, pairs // size))[starts[:, None] + np.arange(count)]
    return (pairs[best] % size).astype(np.int32), distances[best].mean(axis=1)


@dataclass(frozen=True)
class ShapesRanker(FusionRanker):
    @classmethod
    def fit(
        cls, config: RankingConfig, sample: TrainingSample, previous_state: FittedState
    ) -> FittedState:
        """Align each shape with its candidates, except for the pairs in `previous_state`."""
        state = super().fit(config, sample, previous_state)
        signature = config.specs[-1].signature
        order = np.argsort([region.key for region in sample.regions])
        keys = np.array([sample.regions[index].key for index in order])
        stored = [sample.vectors[index] for index in order]
        count = min(config.rerank_depth, len(keys) - 1)
        vectors = FeatureFusion(config.features, state).encode(stored)
        if not count:
            return state
        flat_index = FlatIndex(vectors.shape[1])
        contour_index = ContourIndex()
        flat_index.add(list(vectors))
        flat_index.train_ivf()  # so that the time to find each one's candidates does not grow
        contour_index.add(
            [np.frombuffer(stored_vectors[signature], "u1") for stored_vectors in stored]
        )
        candidates = np.empty((len(keys), count), np.int32)
        distances = np.empty((len(keys), count), np.float32)
        previous = _Alignments.from_state(previous_state)
        previous_indexes = (
            _find_indexes(previous.keys, keys) if previous else np.full(len(keys), -1)
        )
        for row, vector in enumerate(vectors):
            neighbors = np.sort(flat_index.search(vector, count, "l2", np.arange(len(keys)) != row))
            row_distances = np.full(count, np.nan, np.float32)
            if previous and previous_indexes[row] >= 0:
                cached_indexes = _find_indexes(
                    previous.keys[previous.others[previous_indexes[row]]], keys[neighbors]
                )
                row_distances[cached_indexes >= 0] = previous.aligned[
                    previous_indexes[row], cached_indexes[cached_indexes >= 0]
                ]
            # Reuse the pairs that were aligned in the other direction.
            earlier, reverse_indexes = np.nonzero(candidates[neighbors[neighbors < row]] == row)
            row_distances[earlier] = distances[neighbors[earlier], reverse_indexes]
            if (is_missing := np.isnan(row_distances)).any():
                row_distances[is_missing] = contour_index.compute_distances(
                    stored[row][signature], neighbors[is_missing]
                )
            candidates[row] = neighbors
            distances[row] = row_distances
        links, radii = _build_links(candidates, distances, min(config.neighbor_count, count))
        return {**state, **_Alignments(keys, candidates, distances, links, radii)._asdict()}

    @cached_property
    def _alignments(self) -> _Alignments | None:
        return _Alignments.from_state(self.state)

    @cached_property
    def contour_index_spec(self) -> IndexSpec:
        return build_index_spec(self.specs[-1])

    @property
    def index_specs(self) -> Sequence[IndexSpec]:
        return [*self.fused_index_specs, self.contour_index_spec]

    def _find_linked_rows(
        self, collection_index: IndexView, top_rows: Array, allowed: RowMask
    ) -> Array:
        """Return the allowed rows within two links of `top_rows`, the nearer ones first."""
        if self._alignments is None:
            return top_rows
        keys = self._alignments.keys
        links = self._alignments.links
        indexes = _find_indexes(keys, collection_index.catalog.region_keys[top_rows])
        neighbors = _deduplicate_values(links[indexes[indexes >= 0]])
        rows = collection_index.catalog.find_rows(
            keys[_deduplicate_values(np.append(neighbors, links[neighbors]))]
        )
        linked: Array = rows[(rows >= 0) & allowed[rows]]
        return linked

    def build_graph(
        self,
        collection_index: IndexView,
        queries: Sequence[StoredVectors],
        rows: Array,
        allowed: RowMask,
        compute_fused_distances: Callable[[Array], Array],
    ) -> NeighborGraph:
        """Return the graph of `rows` and of the shapes that the best aligned ones link to."""
        index = collection_index.get_contour_index(self.contour_index_spec)

        def align_rows(rows: Array) -> Array:
            return np.array(
                [
                    index.compute_distances(stored_vectors[self.specs[-1].signature], rows)
                    for stored_vectors in queries
                ]
            )

        query_count = len(queries)
        query_distances = align_rows(rows)
        top_rows = rows[
            np.argsort(query_distances.min(axis=0), kind="stable")[:_EXPANDED_ROW_COUNT]
        ]
        linked_rows = self._find_linked_rows(collection_index, top_rows, allowed)
        linked_rows = linked_rows[~np.isin(linked_rows, rows)][: _MAX_NODE_COUNT - len(rows)]
        rows = np.append(rows, linked_rows)
        fused_distances = compute_fused_distances(rows)
        aligned = np.full_like(fused_distances, np.inf)
        aligned[:query_count, query_count:] = np.hstack([query_distances, align_rows(linked_rows)])
        radii = compute_radii(
            _combine_distances(aligned[:query_count], fused_distances[:query_count]),
            self.config.neighbor_count,
        )
        radii = np.pad(radii, (0, len(rows)), "mean")  # for shapes that are newer than the model
        if alignments := self._alignments:
            indexes = _find_indexes(alignments.keys, collection_index.catalog.region_keys[rows])
            trained_nodes = np.flatnonzero(indexes >= 0) + query_count
            indexes = indexes[indexes >= 0]
            node_of = np.full(len(alignments.keys), -1)
            node_of[indexes] = trained_nodes
            candidates = node_of[alignments.others[indexes]]
            stored = alignments.aligned[indexes]
            aligned[trained_nodes[np.nonzero(candidates >= 0)[0]], candidates[candidates >= 0]] = (
                stored[candidates >= 0]
            )
            # A shape at the graph's boundary has neighbors outside it, so use the trained radius.
            radii[trained_nodes] = _combine_distances(
                alignments.radii[indexes], fused_distances[trained_nodes].mean(axis=1) / 2
            )
        return NeighborGraph(
            rows, _combine_distances(np.minimum(aligned, aligned.T), fused_distances), radii
        )
