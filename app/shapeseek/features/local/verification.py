"""Geometric verification: whether one drawing is a copy or a part of another.

The result depends only on the local features of the two drawings.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.local.alignment import estimate_similarity_transform
from shapeseek.features.local.correspondences import (
    CODE_SIMILARITY_BY_DISTANCE,
    find_correspondences,
)
from shapeseek.features.local.local_features import get_reflection_bits
from shapeseek.features.local.overlap import Overlap, get_tolerance
from shapeseek.features.local.overlay import build_normal_equations
from shapeseek.features.local.prepared import PreparedLocalFeatures
from shapeseek.features.local.scale_space import KEYPOINT_COUNT
from shapeseek.features.local.stretch import estimate_affine_transform
from shapeseek.imaging.box import Box

_REFINEMENT_RADII = 3.0, 2.0, 1.3  # the search radius of each iteration, in tolerances
MIN_PAIR_COUNT = 2  # of keypoints that agree on an alignment
# The weaker of the plain and reflected proposals is verified only above this weight ratio.
_MIN_WEIGHT_RATIO = 0.5
# A copy needs keypoint support and coinciding lines: the less of one, the more of the other.
_MIN_SUPPORT = 4
_MIN_LINE_FRACTION = 0.15
_MIN_COMBINED_SCORE = 0.9  # of support * line fraction ** 2
# Above this support, one drawing's lines suffice, as when one figure of a sheet is the query.
_HIGH_SUPPORT = 12
_CLEAR_COVER = 0.55
# A lower support finds more stretched copies, and costs a second alignment for more candidates.
_MIN_STRETCH_SUPPORT = 8
# A stretch must multiply both the coinciding lines and the matched keypoints by this factor. Lower
# lets its extra degrees of freedom fit a merely similar design.
_MIN_STRETCH_GAIN = 1.1
# Whole copies of real sheets reach this cover, and similar designs with a common base do not.
_WHOLE_COVER = 0.75
# Of each drawing by the other. Lower joins designs that differ in one of six equal parts; higher
# separates more reprints that differ in their numerals.
_SAME_COVER = 0.9
_MAX_PLAIN_MISMATCH = 0.02  # see `Detail.mismatch`
_MAX_REPORTED_POINT_COUNT = 50


class Proposal(NamedTuple):
    matrix: Array  # from the query's cells to the stored drawing's
    pairs: Array  # (n, 2): keypoint indexes of the inliers
    weight: float  # the sum of their weights


@dataclass(frozen=True, slots=True)
class VerifiedMatch:
    """Where a confirmed query lies on the stored page."""

    matrix: Array  # 2 x 3, from the query's pixels to the stored page's
    points: Array  # (n, 4): x and y on the query's page, then on the stored one
    cover: float  # the fraction of the query that the stored drawing contains
    strength: float  # from 0 to 1
    is_clear: bool  # strong enough that no wider search is needed
    is_same: bool  # each drawing is all of the other, apart from its numerals

    def summarize(self) -> dict[str, Any]:
        """Return the `match` of a reply: left-right reflection, counterclockwise rotation, scale.

        The three apply to the query in that order. The keys are public JSON fields.
        """
        is_reflected = _is_reflection(self.matrix)
        (a, b), (c, d) = self.matrix[:, :2] * [-1 if is_reflected else 1, 1]
        return {
            "turn": round(math.degrees(math.atan2(b - c, a + d)), 1) % 360,
            "mirrored": is_reflected,
            "scale": round(math.sqrt(abs(a * d - b * c)), 3),
            "cover": round(self.cover, 3),
            "partial": self.cover < _WHOLE_COVER,
            "matrix": self.matrix.round(5).tolist(),
            "points": self.points.tolist(),
        }


@dataclass(frozen=True, slots=True)
class Match:
    """A match references no features: a search holds many, and a direction map is large."""

    evidence: float
    box: Box  # the aligned part of the stored page
    verified_match: VerifiedMatch | None = None

    @property
    def is_verified(self) -> bool:
        return self.verified_match is not None


def propose_alignment(
    query: PreparedLocalFeatures,
    stored: PreparedLocalFeatures,
    pairs: Array,
    weights: Array,
    is_reflected: bool,
) -> Proposal:
    query_frames = query.reflected_frames if is_reflected else query.frames
    a, b, inliers = estimate_similarity_transform(query_frames, stored.frames, pairs, weights)
    flip = -1 if is_reflected else 1
    matrix = np.array(
        [[a.real, -flip * a.imag, b.real], [a.imag, flip * a.real, b.imag], [0, 0, 1]]
    )
    return Proposal(matrix, pairs.take(inliers, axis=0), float(weights[inliers].sum()))


def match_pair(query: PreparedLocalFeatures, stored: PreparedLocalFeatures) -> Match | None:
    """Return the better of the plain and the reflected match, or None if nothing aligns."""
    candidates = []
    for is_reflected in (False, True):
        codes = query.codes ^ get_reflection_bits() if is_reflected else query.codes
        pairs, weights = find_correspondences(codes, stored.codes)
        proposal = propose_alignment(query, stored, pairs, weights, is_reflected)
        candidates.append((proposal, pairs, weights))
    min_weight = _MIN_WEIGHT_RATIO * max(proposal.weight for proposal, _, _ in candidates)
    matches = []
    for proposal, pairs, weights in candidates:
        if len(proposal.pairs) >= MIN_PAIR_COUNT and proposal.weight >= min_weight:
            overlap = _refine_overlap(query, stored, proposal.matrix, pairs)
            if overlap is not None:
                overlap = _correct_stretch(overlap, proposal, weights)
                matches.append(_verify_overlap(overlap, proposal))
    return max(matches, key=lambda match: (match.is_verified, match.evidence), default=None)


def _is_reflection(matrix: Array) -> bool:
    return bool(matrix[0, 0] * matrix[1, 1] < matrix[0, 1] * matrix[1, 0])


def _refine_overlap(
    query: PreparedLocalFeatures, stored: PreparedLocalFeatures, initial: Array, pairs: Array
) -> Overlap | None:
    """Refine the `initial` matrix on the lines. Returns None if it becomes singular."""
    matrix = initial.copy()
    tolerance = get_tolerance(initial)
    for factor in _REFINEMENT_RADII:
        sums = build_normal_equations(
            query.ridge_points, matrix, stored.direction_map, factor * tolerance
        )
        matrix[:2] += np.linalg.solve(sums[:, :6] + query.regularizer, sums[:, 6]).reshape(2, 3)
    return Overlap(query, stored, matrix, pairs) if abs(np.linalg.det(matrix)) >= 1e-4 else None


def _correct_stretch(overlap: Overlap, proposal: Proposal, weights: Array) -> Overlap:
    """Return the overlap under an affine alignment if that reveals a copy, else `overlap`."""
    if (
        overlap.line_cover * _MIN_STRETCH_GAIN > 1
        or _compute_support(overlap, proposal) < _MIN_STRETCH_SUPPORT
    ):
        return overlap
    query = overlap.query
    stored = overlap.stored
    pairs = overlap.similar_pairs
    matrix = estimate_affine_transform(
        query.frames[pairs[:, 0]],
        stored.frames[pairs[:, 1]],
        weights,
        proposal.matrix,
        center=stored.frames[proposal.pairs[:, 1], 0].mean(),
    )
    stretched = _refine_overlap(query, stored, matrix, pairs)
    if stretched is None or stretched.line_cover <= _MIN_STRETCH_GAIN * overlap.line_cover:
        return overlap
    is_better = (
        max(stretched.line_cover, stretched.line_fit) >= _WHOLE_COVER
        and stretched.repeatability > _MIN_STRETCH_GAIN * overlap.repeatability
    )
    return stretched if is_better else overlap


def _verify_overlap(overlap: Overlap, proposal: Proposal) -> Match:
    support = _compute_support(overlap, proposal)
    points = _get_page_points(overlap, proposal)
    box = _compute_box(overlap, points)
    evidence = proposal.weight**0.75 * (overlap.line_cover + 0.1)
    if not _has_enough_lines(overlap, support):
        return Match(evidence, box)
    if _is_trivial(overlap, proposal, support):
        return Match(proposal.weight**0.75 * (overlap.detail.cover + 0.1), box)
    query = overlap.query
    cover = overlap.query_cover
    keypoint_fraction = min(support / min(len(query.frames), KEYPOINT_COUNT), 1)
    confirmation = VerifiedMatch(
        matrix=(overlap.stored.to_page @ overlap.matrix @ np.linalg.inv(query.to_page))[:2],
        points=points[:_MAX_REPORTED_POINT_COUNT].round().astype(np.int32),
        cover=cover,
        strength=(keypoint_fraction**0.75 * (overlap.line_cover + 0.1) / 1.1) ** 0.5,
        is_clear=support > 2 * _HIGH_SUPPORT or (support > _HIGH_SUPPORT and cover > _CLEAR_COVER),
        is_same=overlap.mutual_cover >= _SAME_COVER,
    )
    return Match(evidence, box, confirmation)


def _compute_support(overlap: Overlap, proposal: Proposal) -> float:
    """Count the inliers, each weighted by the similarity of its two codes."""
    codes: Array = (
        overlap.query.codes[proposal.pairs[:, 0]] ^ overlap.stored.codes[proposal.pairs[:, 1]]
    )
    if _is_reflection(proposal.matrix):
        codes ^= get_reflection_bits()
    return float(CODE_SIMILARITY_BY_DISTANCE[np.bitwise_count(codes)].sum())


def _combine_fractions(cover: float, fit: float, support: float) -> float:
    return max(cover, fit) if support > _HIGH_SUPPORT else min(cover, fit)


def _has_enough_lines(overlap: Overlap, support: float) -> bool:
    """Text gives keypoints, but too few lines."""
    if support < _MIN_SUPPORT or np.count_nonzero(overlap.query_agreement.aligned) < 3:
        return False
    lines = _combine_fractions(overlap.line_cover, overlap.line_fit, support)
    return lines >= _MIN_LINE_FRACTION and support * lines**2 >= _MIN_COMBINED_SCORE


def _is_trivial(overlap: Overlap, proposal: Proposal, support: float) -> bool:
    """Whether only trivial lines agree, unless these are all that both drawings consist of."""
    detail = overlap.detail
    # A dense drawing stores few of its lines, so a high fit compensates for a low cover.
    mean_fraction = math.sqrt(detail.cover * detail.fit)
    detail_fraction = max(_combine_fractions(detail.cover, detail.fit, support), mean_fraction)
    if detail_fraction >= _MIN_LINE_FRACTION:
        return False
    # Thick strokes have keypoints but no ridge points, so their detail shows only in the support.
    detail_pairs = proposal.pairs[overlap.mark_detail_keypoints(proposal.pairs[:, 0])]
    detail_support = _compute_support(overlap, proposal._replace(pairs=detail_pairs))
    if detail_support > max(_HIGH_SUPPORT, support / 2):
        return False
    return detail.mismatch > _MAX_PLAIN_MISMATCH or overlap.mutual_cover < _SAME_COVER


def _get_page_points(overlap: Overlap, proposal: Proposal) -> Array:
    """Return x and y on the query's page, then on the stored one, for each inlier."""
    columns = []
    for drawing, indexes in zip((overlap.query, overlap.stored), proposal.pairs.T, strict=True):
        positions = drawing.features.origin + drawing.features.cell * drawing.frames[indexes, 0]
        columns += [positions.real, positions.imag]
    return np.column_stack(columns)


def _compute_box(overlap: Overlap, points: Array) -> Box:
    aligned = overlap.query.coordinates[:, overlap.query_agreement.aligned]
    lines = (overlap.stored.to_page @ overlap.matrix @ aligned)[:2]
    low, high = np.quantile(np.hstack([lines, points[:, 2:].T]), [0.002, 0.998], axis=1)
    low = np.maximum(low - overlap.stored.features.cell, 0)
    size = np.maximum(high - low, 1).round()
    return Box(*low.astype(int).tolist(), *size.astype(int).tolist())
