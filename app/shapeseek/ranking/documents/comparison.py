"""Selecting candidate documents, and comparing their views with those of a query."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.index.catalog.interface import RowMask
from shapeseek.ranking.documents.scoring import compute_document_distances, compute_pair_distances
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.ranking.query import QueryRegion, ResolvedQuery, list_positive_pages
from shapeseek.replies import ResponseWarning

MAX_VIEW_COUNT = 256  # of the query, and of each kind of feedback. It bounds the distance matrix
# The nearest rows of all views together, whose documents form the first batch of candidates.
INITIAL_NEIGHBOR_COUNT = 1600
_FEEDBACK_WEIGHT = 0.3  # of the nearest positive feedback. More drifts away from the query
_NEGATIVE_WEIGHT = 1  # of the margin by which a document is nearer to a negative example
_NEGATIVE_SOFTNESS = 0.1  # the distance over which that penalty sets in
_SAMPLING_WARNING: ResponseWarning = {
    "code": "truncated-query",
    "detail": f"The query has more than {MAX_VIEW_COUNT} views, so only an even sample of them was "
    "compared by similarity. Every page was searched for copies.",
}


class DocumentBatch(NamedTuple):
    """All the allowed rows of some documents."""

    rows: Array
    distances: Array  # a document's distance, plus the row's excess over the document's best row
    is_last: bool


class _Partition(NamedTuple):
    """Rows that one ranker compares, with the views as it encodes them."""

    ranker: FusionRanker
    row_mask: RowMask
    view_vectors: Array


def _sample_evenly[Item](items: list[Item], count: int) -> list[Item]:
    indexes = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[index] for index in indexes.round().astype(int)]


class DocumentComparer:
    """`views` are the user's own, each with the index of its page among the positive ones."""

    def __init__(
        self,
        ranker: FusionRanker,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
    ) -> None:
        self.collection_index = collection_index
        ranker = ranker.select_ranker(
            region.vectors for example in examples for region in example.primary_regions
        )
        views = [
            (index, view)
            for index, page in enumerate(list_positive_pages(examples))
            if not page.is_feedback
            for view in page.list_views(ranker.embedding_signature)
        ]
        self.views = _sample_evenly(views, MAX_VIEW_COUNT)
        self._judged = [example for example in examples if example.is_judged]
        view_sets = [[view for _, view in self.views]]
        for example in self._judged:
            example_views = [
                view
                for page in example.pages
                for view in page.list_views(ranker.embedding_signature)
            ]
            view_sets.append(_sample_evenly(example_views, MAX_VIEW_COUNT // len(self._judged)))
        offsets = np.cumsum([0, *map(len, view_sets)]).tolist()
        self._view_slices = [slice(*bounds) for bounds in pairwise(offsets)]
        vectors = [view.vectors for view_set in view_sets for view in view_set]
        partitions, self.warnings = ranker.partition_rows(collection_index, allowed)
        self._partitions = [
            _Partition(partition_ranker, row_mask, partition_ranker.encode(vectors))
            for partition_ranker, row_mask in partitions
        ]
        if len(views) > MAX_VIEW_COUNT:
            self.warnings.append(_SAMPLING_WARNING)
        self._allowed = allowed
        self.catalog = collection_index.catalog

    def iterate_batches(self) -> Iterator[DocumentBatch]:
        """Yield disjoint batches, those with the nearest rows first, until no document is left."""
        remaining = self._allowed
        neighbor_count = max(INITIAL_NEIGHBOR_COUNT // len(self.views), 1)
        is_last = not remaining.any()
        while not is_last:
            selected = remaining
            max_row_count = max(self.collection_index.max_exhaustive_row_count, neighbor_count)
            if self.catalog.has_more_rows(self._allowed, max_row_count):
                documents = self.catalog.match_documents_of(self._search_rows(neighbor_count))
                selected = remaining & documents
                remaining = remaining & ~documents
                is_last = not remaining.any()
            else:
                is_last = True
            neighbor_count *= 4
            if len(rows := self.catalog.list_rows(selected)):
                yield DocumentBatch(*self._score_documents(rows), is_last)

    def compare_documents_of(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Yield for each row: it and its document's other views, and their distances to `views`."""
        catalog = self.catalog
        documents = catalog.get_group_ids(rows, "document")
        selected_rows = catalog.list_rows(self._allowed & catalog.match_documents_of(rows))
        selected_documents = catalog.get_group_ids(selected_rows, "document")
        is_view = ~self._find_split_sheets(selected_rows)
        for row, document in zip(rows, documents, strict=True):
            views = selected_rows[
                (selected_documents == document) & (is_view | (selected_rows == row))
            ]
            views = views[catalog.argsort_rows(views, np.zeros(len(views)))]
            yield views, self._compute_distances(views)[: len(self.views)]

    def compute_contributions(self, view: QueryRegion, row: int) -> dict[str, float]:
        rows = np.array([row])
        ranker = next(ranker for ranker, indexes, _ in self._split_rows(rows) if len(indexes))
        vectors = ranker.get_vector_index(self.collection_index).get_vectors(rows)
        return ranker.compute_contributions(ranker.encode([view.vectors]), vectors)[0]

    def _search_rows(self, neighbor_count: int) -> Array:
        """Return the `neighbor_count` nearest rows of each view."""
        rows = [
            ranker.get_vector_index(self.collection_index).search(
                vector, neighbor_count, "l2", row_mask
            )
            for ranker, row_mask, view_vectors in self._partitions
            for vector in view_vectors[: len(self.views)]
        ]
        return np.unique(np.concatenate(rows))

    def _find_split_sheets(self, rows: Array) -> Array:
        """Return which of `rows` are sheets with a figure among `rows`."""
        page_rows = self.catalog.page_rows[rows]
        return np.isin(rows, page_rows[page_rows != rows])

    def _compute_distances(self, rows: Array) -> Array:
        distances = np.empty((self._view_slices[-1].stop, len(rows)), np.float32)
        for ranker, indexes, view_vectors in self._split_rows(rows):
            vectors = ranker.get_vector_index(self.collection_index).get_vectors(rows[indexes])
            distances[:, indexes] = compute_pair_distances(view_vectors, vectors)
        return distances

    def _split_rows(self, rows: Array) -> Iterator[tuple[FusionRanker, Array, Array]]:
        """Yield each partition's ranker, its indexes into the allowed `rows`, and its views."""
        first, *others = self._partitions
        is_remaining = np.ones(len(rows), bool)
        for ranker, row_mask, view_vectors in others:
            is_member = row_mask[rows]
            is_remaining &= ~is_member
            yield ranker, np.flatnonzero(is_member), view_vectors
        yield first.ranker, np.flatnonzero(is_remaining), first.view_vectors

    def _score_documents(self, rows: Array) -> tuple[Array, Array]:
        """Return those of `rows` that show one view each, and their `DocumentBatch.distances`."""
        rows = rows[~self._find_split_sheets(rows)]
        documents = self.catalog.get_group_ids(rows, "document")
        rows = rows[np.argsort(documents, kind="stable")]
        sizes = np.unique(documents, return_counts=True)[1]
        offsets = sizes.cumsum() - sizes
        distances = self._compute_distances(rows)
        view_vectors = self._partitions[0].view_vectors
        own_distances, *judged_distances = (
            compute_document_distances(
                compute_pair_distances(view_vectors[views], view_vectors[views]),
                distances[views],
                offsets,
            )
            for views in self._view_slices
        )
        document_distances = self._apply_feedback(own_distances, judged_distances)
        row_distances = distances[: len(self.views)].min(axis=0)
        excess = row_distances - np.repeat(np.minimum.reduceat(row_distances, offsets), sizes)
        return rows, np.repeat(document_distances, sizes) + excess

    def _apply_feedback(self, distances: Array, judged_distances: Sequence[Array]) -> Array:
        positives: list[Array] = []
        negatives: list[Array] = []
        for example, example_distances in zip(self._judged, judged_distances, strict=True):
            (negatives if example.is_negative else positives).append(example_distances)
        if positives:
            distances = distances + _FEEDBACK_WEIGHT * (np.min(positives, axis=0) - distances)
        if negatives:
            margins = (distances - np.min(negatives, axis=0)) / _NEGATIVE_SOFTNESS
            distances = distances + _NEGATIVE_WEIGHT * _NEGATIVE_SOFTNESS * np.logaddexp(margins, 0)
        return distances
