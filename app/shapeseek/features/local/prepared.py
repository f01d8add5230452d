"""Local features with the derived arrays that geometric verification reads."""

from functools import cached_property

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.local.alignment import decode_frames
from shapeseek.features.local.local_features import LocalFeatures
from shapeseek.features.local.overlay import render_direction_map

# Constrains the alignment where the lines do not, as along parallel lines.
_REGULARIZATION_WEIGHT = 0.02
OCTAGON_AXES = np.array([[1.0, 0, 0], [0, 1, 0], [1, 1, 0], [1, -1, 0]])


class PreparedLocalFeatures:
    """Caches the derived arrays, since one drawing is verified against many."""

    def __init__(self, features: LocalFeatures) -> None:
        self.features = features

    @cached_property
    def frames(self) -> Array:
        return decode_frames(self.features.keypoints)

    @cached_property
    def reflected_frames(self) -> Array:
        return self.frames.conj()

    @cached_property
    def codes(self) -> Array:
        """The keypoints' codes, as a contiguous array."""
        return self.features.keypoints["code"].copy()

    @cached_property
    def ridge_points(self) -> Array:
        """A writable copy, since Numba would compile each kernel again for a read-only array."""
        return self.features.ridge_points.copy()

    @cached_property
    def direction_map(self) -> Array:
        return render_direction_map(self.features.ridge_points, self.features.spacing)

    @cached_property
    def coordinates(self) -> Array:
        """Shape (3, n): the homogeneous coordinates of the ridge points."""
        ridge_points = self.features.ridge_points
        return np.stack(
            [ridge_points["x"] / 32, ridge_points["y"] / 32, np.ones(len(ridge_points))]
        )

    @cached_property
    def octagon(self) -> tuple[Array, Array]:
        """The minimum and maximum of the ridge points along each of `OCTAGON_AXES`."""
        projections = OCTAGON_AXES @ self.coordinates
        return projections.min(axis=1, keepdims=True), projections.max(axis=1, keepdims=True)

    @cached_property
    def regularizer(self) -> Array:
        return np.kron(
            np.eye(2),
            _REGULARIZATION_WEIGHT * self.coordinates @ self.coordinates.T + 1e-3 * np.eye(3),
        )

    @cached_property
    def to_page(self) -> Array:
        origin = self.features.origin
        cell = self.features.cell
        return np.array([[cell, 0, origin.real], [0, cell, origin.imag], [0, 0, 1]])
