"""Geometric verification of a query's pages against the allowed rows, and its scores."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.local.local_features import LocalFeatures
from shapeseek.features.local.prepared import PreparedLocalFeatures
from shapeseek.features.local.verification import Match
from shapeseek.index.catalog.interface import Catalog, RowMask
from shapeseek.index.local_search import LocalFeatureSearch
from shapeseek.ranking.query import QueryRegion, ResolvedQuery, list_positive_pages, match_examples
from shapeseek.replies import ResponseWarning

MIN_VERIFIED_SCORE = 0.6  # of a verified match
MAX_UNVERIFIED_SCORE = 0.5  # of any other hit
_HALF_EVIDENCE = 3  # the unverified evidence that moves a score halfway to its maximum
TRUNCATION_WARNING: ResponseWarning = {
    "code": "truncated-results",
    "detail": "The query has more copies than one search verifies, so some are not confirmed. "
    "Narrow the search with `filter`.",
}


class PageMatches(NamedTuple):
    by_row: dict[int, Match]
    is_truncated: bool


def verify_pages(
    catalog: Catalog,
    local_index: LocalFeatureSearch,
    signature: str,
    examples: Sequence[ResolvedQuery],
    allowed: RowMask,
    *,
    is_thorough: bool,
) -> Iterator[PageMatches]:
    """Yield the matches of each positive page. A feedback example has none."""
    # The pages of a stored example take part in the vote, as they do when it is uploaded. Without
    # `is_thorough`, they would use up the few candidates.
    voting_rows = allowed | match_examples(catalog, examples) if is_thorough else allowed
    candidate_pages = catalog.get_page_mask(voting_rows & catalog.live_mask)
    for page in list_positive_pages(examples):
        packed_features = page.region.vectors[signature]
        # A stored figure has no local features if its sheet's region has been deleted.
        if page.is_feedback or not packed_features:
            yield PageMatches({}, is_truncated=False)
            continue
        query = PreparedLocalFeatures(LocalFeatures.unpack(packed_features))
        matches = local_index.find_matches(
            query, candidate_pages, effort="high" if is_thorough else "low"
        )
        rows = catalog.list_page_rows(np.fromiter(matches.by_row, np.int64), allowed)
        page_rows = catalog.page_rows[rows]
        by_row = {
            _find_matching_row(catalog, allowed_rows, match): match
            for page_row, match in matches.by_row.items()
            if len(allowed_rows := rows[page_rows == page_row])
        }
        yield PageMatches(by_row, matches.is_truncated)


def _find_matching_row(catalog: Catalog, rows: Array, match: Match) -> int:
    """Return the smallest of `rows`, which are on one page, that best cover `match.box`."""
    if len(rows) == 1:
        return int(rows[0])
    boxes = catalog.boxes[rows].astype(float)
    match_box = np.array(match.box)
    ends = np.minimum(boxes[:, :2] + boxes[:, 2:], match_box[:2] + match_box[2:])
    overlap_fractions = (ends - np.maximum(boxes[:, :2], match_box[:2])).clip(0).prod(axis=1) / max(
        match_box[2:].prod(), 1
    )
    return int(
        rows[np.lexsort((boxes[:, 2:].prod(axis=1), -np.minimum(overlap_fractions, 0.8)))[0]]
    )


def _normalize_evidence(match: Match) -> float:
    return match.evidence / (match.evidence + _HALF_EVIDENCE)


def score_match(match: Match, similarity: float) -> float:
    if match.verified_match:
        return MIN_VERIFIED_SCORE + (1 - MIN_VERIFIED_SCORE) * match.verified_match.strength
    return MAX_UNVERIFIED_SCORE * (1 - (1 - similarity) * (1 - _normalize_evidence(match)))


def combine_verified_scores(scores: Array) -> Array:
    """Return a score for each row of `scores` (n, pages): by its verified pages, then strength."""
    is_verified = scores >= MIN_VERIFIED_SCORE
    copy_counts = np.count_nonzero(is_verified, axis=1)
    strengths = (scores - MIN_VERIFIED_SCORE).sum(axis=1, where=is_verified) / copy_counts.clip(1)
    totals = (copy_counts - 1) * (1 - MIN_VERIFIED_SCORE) + strengths
    combined: Array = MIN_VERIFIED_SCORE + totals / scores.shape[1]
    return combined


def build_explanation(
    contributions: dict[str, float], match: Match | None, view: QueryRegion
) -> dict[str, Any]:
    geometry: float = 0
    if match is not None:
        geometry = 1 if match.is_verified else _normalize_evidence(match)
    contributions = {
        name: round(contribution * (1 - geometry), 3)
        for name, contribution in contributions.items()
    }
    fields = {"confirmed": geometry == 1, "shares": contributions | {"sketch": round(geometry, 3)}}
    if match is None or match.verified_match is None:
        return fields
    summary = match.verified_match.summarize() | {"query_page": view.page}
    return fields | {"box": list(match.box), "match": summary}
