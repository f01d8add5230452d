"""The default ranking of drawings: geometrically verified copies first, then similar ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.features.local.verification import Match
from shapeseek.index.catalog.interface import Catalog, RowMask
from shapeseek.index.factory import IndexSpec, build_index_spec
from shapeseek.index.local_search import LocalFeatureSearch
from shapeseek.learning.fusion import StoredVectors
from shapeseek.ranking.base import RankingResult
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.ranking.merging import merge_overlapping
from shapeseek.ranking.page_verification import (
    MAX_UNVERIFIED_SCORE,
    MIN_VERIFIED_SCORE,
    TRUNCATION_WARNING,
    build_explanation,
    combine_verified_scores,
    score_match,
    verify_pages,
)
from shapeseek.ranking.query import (
    QueryPage,
    ResolvedQuery,
    list_positive_pages,
    split_by_polarity,
)
from shapeseek.replies import ResponseWarning

# Multiplies the distances of a query sheet whose figures have labels, since any two busy sheets
# look alike. Figures without labels are often the pieces of one view, so then it multiplies theirs.
# At 1 whole sheets crowd out the figures' matches; higher loses sheets that are redrawn as a whole.
_SECONDARY_DISTANCE_FACTOR = 1.5


class _ViewScores(NamedTuple):
    """Arrays, because a query can have thousands of views."""

    rows: Array
    scores: Array
    floor: float  # the score of every other row


class _ScoredMatch(NamedTuple):
    view: int
    score: float
    match: Match | None


@dataclass(frozen=True)
class DrawingsRanker(FusionRanker):
    @cached_property
    def local_index_spec(self) -> IndexSpec:
        return build_index_spec(self.specs[-1])

    @property
    def index_specs(self) -> Sequence[IndexSpec]:
        return [*self.fused_index_specs, self.local_index_spec]

    def get_local_index(self, collection_index: IndexView) -> LocalFeatureSearch:
        return collection_index.get_local_index(self.local_index_spec)

    def _rank_pages(
        self,
        collection_index: IndexView,
        pages: Sequence[QueryPage],
        negatives: Sequence[StoredVectors],
        allowed: RowMask,
        depth: int,
    ) -> Iterator[RankingResult]:
        """Yield the similar rows of each page: those of its figures, and of the whole sheet."""
        page_vectors = [page.region.vectors for page in pages]
        signature = self.select_ranker([*page_vectors, *negatives]).embedding_signature
        queries = []
        for page in pages:
            queries.append([page.region.vectors])
            if figures := page.list_figures(signature):
                queries.append([figure.vectors for figure in figures])
        results = self.rank_by_similarity(
            collection_index, queries, negatives, allowed, depth, page_vectors
        )
        for page in pages:
            result = next(results)
            if figures := page.list_figures(signature):
                primary, secondary = result, next(results)
                if any(figure.figure for figure in figures):
                    primary, secondary = secondary, primary
                secondary = secondary._replace(scores=secondary.scores**_SECONDARY_DISTANCE_FACTOR)
                result = merge_overlapping([primary, secondary])
            yield result

    def rank(
        self,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
        depth: int,
    ) -> RankingResult:
        catalog = collection_index.catalog
        pages = list_positive_pages(examples)
        views, negative_regions = split_by_polarity(examples)
        negatives = [region.vectors for region in negative_regions]
        similar_results = self._rank_pages(collection_index, pages, negatives, allowed, depth)
        all_matches = verify_pages(
            catalog,
            self.get_local_index(collection_index),
            self.specs[-1].signature,
            examples,
            allowed,
            is_thorough=True,
        )
        best_matches: dict[int, _ScoredMatch] = {}
        view_scores: list[_ViewScores] = []
        is_complete = True
        warnings: list[ResponseWarning] = []
        pending_warnings: Sequence[ResponseWarning] = ()
        for view_index, (matches, similar) in enumerate(
            zip(all_matches, similar_results, strict=True)
        ):
            pending_warnings = similar.warnings  # equal for all views
            scores = dict(zip(similar.rows.tolist(), similar.scores.tolist(), strict=True))
            row_matches = {
                row: _ScoredMatch(view_index, MAX_UNVERIFIED_SCORE * score, None)
                for row, score in scores.items()
            }
            # Rows past `rerank_depth` take the last one's similarity, so `depth` has no effect.
            min_similarity = float(similar.scores[: self.config.rerank_depth][-1]) if scores else 0
            if matches.is_truncated:
                warnings = [TRUNCATION_WARNING]
            for row, match in matches.by_row.items():
                score = score_match(match, max(scores.get(row, 0), min_similarity))
                row_matches[row] = _ScoredMatch(view_index, score, match)
            best_matches |= {
                row: new
                for row, new in row_matches.items()
                if row not in best_matches or new.score > best_matches[row].score
            }
            row_scores = np.array([scored_match.score for scored_match in row_matches.values()])
            view_scores.append(
                _ViewScores(
                    np.fromiter(row_matches, np.int64),
                    row_scores,
                    MAX_UNVERIFIED_SCORE * min_similarity,
                )
            )
            is_complete &= similar.is_complete
        rows = np.fromiter(best_matches, np.int64, len(best_matches))
        scores_of_rows = _combine_view_scores(
            catalog, rows, list(best_matches.values()), view_scores
        )
        order = catalog.argsort_rows(rows, -scores_of_rows)
        rows = rows[order]
        view_ranker = self.select_ranker([*(view.vectors for view in views), *negatives])
        is_pending = view_ranker.get_vector_index(collection_index).placeholder_mask

        @cache
        def encode_view(view: int, is_fallback: bool) -> tuple[FusionRanker, Array]:
            ranker = (view_ranker.fallback if is_fallback else None) or view_ranker
            regions = [views[view], *pages[view].list_figures(ranker.embedding_signature)]
            return ranker, ranker.encode([region.vectors for region in regions])

        def explain(index: int, is_fallback: bool) -> dict[str, Any]:
            view, _, match = best_matches[int(rows[index])]
            ranker, query_vectors = encode_view(view, is_fallback)
            vectors = ranker.get_vector_index(collection_index).get_vectors(rows[index : index + 1])
            [contributions] = ranker.compute_contributions(query_vectors, vectors)
            return build_explanation(contributions, match, views[view]) | {"view": view}

        return RankingResult(
            rows,
            scores_of_rows[order],
            is_complete,
            lambda indexes: list(
                map(explain, indexes, is_pending[rows[indexes]].tolist(), strict=False)
            ),
            warnings=[*warnings, *pending_warnings],
        )


def _combine_view_scores(
    catalog: Catalog,
    rows: Array,
    best_matches: list[_ScoredMatch],
    view_scores: list[_ViewScores],
) -> Array:
    """Combine each row's score for its view with its document's best for every other view."""
    scores = np.array([scored_match.score for scored_match in best_matches])
    if len(view_scores) == 1 or not len(rows):
        return scores
    documents = np.unique(catalog.get_group_ids(rows, "document"), return_inverse=True)[1]
    row_order = np.argsort(rows)
    table = np.tile([view.floor for view in view_scores], (int(documents.max()) + 1, 1))
    for column, view in zip(table.T, view_scores, strict=True):
        indexes = row_order[np.searchsorted(rows, view.rows, sorter=row_order)]
        np.maximum.at(column, documents[indexes], view.scores)
    views = table[documents]
    views[np.arange(len(rows)), [scored_match.view for scored_match in best_matches]] = scores
    combined_scores: Array = np.where(
        scores >= MIN_VERIFIED_SCORE,
        combine_verified_scores(views),
        views.clip(0, MAX_UNVERIFIED_SCORE).mean(axis=1),
    )
    return combined_scores
