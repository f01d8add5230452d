"""The stored local features of a drawing (descriptor `sketch`), about 9 KB.

Keypoints retrieve candidates and propose an alignment. Ridge points then verify that alignment on
the lines themselves. Both are in cells of a grid that is scaled to the drawing.
"""

import math
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.local.ridge_points import sample_ridge_points
from shapeseek.features.local.scale_space import MARGIN, ScaleSpace, load_projection
from shapeseek.imaging.box import Box

# A query is not stored, and a copy may lack any of its keypoints, so a query gets more features.
_QUERY_KEYPOINT_COUNT = 800
_QUERY_MIN_PEAK_RATIO = 0.75
_QUERY_RIDGE_POINT_COUNT = 1500
_STORED_RIDGE_POINT_COUNT = 640

# Persisted layouts. Units: 1/32 cell for x and y, 1/32 octave for sigma, and 360/256 degrees for
# angles.
KEYPOINT_DTYPE = np.dtype(
    [("code", "<u8"), ("x", "<u2"), ("y", "<u2"), ("sigma", "u1"), ("angle", "u1")]
)
RIDGE_POINT_DTYPE = np.dtype([("x", "<u2"), ("y", "<u2"), ("angle", "u1")])
_HEADER_DTYPE = np.dtype(
    [("x", "<f4"), ("y", "<f4"), ("cell", "<f4"), ("spacing", "<f4"), ("count", "<u2")]
)


class LocalFeatures(NamedTuple):
    origin: complex  # of the grid, as x + yj on the page
    cell: float  # in pixels
    spacing: float  # of the ridge points, in cells
    keypoints: Array
    ridge_points: Array

    @classmethod
    def unpack(cls, stored: Array | bytes) -> LocalFeatures:
        x, y, cell, spacing, count = np.frombuffer(stored, _HEADER_DTYPE, 1)[0].item()
        keypoints = np.frombuffer(stored, KEYPOINT_DTYPE, count, _HEADER_DTYPE.itemsize)
        ridge_points = np.frombuffer(
            stored, RIDGE_POINT_DTYPE, offset=_HEADER_DTYPE.itemsize + keypoints.nbytes
        )
        return cls(complex(x, y), cell, spacing, keypoints, ridge_points)


def extract_local_features(scale_space: ScaleSpace, box: Box, *, is_query: bool) -> bytes:
    """Return the bytes that `LocalFeatures.unpack` reads. `box` locates the drawing on its page."""
    if is_query:
        frames, vectors = scale_space.describe_keypoints(
            _QUERY_KEYPOINT_COUNT, _QUERY_MIN_PEAK_RATIO
        )
        point_count = _QUERY_RIDGE_POINT_COUNT
    else:
        frames, vectors = scale_space.keypoints
        point_count = _STORED_RIDGE_POINT_COUNT
    points, spacing = sample_ridge_points(scale_space.ridges, scale_space.image.shape, point_count)
    keypoints = np.empty(len(frames), KEYPOINT_DTYPE)
    ridge_points = np.empty(len(points), RIDGE_POINT_DTYPE)
    keypoints["code"] = _compute_binary_codes(vectors)
    keypoints["sigma"] = np.rint(32 * np.log2(frames[:, 2]))
    for packed, values in ((keypoints, frames), (ridge_points, points)):
        packed["x"], packed["y"] = np.rint(32 * values[:, :2].T)
        packed["angle"] = np.rint(values[:, -1] * 256 / math.tau) % 256
    scale = scale_space.scale
    x, y = (coordinate + (0.5 - MARGIN) / scale for coordinate in box[:2])
    header = np.array((x, y, 1 / scale, spacing, len(keypoints)), _HEADER_DTYPE)
    return header.tobytes() + keypoints.tobytes() + ridge_points.tobytes()


def _compute_binary_codes(vectors: Array) -> Array:
    """Return 64 signs of projections per vector, with the most stable in the highest bits."""
    signs = vectors @ load_projection()["axes"] > load_projection()["thresholds"]
    return np.packbits(signs, axis=1).view(">u8")[:, 0]


def get_reflection_bits() -> np.uint64:
    """Return the code bits that reflection flips: each projection axis is even or odd."""
    return np.uint64(np.packbits(load_projection()["odd"]).view(">u8")[0])
