"""Ranking by a description in words, alone or with examples.

A shortlist of fixed size is re-ranked with all the evidence, and the other rows follow it in the
order of their first stage. So the order does not depend on the depth of a search.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.factory import IndexSpec
from shapeseek.ranking.base import Ranker, RankingResult
from shapeseek.ranking.drawings import DrawingsRanker
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.ranking.page_verification import MAX_UNVERIFIED_SCORE, MIN_VERIFIED_SCORE
from shapeseek.ranking.query import QueryRegion, ResolvedQuery, split_by_polarity
from shapeseek.ranking.text_matching import (
    SHORTLIST_SIZE,
    TextMatcher,
    build_text_index_spec,
    convert_relevance_to_score,
    normalize_vectors,
)
from shapeseek.replies import ResponseWarning

# The weights are in units of relevance, as `TextMatcher` computes it.
_FEEDBACK_WEIGHT = 3  # of the similarity to the best rows. More drifts away from the text
_FEEDBACK_SHARPNESS = 4  # higher takes the feedback from fewer rows
_NEGATIVE_WEIGHT = 4  # of the similarity to the nearest negative example
_EXAMPLE_WEIGHT = 1  # per standard deviation of the examples' scores: about as much as the text


def _standardize(values: Array) -> Array:
    standardized: Array = (values - values.mean()) / (values.std() + 1e-9)
    return standardized


@dataclass(frozen=True, eq=False)
class TextRanker:
    text: str
    embedding: Array | None  # a unit vector, or None if the model is unavailable
    neural_spec: DescriptorSpec
    image_ranker: Ranker  # the collection's default
    needs_image_indexes: bool  # to rank by examples, or to collapse copies
    warnings: Sequence[ResponseWarning] = ()

    @property
    def specs(self) -> Sequence[DescriptorSpec]:
        specs = *self.image_ranker.specs, self.neural_spec
        return list({spec.signature: spec for spec in specs}.values())

    @cached_property
    def text_index_spec(self) -> IndexSpec:
        return build_text_index_spec(self.neural_spec)

    @property
    def _neural_ranker(self) -> FusionRanker | None:
        ranker = self.image_ranker
        return ranker if isinstance(ranker, FusionRanker) and ranker.fallback else None

    @property
    def index_specs(self) -> Sequence[IndexSpec]:
        if self.needs_image_indexes:
            return [self.text_index_spec, *self.image_ranker.index_specs]
        if self._neural_ranker:
            return [self.text_index_spec, self._neural_ranker.fused_index_spec]
        return [self.text_index_spec]

    def rank(
        self,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
        depth: int,
    ) -> RankingResult:
        matcher = TextMatcher(
            collection_index.catalog,
            collection_index.get_vector_index(self.text_index_spec),
            self.text,
            self.embedding,
            allowed,
        )
        positives, negatives = split_by_polarity(examples)
        rows = matcher.select_shortlist()
        verified_count = 0
        if positives:
            first_stage = self.image_ranker.rank(
                collection_index, examples, allowed, max(depth, SHORTLIST_SIZE)
            )
            if isinstance(self.image_ranker, DrawingsRanker):
                verified_count = int(np.count_nonzero(first_stage.scores >= MIN_VERIFIED_SCORE))
            else:
                first_stage = first_stage._replace(scores=MAX_UNVERIFIED_SCORE * first_stage.scores)
            rows = np.union1d(rows, first_stage.rows[:SHORTLIST_SIZE])
            rows = np.setdiff1d(rows, first_stage.rows[:verified_count])
        else:
            first_stage = matcher.rank_rows(depth)
        scores = np.empty(0)
        if len(rows):
            relevances = matcher.compute_relevances(rows)
            scores = convert_relevance_to_score(relevances)
            if positives:
                example_scores = _get_example_scores(first_stage, rows)
                scores = (scores + example_scores) / 2
                relevances += _EXAMPLE_WEIGHT * _standardize(example_scores)
            else:
                relevances += self._compute_feedback(collection_index, rows, relevances)
            relevances -= self._compute_penalties(matcher, rows, negatives)
            rows = rows[collection_index.catalog.argsort_rows(rows, -relevances)]
            # Re-ranking changes the order but not the list of scores, so that the scores of
            # different collections remain comparable.
            scores = np.sort(scores)[::-1]
        warnings = [*self.warnings, *matcher.list_warnings(), *first_stage.warnings]
        result = _insert_shortlist(first_stage, verified_count, rows, scores)
        return result._replace(warnings=warnings)

    def _compute_feedback(
        self, collection_index: IndexView, rows: Array, relevances: Array
    ) -> Array:
        """Return pseudo-relevance feedback: a bonus for resembling the most relevant `rows`."""
        if self._neural_ranker is None:
            return np.zeros(len(rows))
        vectors = normalize_vectors(
            self._neural_ranker.get_vector_index(collection_index).get_vectors(rows)
        )
        weights = np.exp(_FEEDBACK_SHARPNESS * (relevances - relevances.max()))
        similarities = vectors @ (weights @ vectors) / weights.sum()
        feedback: Array = _FEEDBACK_WEIGHT * similarities
        return feedback

    def _compute_penalties(
        self, matcher: TextMatcher, rows: Array, negatives: Sequence[QueryRegion]
    ) -> Array:
        """Return a penalty for each of `rows` that resembles one of `negatives`."""
        penalties = np.zeros(len(rows))
        encoded = self.text_index_spec.encode_regions([region.vectors for region in negatives])
        negative_vectors = [vector for vector in encoded if vector is not None]
        is_embedded = ~matcher.index.placeholder_mask[rows]
        if negative_vectors and is_embedded.any():
            vectors = matcher.index.get_vectors(rows[is_embedded])
            mean = vectors.mean(axis=0)  # all drawings are similar until it is subtracted
            similarities = (
                normalize_vectors(vectors - mean)
                @ normalize_vectors(np.array(negative_vectors) - mean).T
            )
            penalties[is_embedded] = _NEGATIVE_WEIGHT * similarities.max(axis=1).clip(0)
        return penalties


def _get_example_scores(result: RankingResult, rows: Array) -> Array:
    """Return the scores of `rows` in the shortlist of `result`, and its lowest for other rows."""
    shortlist = result.rows[:SHORTLIST_SIZE].tolist()
    scores = dict(zip(shortlist, result.scores.tolist(), strict=False))
    min_score = min(scores.values(), default=0)
    return np.array(
        [min(scores.get(row, min_score), MAX_UNVERIFIED_SCORE) for row in rows.tolist()]
    )


def _insert_shortlist(
    first_stage: RankingResult, verified_count: int, shortlist: Array, scores: Array
) -> RankingResult:
    """Return the verified rows of `first_stage`, then `shortlist`, then its other rows."""
    is_tail = ~np.isin(first_stage.rows, shortlist)
    is_tail[:verified_count] = False
    rows = np.concatenate([first_stage.rows[:verified_count], shortlist, first_stage.rows[is_tail]])
    tail_scores = first_stage.scores[is_tail]
    if len(scores) and len(tail_scores):
        tail_scores = tail_scores * min(scores[-1] / max(tail_scores[0], 1e-12), 1)
        tail_scores = tail_scores.clip(max=scores[-1])  # despite rounding

    def explain(indexes: list[int]) -> list[dict[str, Any]]:
        positions = {row: position for position, row in enumerate(first_stage.rows.tolist())}
        return [
            first_stage.explain([positions[row]])[0] if row in positions else {}
            for row in rows[indexes].tolist()
        ]

    all_scores = np.concatenate([first_stage.scores[:verified_count], scores, tail_scores])
    return RankingResult(rows, all_scores, first_stage.is_complete, explain)


def get_image_ranker(ranker: Ranker) -> Ranker:
    """Return the ranker that compares the examples of `ranker`'s queries."""
    return ranker.image_ranker if isinstance(ranker, TextRanker) else ranker
