"""Kohonen's self-organizing map (SOM), with deterministic batch training."""

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.distances import find_nearest_references

_EPOCH_COUNT = 40
_FINAL_RADIUS = 0.45  # in grid cells. Smaller fits more closely, and preserves less topology


def _initialize_units(vectors: Array, grid_size: int) -> Array:
    """Return units on a regular grid over the first two principal components."""
    centered = vectors - vectors.mean(axis=0)
    # Subspace iteration, since the covariance of thousands of values would take gigabytes.
    basis: Array = np.random.default_rng(0).standard_normal((centered.shape[1], 8), np.float32)
    for _ in range(8):
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
    projected = centered @ basis
    variances, axes = np.linalg.eigh(projected.T @ projected / len(vectors))
    axes = (basis @ axes * np.sqrt(variances.clip(0))).T[[max(len(axes) - 2, 0), -1]]
    # The sign of an eigenvector is arbitrary, so it is set by the skewness.
    axes *= np.sign(((centered @ axes.T) ** 3).sum(axis=0))[:, None]
    grid = np.indices((grid_size, grid_size)).reshape(2, -1).T * 3 / (grid_size - 1) - 1.5
    units: Array = vectors.mean(axis=0) + grid @ axes
    return units


def train_som(vectors: Array, grid_size: int) -> Array:
    """Return the (grid_size**2, d) units in row-major order.

    Each unit is the weighted mean of the vectors assigned to it and to its grid neighbors.
    """
    units = _initialize_units(vectors, grid_size)
    cells = np.indices((grid_size, grid_size)).reshape(2, -1).T
    grid_distances = ((cells[:, None] - cells) ** 2).sum(axis=2)
    for radius in np.geomspace(max(grid_size / 4, _FINAL_RADIUS), _FINAL_RADIUS, _EPOCH_COUNT):
        assignments = find_nearest_references(vectors, units.astype(vectors.dtype))
        order = np.argsort(assignments, kind="stable")
        used_units, starts, counts = np.unique(
            assignments[order], return_index=True, return_counts=True
        )
        # Relative to the nearest used unit, so that the weights never all underflow to 0.
        offsets = grid_distances[:, used_units] - grid_distances[:, used_units].min(
            axis=1, keepdims=True
        )
        weights = np.exp(-offsets / (2 * radius**2))
        units = weights @ np.add.reduceat(vectors[order], starts) / (weights @ counts)[:, None]
    return units.astype(vectors.dtype)
