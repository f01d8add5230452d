"""Measuring the overlap of two aligned drawings.

Lines are the main measure. In halftones and dense hatching the ridge points are an unstable sample
of the lines, so matched keypoints supply what the ridge points miss.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.features.local.overlay import mark_on_lines
from shapeseek.features.local.prepared import OCTAGON_AXES, PreparedLocalFeatures
from shapeseek.features.local.trivial import find_trivial_segments, mark_on_segments

_TOLERANCE = 1.3  # cells of the coarser drawing by which lines may miss each other
# Gives a deliberately wrong alignment, which measures agreement by chance.
_CONTROL_OFFSET = np.array([[0, 0, 4.3], [0, 0, 3.4]])
_TRIVIAL_WIDTH = 3  # in tolerances, on each side of a trivial line: a thick border has two ridges
# Agreement on detail has at least this denominator, so that a few outliers score little.
_MIN_DETAIL_COUNT = 12
# A matched keypoint covers the points within this many sigmas, inside its descriptor's window.
# A coarser keypoint than `_MAX_WINDOW_SIGMA` cells also matches where the detail differs.
_WINDOW_RADIUS = 6.5
_MAX_WINDOW_SIGMA = 6
# Ridge points are stable if this fraction of those in windows is aligned, and then windows add
# nothing. Higher inflates the cover of similar designs; lower reduces that of halftones.
_MIN_STABLE_FRACTION = 0.85
# Windows must hold this fraction of the points to estimate their noise. Lower joins more reprints,
# and risks joining designs that share only a noisy part.
_MIN_WINDOW_FRACTION = 0.35
_BLOB_RADIUS = 3  # in sigmas: a line within it may be what the keypoint responds to
_MAX_LOG_SIGMA_RATIO = 0.35  # between two keypoints that match


def get_tolerance(matrix: Array) -> float:
    """Return the distance, in stored cells, within which two aligned lines coincide."""
    return _TOLERANCE * min(max(_get_scale(matrix), 1), 4)


def _get_scale(matrix: Array) -> float:
    return float(np.hypot(*matrix[:2, 0]))


class Agreement(NamedTuple):
    """Which ridge points of one drawing lie on lines of the other."""

    aligned: Array
    by_chance: Array  # under a deliberately wrong alignment

    def compute_fraction(self, selection: Array | slice = slice(None), min_count: int = 0) -> float:
        """Return the aligned fraction of the selected points, corrected for chance."""
        aligned = self.aligned[selection]
        total = max(len(aligned), min_count)
        chance = min(int(np.count_nonzero(self.by_chance[selection])), 0.8 * total)
        return max((int(np.count_nonzero(aligned)) - chance) / max(total - chance, 1), 0)


class Detail(NamedTuple):
    """Agreement on the points that are not on trivial lines."""

    cover: float
    fit: float
    mismatch: float  # Unmatched detail as a fraction of all points: the maximum over both drawings.


@dataclass(frozen=True)
class Overlap:
    query: PreparedLocalFeatures
    stored: PreparedLocalFeatures
    matrix: Array  # invertible, from the query's cells to the stored drawing's
    similar_pairs: Array  # (n, 2) indexes of the keypoints with similar codes

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    @cached_property
    def query_agreement(self) -> Agreement:
        return _find_agreement(self.query, self.stored, self.matrix, get_tolerance(self.matrix))

    @cached_property
    def stored_agreement(self) -> Agreement:
        return _find_agreement(self.stored, self.query, self.inverse, self._query_tolerance)

    @cached_property
    def line_cover(self) -> float:
        """The fraction of the query's points that lie on stored lines."""
        return self.query_agreement.compute_fraction()

    @cached_property
    def line_fit(self) -> float:
        """The fraction of the stored points within the query's extent that lie on its lines."""
        return self.stored_agreement.compute_fraction(self._is_within_query)

    @cached_property
    def detail(self) -> Detail:
        query_points = _transform_ridge_points(self.query, np.eye(3))
        stored_points = _transform_ridge_points(self.stored, self.inverse)
        width = _TRIVIAL_WIDTH * self._query_tolerance
        segments = find_trivial_segments(query_points[self.query_agreement.aligned], width)
        query_detail = ~mark_on_segments(query_points, segments, width)
        stored_detail = ~mark_on_segments(stored_points, segments, width)
        return Detail(
            cover=self.query_agreement.compute_fraction(query_detail, _MIN_DETAIL_COUNT),
            fit=self.stored_agreement.compute_fraction(
                stored_detail & self._is_within_query, _MIN_DETAIL_COUNT
            ),
            mismatch=max(
                np.mean(query_detail & ~self.query_agreement.aligned),
                np.mean(stored_detail & ~self.stored_agreement.aligned),
            ),
        )

    def mark_detail_keypoints(self, indexes: Array) -> Array:
        """Return which of these query keypoints describe something other than the shared lines."""
        frames = self.query.frames[indexes]
        shared = _to_complex(self.query.coordinates)[self.query_agreement.aligned]
        distances = abs(frames[:, :1] - shared).min(axis=1)
        is_detail: Array = distances > _BLOB_RADIUS * abs(frames[:, 1]) + self._query_tolerance
        return is_detail

    @cached_property
    def query_cover(self) -> float:
        """The fraction of the query that the stored drawing contains."""
        return max(
            _compute_window_fraction(self.query_agreement, self._query_in_window),
            self.repeatability * _compute_nearby_fraction(self.query, self.stored, self.matrix),
        )

    @cached_property
    def stored_cover(self) -> float:
        """The fraction of the whole stored drawing that the query contains."""
        return max(
            _compute_window_fraction(self.stored_agreement, self._stored_in_window),
            self.repeatability * _compute_nearby_fraction(self.stored, self.query, self.inverse),
        )

    @cached_property
    def mutual_cover(self) -> float:
        """The smaller of the two covers, allowing for noise that is spread over both drawings.

        Two prints of a halftone disagree as much around matched keypoints as elsewhere. Two
        designs agree around matched keypoints, and disagree elsewhere.
        """
        query_fraction = _compute_relative_fraction(self.query_agreement, self._query_in_window)
        stored_fraction = _compute_relative_fraction(self.stored_agreement, self._stored_in_window)
        return min(max(self.query_cover, query_fraction), max(self.stored_cover, stored_fraction))

    @cached_property
    def _query_in_window(self) -> Array:
        return _mark_in_windows(self.query, self._matched_pairs[:, 0])

    @cached_property
    def _stored_in_window(self) -> Array:
        return _mark_in_windows(self.stored, self._matched_pairs[:, 1])

    @cached_property
    def _query_tolerance(self) -> float:
        return min(get_tolerance(self.matrix) / _get_scale(self.matrix), 12.0)

    @cached_property
    def _is_within_query(self) -> Array:
        projections = OCTAGON_AXES @ (self.inverse @ self.stored.coordinates)
        low, high = self.query.octagon
        is_within: Array = ((projections >= low) & (projections <= high)).all(axis=0)
        return is_within

    @cached_property
    def _matched_pairs(self) -> Array:
        """The similar pairs whose positions and sigmas agree with the alignment."""
        query_frames = self.query.frames[self.similar_pairs[:, 0]]
        stored_frames = self.stored.frames[self.similar_pairs[:, 1]]
        positions = query_frames[:, 0]
        mapped = _to_complex(self.matrix[:, :2] @ [positions.real, positions.imag])
        errors = abs(mapped + complex(*self.matrix[:2, 2]) - stored_frames[:, 0])
        stored_sigmas = abs(stored_frames[:, 1])
        sigma_ratios = abs(query_frames[:, 1]) * _get_scale(self.matrix) / stored_sigmas
        is_matched = errors < get_tolerance(self.matrix) + stored_sigmas / 2
        is_matched &= abs(np.log(sigma_ratios)) < _MAX_LOG_SIGMA_RATIO
        matched_pairs: Array = self.similar_pairs[is_matched]
        return matched_pairs

    @cached_property
    def repeatability(self) -> float:
        """The fraction of the stored keypoints that are matched: 1 for an identical page."""
        return len(np.unique(self._matched_pairs[:, 1])) / len(self.stored.frames)


def _to_complex(rows: Array) -> Array:
    points: Array = rows[0] + 1j * rows[1]
    return points


def _transform_ridge_points(drawing: PreparedLocalFeatures, matrix: Array) -> Array:
    """Return the points under `matrix`, as (n, 2) complex position and unit direction."""
    angles = drawing.ridge_points["angle"] * (np.pi / 128)
    directions = _to_complex(matrix[:2, :2] @ [np.cos(angles), np.sin(angles)])
    return np.column_stack(
        [_to_complex(matrix @ drawing.coordinates), directions / abs(directions)]
    )


def _find_agreement(
    source: PreparedLocalFeatures, target: PreparedLocalFeatures, matrix: Array, radius: float
) -> Agreement:
    control_matrix = matrix[:2] + radius * _CONTROL_OFFSET
    return Agreement(
        mark_on_lines(source.ridge_points, matrix, target.direction_map, radius),
        mark_on_lines(source.ridge_points, control_matrix, target.direction_map, radius),
    )


def _mark_in_windows(drawing: PreparedLocalFeatures, matched: Array) -> Array:
    """Return which ridge points are in the window of a `matched` keypoint."""
    frames = drawing.frames[np.unique(matched)]
    frames = frames[abs(frames[:, 1]) < _MAX_WINDOW_SIGMA]
    return _mark_within_circles(
        _to_complex(drawing.coordinates), frames[:, 0].copy(), _WINDOW_RADIUS * abs(frames[:, 1])
    )


def _compute_window_fraction(agreement: Agreement, in_window: Array) -> float:
    """Return the fraction of points that are aligned or, if they are unstable, `in_window`."""
    if agreement.compute_fraction(in_window) >= _MIN_STABLE_FRACTION:
        return agreement.compute_fraction()
    return Agreement(
        agreement.aligned | in_window, agreement.by_chance & ~in_window
    ).compute_fraction()


def _compute_relative_fraction(agreement: Agreement, in_window: Array) -> float:
    """Return the aligned fraction of all points, relative to that of the points `in_window`.

    It is 0 if the points are stable, or if too few are `in_window`.
    """
    expected = agreement.compute_fraction(in_window)
    if in_window.mean() < _MIN_WINDOW_FRACTION or not 0 < expected < _MIN_STABLE_FRACTION:
        return 0
    return agreement.compute_fraction() / expected


def _compute_nearby_fraction(
    source: PreparedLocalFeatures, target: PreparedLocalFeatures, matrix: Array
) -> float:
    """Return the fraction of `source` points within one point spacing of a `target` point."""
    centers = _to_complex(target.coordinates)
    radii = np.full(len(centers), target.features.spacing)
    return float(
        _mark_within_circles(_to_complex(matrix @ source.coordinates), centers, radii).mean()
    )


@kernel
def _mark_within_circles(points: Array, centers: Array, radii: Array) -> Array:
    is_within = np.zeros(len(points), np.bool_)
    for index, point in enumerate(points):
        for circle, center in enumerate(centers):
            offset = point - center
            if offset.real * offset.real + offset.imag * offset.imag <= radii[circle] ** 2:
                is_within[index] = True
                break
    return is_within
