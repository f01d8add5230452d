"""The ranker of documents: verified copies first, then by the distance between sets of views."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.features.local.verification import Match
from shapeseek.index.catalog.interface import RowMask
from shapeseek.ranking.base import RankingResult
from shapeseek.ranking.documents.comparison import DocumentBatch, DocumentComparer
from shapeseek.ranking.drawings import DrawingsRanker
from shapeseek.ranking.fusion import convert_distance_to_score
from shapeseek.ranking.page_verification import (
    MAX_UNVERIFIED_SCORE,
    TRUNCATION_WARNING,
    build_explanation,
    combine_verified_scores,
    score_match,
    verify_pages,
)
from shapeseek.ranking.query import QueryRegion, ResolvedQuery, list_positive_pages
from shapeseek.replies import ResponseWarning

# A query with more pages verifies only each page's most promising candidates. Higher confirms more
# small parts, at the cost of a whole search for each page.
MAX_THOROUGH_PAGE_COUNT = 8
_MAX_PAIR_COUNT = 8  # in a hit


class _Pair(NamedTuple):
    """A query view and a stored row that matches it."""

    page_index: int
    view: QueryRegion
    row: int
    score: float
    match: Match | None = None


@dataclass(frozen=True)
class DocumentRanker(DrawingsRanker):
    """Returns the rows of each document, the best of which has the document's score."""

    def rank(
        self,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
        depth: int,
    ) -> RankingResult:
        catalog = collection_index.catalog
        comparer = DocumentComparer(self, collection_index, examples, allowed)
        page_count = sum(1 for page in list_positive_pages(examples) if not page.is_feedback)
        verified_pairs, warnings = self._find_verified_pairs(
            collection_index, examples, allowed, page_count <= MAX_THOROUGH_PAGE_COUNT
        )
        scores_by_row = _score_verified_rows(verified_pairs, page_count)
        row_lists = [np.fromiter(scores_by_row, np.int64)]
        score_lists = [np.fromiter(scores_by_row.values(), float)]
        is_complete = True
        for batch, scores in _score_batches(comparer):
            is_unverified = ~np.isin(batch.rows, row_lists[0])
            row_lists.append(batch.rows[is_unverified])
            score_lists.append(scores[is_unverified])
            is_complete = batch.is_last
            if sum(map(len, row_lists)) >= depth:
                break
        rows = np.concatenate(row_lists)
        scores = np.concatenate(score_lists)
        order = catalog.argsort_rows(rows, -scores)
        rows = rows[order]

        def explain(indexes: list[int]) -> list[dict[str, Any]]:
            documents = catalog.get_group_ids(rows[indexes], "document").tolist()
            comparisons = comparer.compare_documents_of(rows[indexes])
            return [
                _explain_row(comparer, row, *comparison, verified_pairs.get(document, []))
                for row, document, comparison in zip(
                    rows[indexes].tolist(), documents, comparisons, strict=True
                )
            ]

        warnings += comparer.warnings
        return RankingResult(rows, scores[order], is_complete, explain, warnings=warnings)

    def _find_verified_pairs(
        self,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
        is_thorough: bool,
    ) -> tuple[dict[int, list[_Pair]], list[ResponseWarning]]:
        """Return the pairs of each document's group id, best first."""
        catalog = collection_index.catalog
        pages = list_positive_pages(examples)
        all_matches = verify_pages(
            catalog,
            self.get_local_index(collection_index),
            self.specs[-1].signature,
            examples,
            allowed,
            is_thorough=is_thorough,
        )
        pairs = []
        warnings = []
        for index, (page, matches) in enumerate(zip(pages, all_matches, strict=True)):
            if matches.is_truncated:
                warnings = [TRUNCATION_WARNING]
            pairs += [
                _Pair(index, page.region, row, score_match(match, 0), match)
                for row, match in matches.by_row.items()
                if match.is_verified
            ]
        rows = np.array([pair.row for pair in pairs], np.int64)
        documents = catalog.get_group_ids(rows, "document").tolist()
        pairs_by_document = defaultdict(list)
        for index in catalog.argsort_rows(rows, -np.array([pair.score for pair in pairs])):
            pairs_by_document[documents[index]].append(pairs[index])
        return pairs_by_document, warnings


def _score_verified_rows(
    pairs_by_document: dict[int, list[_Pair]], page_count: int
) -> dict[int, float]:
    """Combine each row's score for its page with its document's best for every other page."""
    scores: dict[int, float] = {}
    for pairs in pairs_by_document.values():
        best_scores = {pair.page_index: pair.score for pair in reversed(pairs)}
        for pair in pairs:
            if pair.row not in scores:
                page_scores = np.zeros((1, page_count))
                own_scores = best_scores | {pair.page_index: pair.score}
                page_scores[0, : len(own_scores)] = list(own_scores.values())
                scores[pair.row] = float(combine_verified_scores(page_scores)[0])
    return scores


def _score_batches(comparer: DocumentComparer) -> Iterator[tuple[DocumentBatch, Array]]:
    """Yield each batch with the scores of its rows, none of which exceeds an earlier batch's."""
    max_score = MAX_UNVERIFIED_SCORE
    for batch in comparer.iterate_batches():
        scores = MAX_UNVERIFIED_SCORE * convert_distance_to_score(batch.distances.astype(float))
        scores *= min(np.nextafter(max_score / scores.max(initial=1e-300), 0), 1)
        yield batch, scores
        max_score = scores.min(initial=max_score)


def _explain_row(
    comparer: DocumentComparer, row: int, rows: Array, distances: Array, verified_pairs: list[_Pair]
) -> dict[str, Any]:
    """Return the hit fields of `row`, from the `distances` of the query's views to `rows`.

    In `pairs` and `sheets`, `region` is a region's key.
    """
    catalog = comparer.catalog
    scores = MAX_UNVERIFIED_SCORE * convert_distance_to_score(distances)

    def create_pair(view_index: int, column: int) -> _Pair:
        page_index, view = comparer.views[view_index]
        return _Pair(page_index, view, int(rows[column]), float(scores[view_index, column]))

    best_scores = scores.max(axis=1)
    best_columns = scores.argmax(axis=1)
    view_order = np.argsort(-best_scores, kind="stable").tolist()
    similar_pairs = [create_pair(index, best_columns[index]) for index in view_order]
    verified_pages = {pair.page_index for pair in verified_pairs}
    pairs = verified_pairs + [
        pair for pair in similar_pairs if pair.page_index not in verified_pages
    ]
    # A stored view also matches if it is as near to the query as a typical best match is.
    close_columns = np.flatnonzero(scores.max(axis=0) >= np.median(best_scores)).tolist()
    close_pairs = [create_pair(int(scores[:, column].argmax()), column) for column in close_columns]
    sheets: dict[int, _Pair] = {}
    for pair in sorted(verified_pairs + similar_pairs + close_pairs, key=lambda pair: -pair.score):
        sheets.setdefault(int(catalog.page_rows[np.array([pair.row])][0]), pair)

    def describe_stored_side(pair: _Pair) -> dict[str, Any]:
        return {
            "region": int(catalog.region_keys[np.array([pair.row])][0]),
            "score": pair.score,
            "confirmed": pair.match is not None,
        }

    own_pair = next((pair for pair in verified_pairs if pair.row == row), None)
    own_pair = own_pair or create_pair(int(scores[:, rows == row].argmax()), 0)
    contributions = comparer.compute_contributions(own_pair.view, row)
    return build_explanation(contributions, own_pair.match, own_pair.view) | {
        "view": own_pair.page_index,
        "pairs": [
            describe_stored_side(pair) | {"query": _describe_query_side(pair)}
            for pair in pairs[:_MAX_PAIR_COUNT]
        ],
        "sheets": list(map(describe_stored_side, sheets.values())),
    }


def _describe_query_side(pair: _Pair) -> dict[str, Any]:
    view = pair.view
    return {
        "view": pair.page_index,
        "id": view.image_id,
        "page": view.page,
        "box": list(view.box),
        "figure": view.figure,
    }


def select_document_ranker(
    ranker: DrawingsRanker, examples: Sequence[ResolvedQuery], group_by: str
) -> DrawingsRanker:
    """Return a `DocumentRanker` if the query is a document, or several views by document."""
    if all(example.is_judged for example in examples):  # beside a text
        return ranker
    has_document = any(example.is_document and not example.is_negative for example in examples)
    view_count = sum(
        len(page.list_views(ranker.embedding_signature)) for page in list_positive_pages(examples)
    )
    if has_document or (group_by == "document" and view_count > 1):
        return DocumentRanker(ranker.config, ranker.state, ranker.model_version, ranker.fallback)
    return ranker
