"""Combining the results of several rankings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapeseek.ranking.base import RankingResult


def merge_by_score(results: Sequence[RankingResult]) -> RankingResult:
    """Return one result that keeps the order within each of `results`.

    It ends with the first incomplete result to end, whose next row could outrank the others' rows.
    """
    lengths = [len(result.rows) for result in results]
    sources = np.repeat(np.arange(len(results)), lengths)
    positions = np.concatenate([np.arange(length) for length in lengths])
    scores = np.concatenate([result.scores for result in results])
    order = np.argsort(-scores, kind="stable")
    for source, result in enumerate(results):
        indexes = np.flatnonzero(sources[order] == source)
        if not result.is_complete and len(indexes) == len(result.rows):
            order = order[: indexes.max(initial=-1) + 1]

    def explain(indexes: list[int]) -> list[dict[str, Any]]:
        selected = order[indexes]
        explanations = {
            source: iter(results[source].explain(positions[selected[is_source]].tolist()))
            for source in range(len(results))
            if (is_source := sources[selected] == source).any()
        }
        return [next(explanations[source]) for source in sources[selected].tolist()]

    return RankingResult(
        np.concatenate([result.rows for result in results])[order],
        scores[order],
        all(result.is_complete for result in results),
        explain,
        warnings=[warning for result in results for warning in result.warnings],
    )


def merge_overlapping(results: Sequence[RankingResult]) -> RankingResult:
    """Like `merge_by_score`, for results of the same rows. Each row keeps its best score."""
    merged = merge_by_score(results)
    indexes = np.sort(np.unique(merged.rows, return_index=True)[1])
    return RankingResult(
        merged.rows[indexes],
        merged.scores[indexes],
        merged.is_complete,
        lambda selected: merged.explain(indexes[selected].tolist()),
        warnings=results[0].warnings,
    )
