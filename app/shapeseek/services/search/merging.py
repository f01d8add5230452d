"""Merging the rankings of one or more collections, and collapsing verified duplicates."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.index.catalog.interface import Catalog
from shapeseek.index.local_search import LocalFeatureSearch
from shapeseek.ranking.base import RankingResult
from shapeseek.services.search.selection import Selection


@dataclass(frozen=True, eq=False)
class Ranking:
    """One collection's ranking. It is valid while the collection's index is locked for reading."""

    collection: str
    catalog: Catalog
    selection: Selection
    result: RankingResult
    positions: Array  # in `result`, of each group's best row
    local_index: LocalFeatureSearch | None  # if copies are collapsed


class Candidate(NamedTuple):
    ranking: Ranking
    position: int

    @property
    def rows(self) -> Array:
        """Its one row."""
        return self.ranking.result.rows[self.position : self.position + 1]

    @property
    def page_row(self) -> int:
        return int(self.ranking.catalog.page_rows[self.rows][0])

    @property
    def region_key(self) -> int:
        return int(self.ranking.catalog.region_keys[self.rows][0])

    @property
    def score(self) -> float:
        return float(self.ranking.result.scores[self.position])


def merge_rankings(
    rankings: Sequence[Ranking], group_by: str, ratio: float | None
) -> list[Candidate]:
    """The best candidate of each group, best first. Groups span collections."""
    distances = [ranking.result.distances for ranking in rankings]
    minimum = min(
        (
            ranking_distances.min()
            for ranking_distances in distances
            if ranking_distances is not None and len(ranking_distances)
        ),
        default=0,
    )
    candidate_lists = []
    for ranking, ranking_distances in zip(rankings, distances, strict=True):
        positions = ranking.positions
        if ratio and ranking_distances is not None:
            positions = positions[ranking_distances[positions] <= ratio * minimum]
        candidate_lists.append([Candidate(ranking, position) for position in positions.tolist()])
    if len(rankings) == 1:
        return candidate_lists[0]
    candidates = heapq.merge(*candidate_lists, key=_get_sort_key)
    return list(_keep_first_of_groups(rankings, candidates, group_by))


def _get_sort_key(candidate: Candidate) -> tuple[float, list[int]]:
    return -candidate.score, candidate.ranking.catalog.tie_break_keys[candidate.rows][0].tolist()


def _keep_first_of_groups(
    rankings: Sequence[Ranking], candidates: Iterator[Candidate], group_by: str
) -> Iterator[Candidate]:
    if group_by in ("region", "image"):  # each belongs to one collection
        yield from candidates
        return
    texts_by_position = {
        ranking: dict(
            zip(ranking.positions.tolist(), _list_group_texts(ranking, group_by), strict=True)
        )
        for ranking in rankings
    }
    seen: set[str] = set()
    for candidate in candidates:
        value = texts_by_position[candidate.ranking][candidate.position][:1]
        if seen.isdisjoint(value):
            seen.update(value)
            yield candidate


def _list_group_texts(ranking: Ranking, group_by: str) -> list[list[str]]:
    field = ranking.catalog.get_field(group_by, allow_missing=True)
    return field.list_texts(ranking.result.rows[ranking.positions])


def collapse_duplicates(
    candidates: list[Candidate], count: int, min_score: float
) -> list[list[Candidate]]:
    """The first `count` hits, each followed by its copies that score at least `min_score`."""
    duplicate_groups: list[list[Candidate]] = []
    confirmed = dict.fromkeys(other for other in candidates if other.score >= min_score)
    collapsed: set[Candidate] = set()
    for first in candidates:
        if len(duplicate_groups) == count:
            break
        if first in collapsed:
            continue
        confirmed.pop(first, None)
        copies = _find_copies(first, list(confirmed))
        for copy in copies:
            del confirmed[copy]
        collapsed.update(copies)
        duplicate_groups.append([first, *copies])
    return duplicate_groups


def _find_copies(first: Candidate, others: list[Candidate]) -> list[Candidate]:
    source = first.ranking.local_index
    features = source.get_features(first.page_row) if source else None
    if features is None:
        return []
    page_rows = defaultdict(list)
    for other in others:
        page_rows[other.ranking].append(other.page_row)
    copies = set()
    for ranking, rows in page_rows.items():
        assert ranking.local_index is not None
        # Figures of one sheet are not copies of each other.
        other_rows = [row for row in rows if (ranking, row) != (first.ranking, first.page_row)]
        if not other_rows:
            continue
        allowed = ranking.catalog.match_rows(np.array(other_rows))
        copy_rows = ranking.local_index.find_copies(features, allowed)
        copies |= {(ranking, row) for row in copy_rows}
    return [other for other in others if (other.ranking, other.page_row) in copies]
