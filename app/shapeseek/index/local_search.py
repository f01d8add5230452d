"""Local feature search: candidate votes from the inverted index, then geometric verification."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Literal, NamedTuple

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.features.local.correspondences import CODE_SIMILARITY_BY_DISTANCE
from shapeseek.features.local.local_features import LocalFeatures, get_reflection_bits
from shapeseek.features.local.prepared import PreparedLocalFeatures
from shapeseek.features.local.verification import (
    MIN_PAIR_COUNT,
    Match,
    Proposal,
    match_pair,
    propose_alignment,
)
from shapeseek.index.catalog.interface import RowMask

# The candidate count is multiplied by 4 for as long as a quarter of the candidates are verified.
INITIAL_CANDIDATE_COUNT = 100
MAX_CANDIDATE_COUNT = 6400
MAX_CONSECUTIVE_FAILURES = 12  # a pass stops after this many candidates fail verification
# With a low effort. A copy has by far the most votes, so it is among the first few candidates.
_LOW_CANDIDATE_COUNT = 4
_LOW_MAX_FAILURES = 1

type Effort = Literal["low", "normal", "high"]


class Matches(NamedTuple):
    by_row: dict[int, Match]
    is_truncated: bool  # verification stopped at MAX_CANDIDATE_COUNT while it still succeeded


class CodeMatches(NamedTuple):
    matches: Array  # (n, 4): index in the query's codes, index in `rows`, keypoint and distance
    rows: Sequence[int]


class LocalFeatureSearch(ABC):
    @abstractmethod
    def search_codes(self, codes: Array, allowed: RowMask) -> CodeMatches:
        """Return the keypoints of allowed rows whose codes are near one of `codes`."""

    @abstractmethod
    def list_packed_features(self, rows: Sequence[int]) -> list[Array]:
        """Return each row's bytes, which are empty for a figure or a deleted region."""

    def get_features(self, row: int) -> LocalFeatures | None:
        """Return None for a figure, also if its sheet's region has been deleted."""
        [packed] = self.list_packed_features([row])
        return LocalFeatures.unpack(packed.tobytes()) if len(packed) else None

    def find_matches(
        self, query: PreparedLocalFeatures, allowed: RowMask, *, effort: Effort = "normal"
    ) -> Matches:
        """Return the best match of each candidate row, whether it passed verification or not.

        With a high `effort`, a first pass without a clear match is repeated with more candidates,
        because a query with few lines gets few votes.
        """
        candidate_count = _LOW_CANDIDATE_COUNT if effort == "low" else INITIAL_CANDIDATE_COUNT
        max_failures = _LOW_MAX_FAILURES if effort == "low" else MAX_CONSECUTIVE_FAILURES
        matches: dict[int, Match] = {}
        votes = _CandidateVotes(self, query, allowed)
        while True:
            candidates = votes.select_top_candidates(candidate_count)
            pass_matches, failure_count = votes.verify_candidates(candidates, max_failures)
            matches |= pass_matches
            verified = [match.verified_match for match in matches.values() if match.verified_match]
            has_clear_match = any(confirmation.is_clear for confirmation in verified)
            is_first_pass = candidate_count == INITIAL_CANDIDATE_COUNT
            if effort == "high" and is_first_pass and not has_clear_match:
                max_failures *= 3
            elif (
                len(candidates) < candidate_count
                or 4 * len(verified) < candidate_count
                or candidate_count >= MAX_CANDIDATE_COUNT
            ):
                is_at_limit = len(candidates) >= MAX_CANDIDATE_COUNT
                return Matches(matches, is_at_limit and failure_count < max_failures)
            candidate_count *= 4

    def find_row_copies(self, row: int, allowed: RowMask) -> list[int]:
        """Return the other allowed rows that show the same complete drawing as `row`."""
        features = self.get_features(row)
        rows = self.find_copies(features, allowed) if features else []
        return [other for other in rows if other != row]

    def find_copies(self, features: LocalFeatures, allowed: RowMask) -> list[int]:
        """Return the allowed rows that show the same complete drawing as `features`."""
        matches = self.find_matches(PreparedLocalFeatures(features), allowed).by_row
        return [
            row
            for row, match in matches.items()
            if match.verified_match and match.verified_match.is_same
        ]


class _CandidateVotes:
    """One query's votes for each candidate. A candidate's id is twice its index in
    `CodeMatches.rows`, plus 1 if reflected.

    Votes and proposals depend on the other rows, so they only select which rows to verify.
    Proposals and verifications are cached, so that a wider pass computes only the new ones.
    """

    def __init__(
        self,
        index: LocalFeatureSearch,
        query: PreparedLocalFeatures,
        allowed: RowMask,
    ) -> None:
        self._index = index
        self._query = query
        self._proposals: dict[int, Proposal] = {}
        self._matches: dict[int, Match | None] = {}
        self._features: dict[int, LocalFeatures] = {}  # by row, of the proposed candidates
        codes = query.features.keypoints["code"]
        code_matches, self._rows = index.search_codes(
            np.concatenate([codes, codes ^ get_reflection_bits()]), allowed
        )
        code_indexes = code_matches[:, 0]
        self._code_matches = code_matches
        self._query_keypoints = code_indexes % max(len(codes), 1)
        self._candidate_ids = 2 * code_matches[:, 1]
        self._candidate_ids[code_indexes >= len(codes)] += 1
        # A code with many matches is not discriminative, so each of them weighs less.
        weights = CODE_SIMILARITY_BY_DISTANCE[code_matches[:, 3]]
        weights /= np.sqrt(np.bincount(self._query_keypoints, weights))[self._query_keypoints] + 0.5
        self._weights = weights
        order = np.argsort(code_indexes, kind="stable")
        self._votes = _accumulate_votes(
            code_indexes[order], self._candidate_ids[order], weights[order], 2 * len(self._rows)
        )
        self._voted_ids = np.flatnonzero(self._votes > 0)

    def select_top_candidates(self, count: int) -> list[int]:
        """Return the `count` candidates with most votes and their ties, by proposal weight."""
        if not len(self._voted_ids):
            return []
        votes = self._votes[self._voted_ids]
        min_votes = np.sort(votes)[-min(count, len(votes))]
        candidates: list[int] = self._voted_ids[votes >= min_votes].tolist()
        new_candidates = [candidate for candidate in candidates if candidate not in self._proposals]
        rows = [self._rows[candidate // 2] for candidate in new_candidates]
        for row, packed in zip(rows, self._index.list_packed_features(rows), strict=True):
            if len(packed):  # a distributed index can delete a row during the search
                self._features[row] = LocalFeatures.unpack(packed.tobytes())
        new_candidates = list(compress(new_candidates, (row in self._features for row in rows)))
        if new_candidates:
            self._propose_alignments(new_candidates)
        candidates = [candidate for candidate in candidates if candidate in self._proposals]
        return sorted(candidates, key=lambda candidate: -self._proposals[candidate].weight)

    def verify_candidates(
        self, candidates: list[int], max_failures: int
    ) -> tuple[dict[int, Match], int]:
        """Return the matches by row, and the number of consecutive failures at the end."""
        matches = {}
        visited_rows = set[int]()
        failure_count = 0
        previous_weight = 0.0
        for candidate in candidates:
            row = self._rows[candidate // 2]
            proposal = self._proposals[candidate]
            if len(proposal.pairs) < MIN_PAIR_COUNT or row in visited_rows:
                continue
            # Stopping within a tie would make the result depend on the order of the rows.
            if failure_count >= max_failures and proposal.weight < previous_weight * (1 - 1e-6):
                break
            visited_rows.add(row)
            previous_weight = proposal.weight
            if match := self._verify_row(row):
                matches[row] = match
            failure_count = 0 if match and match.is_verified else failure_count + 1
        return matches, failure_count

    def _verify_row(self, row: int) -> Match | None:
        if row not in self._matches:
            stored = PreparedLocalFeatures(self._features[row])
            self._matches[row] = match_pair(self._query, stored)
        return self._matches[row]

    def _propose_alignments(self, candidates: list[int]) -> None:
        is_requested = np.zeros(len(self._votes), bool)
        is_requested[candidates] = True
        selected = np.flatnonzero(is_requested.take(self._candidate_ids))
        code_matches = self._code_matches.take(selected, axis=0)
        # Sort by candidate, descending weight, then keypoints. Positive floats sort as their bits.
        weight_bits = self._weights[selected].astype("f4").view("i4")
        sort_keys = (self._candidate_ids[selected].astype(np.int64) << 32) - weight_bits
        order = np.argsort(code_matches[:, 0] << 16 | code_matches[:, 2])
        order = order[np.argsort(sort_keys[order], kind="stable")]
        selected = selected[order]
        pairs = np.stack([self._query_keypoints[selected], code_matches[:, 2].take(order)], axis=1)
        weights = self._weights[selected]
        ends = np.searchsorted(self._candidate_ids[selected], candidates, "right")
        for candidate, (start, end) in zip(candidates, pairwise([0, *ends.tolist()]), strict=True):
            stored = PreparedLocalFeatures(self._features[self._rows[candidate // 2]])
            is_reflected = candidate % 2 == 1
            self._proposals[candidate] = propose_alignment(
                self._query, stored, pairs[start:end], weights[start:end], is_reflected
            )


@kernel
def _accumulate_votes(
    code_indexes: Array, candidate_ids: Array, weights: Array, candidate_count: int
) -> Array:
    """Give each candidate the best weight of each query code. `code_indexes` is sorted."""
    votes = np.zeros(candidate_count)
    last_code = np.full(candidate_count, -1, np.int32)
    best_weight = np.zeros(candidate_count)
    for i, candidate in enumerate(candidate_ids):
        if last_code[candidate] != code_indexes[i]:
            last_code[candidate] = code_indexes[i]
            best_weight[candidate] = 0
        votes[candidate] += max(weights[i] - best_weight[candidate], 0)
        best_weight[candidate] = max(weights[i], best_weight[candidate])
    return votes
