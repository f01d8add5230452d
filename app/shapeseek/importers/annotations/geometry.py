"""Annotation shapes as polygon rings. A ring is a flat list: [x, y, x, y, ...]."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from shapeseek.core.arrays import Array

type Ring = list[float]

_ELLIPSE_VERTEX_COUNT = 64


def build_rectangle(left: float, top: float, right: float, bottom: float) -> Ring:
    return [left, top, right, top, right, bottom, left, bottom]


def build_ellipse(center: Sequence[float] | Array, radius_x: float, radius_y: float) -> Ring:
    angles = np.linspace(0, math.tau, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    offsets = np.stack([radius_x * np.cos(angles), radius_y * np.sin(angles)], axis=1)
    return flatten_points(np.asarray(center) + offsets)


def build_stroke(points: Array, width: float) -> list[Ring]:
    """A polyline with flat ends and round joints."""
    radius = width / 2
    rings = [build_ellipse(joint, radius, radius) for joint in points[1:-1]]
    for start, end in pairwise(points):
        if length := math.dist(start, end):
            normal = (end - start)[::-1] * (-1, 1) * radius / length
            corners = [start + normal, end + normal, end - normal, start - normal]
            rings.append(flatten_points(np.array(corners)))
    return rings or [build_ellipse(points[0], radius, radius)]


def build_run_rings(runs: Iterable[Sequence[int]], left: int, top: int) -> list[Ring]:
    """A rectangle for each (row, start, stop) of a bitmap whose origin is at `left`, `top`."""
    return [
        build_rectangle(left + start, top + row, left + stop, top + row + 1)
        for row, start, stop in runs
    ]


def rotate_ring(ring: Ring, degrees: float) -> Ring:
    """Rotate clockwise on screen about the mean of the vertices."""
    points = np.reshape(ring, (-1, 2))
    center = points.mean(axis=0)
    cosine = math.cos(math.radians(degrees))
    sine = math.sin(math.radians(degrees))
    rotated = center + (points - center) @ np.array([[cosine, sine], [-sine, cosine]])
    return flatten_points(rotated.round(6))  # so that right angles give exact coordinates


def flatten_points(points: Array) -> Ring:
    ring: Ring = points.ravel().tolist()
    return ring


def compute_bounds(rings: Iterable[Ring]) -> tuple[Array, Array]:
    """The minimum and the maximum [x, y]."""
    points = np.concatenate(list(rings)).reshape(-1, 2)
    return points.min(axis=0), points.max(axis=0)
