"""The first stage of a text query: the similarity of embeddings, and words in titles."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.neural.model_input import NeuralParams
from shapeseek.index.base import VectorSearch
from shapeseek.index.catalog.interface import Catalog, RowMask
from shapeseek.index.factory import IndexSpec
from shapeseek.index.flat import FlatIndex
from shapeseek.ranking.base import RankingResult
from shapeseek.ranking.merging import merge_by_score
from shapeseek.ranking.page_verification import MAX_UNVERIFIED_SCORE
from shapeseek.ranking.pending import warn_about_pending_rows
from shapeseek.replies import ResponseWarning

SHORTLIST_SIZE = 300  # rows from each source of evidence that are re-ranked. More is slower
# The L2 order of unit vectors is that of their inner products at any scale. A long query makes the
# IVF index select its lists by inner product too, which matters because text lies far from images.
_QUERY_SCALE = 16
# A relevance is a cosine similarity divided by this, which is about its standard deviation.
_SIMILARITY_UNIT = 0.03
_TIE_TOLERANCE = 1e-3  # the rounding error of a relevance in the index's search
_LEXICAL_WEIGHT = 4  # the relevance of a title that equals the query. More overrules the drawings
_SCORE_SCALE = 3  # the relevance that scores 73% of the maximum
_TRUNCATION_WARNING: ResponseWarning = {
    "code": "truncated-results",
    "detail": "More titles and captions have a word of `text` than one search compares. "
    "Narrow the search with `filter`.",
}


def get_text_slice(spec: DescriptorSpec) -> slice | None:
    """Return the part of the neural `spec`'s vectors that text is compared with, if any."""
    assert isinstance(spec.params, NeuralParams)
    return spec.params.text_slice


def build_text_index_spec(spec: DescriptorSpec) -> IndexSpec:
    """Return the index of the neural `spec`'s `text_slice`, which must exist."""
    text_slice = get_text_slice(spec)
    assert text_slice
    length = len(range(spec.length)[text_slice])

    def encode(regions: Sequence[Mapping[str, bytes]]) -> list[Array]:
        # Normalized again, because 16-bit rounding of the norm would disturb the L2 order.
        vectors = (spec.encode(region[spec.signature]) for region in regions)
        return [normalize_vectors(vector[text_slice]) for vector in vectors]

    name = f"text/{spec.signature}"
    return IndexSpec(name, 0, (spec.signature,), lambda: FlatIndex(length), encode, spec.signature)


def list_text_index_specs(
    spec: DescriptorSpec | None, index_names: Container[str]
) -> list[IndexSpec]:
    """Return the text index that a snapshot needs for the neural `spec`, if any.

    Another model than the default may have no text encoder, so it must be in `index_names`.
    """
    if spec is None or get_text_slice(spec) is None:
        return []
    assert isinstance(spec.params, NeuralParams)
    index_spec = build_text_index_spec(spec)
    return [index_spec] if spec.params.is_siglip2_base or index_spec.name in index_names else []


def normalize_vectors(vectors: Array) -> Array:
    unit_vectors: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return unit_vectors


def convert_relevance_to_score(relevances: Array) -> Array:
    scores: Array = MAX_UNVERIFIED_SCORE / (1 + np.exp(-relevances / _SCORE_SCALE))
    return scores


class TextMatcher:
    """Compares one text with the `allowed` rows. `embedding` is None without a model."""

    def __init__(
        self,
        catalog: Catalog,
        index: VectorSearch,
        text: str,
        embedding: Array | None,
        allowed: RowMask,
    ) -> None:
        self.index = index
        self._catalog = catalog
        self._embedding = embedding
        self._allowed = allowed
        self._is_comparable = (
            catalog.fill_mask(False) if embedding is None else allowed & ~index.placeholder_mask
        )
        self._lexical_rows, self._lexical_scores, self._is_truncated = catalog.find_lexical_matches(
            text, allowed
        )

    def list_warnings(self) -> list[ResponseWarning]:
        is_pending = self._allowed & self.index.placeholder_mask
        consequence = "`text` matched only titles and captions there"
        warnings = warn_about_pending_rows(self._catalog, is_pending, consequence)
        if self._is_truncated and (warnings or self._embedding is None):
            warnings.append(_TRUNCATION_WARNING)
        return warnings

    def compute_relevances(self, rows: Array) -> Array:
        relevances = self._compute_similarities(rows)
        relevances += _LEXICAL_WEIGHT * self._lexical_scores[rows]
        return relevances

    def select_shortlist(self) -> Array:
        """Return the most similar rows, and the best lexical matches, in any order."""
        similar_rows = self._find_similar_rows(self._is_comparable, SHORTLIST_SIZE)
        rows = self._lexical_rows
        if len(rows) <= SHORTLIST_SIZE:
            return np.union1d(similar_rows, rows)
        scores = self._lexical_scores[rows]
        min_score = np.partition(scores, -SHORTLIST_SIZE)[-SHORTLIST_SIZE]
        # Many rows can have one title, and the most similar of them are the best.
        is_tied = self._catalog.match_rows(rows[scores == min_score])
        tied_rows = self._find_similar_rows(is_tied & self._is_comparable, SHORTLIST_SIZE)
        uncompared_rows = self._rank_lexically(SHORTLIST_SIZE).rows
        return np.unique(
            np.concatenate([similar_rows, rows[scores > min_score], tied_rows, uncompared_rows])
        )

    def rank_rows(self, depth: int) -> RankingResult:
        """Rank by similarity, and by their words the rows that have no embedding to compare."""
        rows = self._find_similar_rows(self._is_comparable, depth)
        is_complete = not self._catalog.has_more_rows(self._is_comparable, len(rows))
        similar = _build_result(rows, self._compute_similarities(rows), is_complete)
        return merge_by_score([similar, self._rank_lexically(depth)])

    def _compute_similarities(self, rows: Array) -> Array:
        """Return relevances. A row without an embedding gets 0, as an unrelated drawing does."""
        if self._embedding is None:
            return np.zeros(len(rows))
        # Unlike a BLAS product, this rounds a row's value alike at every position in `rows`.
        similarities = np.einsum("ij,j->i", self.index.get_vectors(rows), self._embedding)
        relevances: Array = similarities.astype(float) / _SIMILARITY_UNIT
        return relevances

    def _find_similar_rows(self, row_mask: RowMask, count: int) -> Array:
        """Return up to `count` rows of `row_mask`, best first. No omitted row ties with one."""
        if self._embedding is None:
            return np.empty(0, np.int64)
        rows = self.index.search(_QUERY_SCALE * self._embedding, count, "l2", row_mask)
        relevances = self._compute_similarities(rows)
        order = self._catalog.argsort_rows(rows, -relevances)
        if self._catalog.has_more_rows(row_mask, len(rows)):
            order = order[relevances[order] > relevances.min() + _TIE_TOLERANCE]
        return rows[order]

    def _rank_lexically(self, depth: int) -> RankingResult:
        rows = self._lexical_rows[~self._is_comparable[self._lexical_rows]]
        relevances = _LEXICAL_WEIGHT * self._lexical_scores[rows].astype(float)
        order = self._catalog.argsort_rows(rows, -relevances)[:depth]
        return _build_result(rows[order], relevances[order], len(rows) <= depth)


def _build_result(rows: Array, relevances: Array, is_complete: bool) -> RankingResult:
    def explain(indexes: list[int]) -> list[dict[str, Any]]:
        return [{} for _ in indexes]

    return RankingResult(rows, convert_relevance_to_score(relevances), is_complete, explain)
