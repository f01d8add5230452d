"""Relational skeleton histograms (Huet et al.): the geometry of neighboring line segments."""

from itertools import pairwise

import cv2
import numpy as np

from shapeseek.core.arrays import Array, normalize_sum
from shapeseek.features.line_art.skeleton import Skeleton

_NEIGHBOR_COUNT = 6
_ANGLE_BIN_COUNT = 36
_POSITION_BIN_COUNT = 12
LENGTH = _ANGLE_BIN_COUNT * _POSITION_BIN_COUNT
_MAX_SEGMENT_COUNT = 2000  # The longest are kept, which bounds the time for a halftone.


def extract_segments(skeleton: Skeleton) -> Array:
    """Approximate the strokes by polylines. Returns (n, 2) end points, as x + yj."""
    path, starts = skeleton.strokes
    points = skeleton.points[path][:, ::-1].copy()
    tolerance = max(skeleton.thickness / 2, 1.5)
    stroke_segments = [np.empty((0, 2), complex)]
    for stroke in np.argsort(-np.diff(starts), kind="stable")[:_MAX_SEGMENT_COUNT]:
        line = points[starts[stroke] : starts[stroke + 1]]
        corners = cv2.approxPolyDP(line, tolerance, False)[:, 0] @ [1, 1j]
        closing_corner = [corners[0]] if (line[0] == line[-1]).all() else []
        stroke_segments.append(np.array(list(pairwise([*corners, *closing_corner]))).reshape(-1, 2))
    segments = np.concatenate(stroke_segments)
    lengths = np.abs(segments[:, 1] - segments[:, 0])
    longest = np.argsort(-lengths, kind="stable")[:_MAX_SEGMENT_COUNT]
    selected: Array = segments[longest[lengths[longest] > 2 * tolerance]]
    return selected


def compute_relational_histogram(segments: Array) -> Array:
    """Return a histogram of relative angle by relative position, over six nearest neighbors.

    There are 36 angle bins from -180 degrees, and 12 position bins. Both segments point away from
    the intersection of their lines. The position is 1 / (1/2 + D / L) for a segment of length L
    whose far end is at distance D from the intersection: 1 at a crossing, 2/3 at a corner, and 0
    for parallel lines.
    """
    if len(segments) < 2:
        return np.zeros(LENGTH)
    midpoints = segments.mean(axis=1)
    spans = segments[:, 1] - segments[:, 0]
    distances = np.abs(midpoints[:, None] - midpoints)
    np.fill_diagonal(distances, np.inf)
    count = min(_NEIGHBOR_COUNT, len(segments) - 1)
    neighbors = np.argpartition(distances, count - 1, axis=1)[:, :count]
    base_spans = spans[:, None]
    neighbor_spans = spans[neighbors]
    offset = midpoints[neighbors] - midpoints[:, None]
    sine = (base_spans.conj() * neighbor_spans).imag
    is_parallel = np.abs(sine) < 1e-9
    # The signed distance from each midpoint to the intersection, in segment lengths.
    base_offsets, neighbor_offsets = (
        (offset.conj() * span).imag / np.where(is_parallel, 1e-9, sine)
        for span in (neighbor_spans, base_spans)
    )
    angles = np.angle(
        neighbor_spans
        * np.where(neighbor_offsets > 0, -1, 1)
        / (base_spans * np.where(base_offsets > 0, -1, 1))
    )
    angles = np.where(is_parallel, 0, angles)
    angle_bins = np.rint(angles * _ANGLE_BIN_COUNT / (2 * np.pi) + _ANGLE_BIN_COUNT / 2)
    angle_bins %= _ANGLE_BIN_COUNT
    positions = np.where(is_parallel, 0, 1 / (1 + np.abs(base_offsets)))
    position_bins = np.rint(positions * (_POSITION_BIN_COUNT - 1))
    bins = (angle_bins * _POSITION_BIN_COUNT + position_bins).astype(int)
    return normalize_sum(np.bincount(bins.ravel(), minlength=LENGTH))
