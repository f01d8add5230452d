"""Nearest-neighbor search over good patches, and the residuals that it leaves."""

from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.anomaly.encoding import compute_norms

_KEY_WIDTH = 96  # of the projection that is searched. Residuals use the whole features
_NEIGHBOR_COUNT = 4  # their mean has less noise than the nearest patch alone
_SHRINKAGE = 0.05  # of the mean variance, added to every direction of the covariance
_POWER_ITERATION_COUNT = 2
_DEFECT_WEIGHT = 0.6  # higher favors the labelled kinds of defect over new kinds


class Residuals(NamedTuple):
    vectors: Array  # patches x blocks x width: each patch minus the mean of its neighbors
    neighbor_indices: Array  # neighbors x patches


class MemoryBank:
    def __init__(self, patches: Array, projection: Array) -> None:
        """`patches` is patches x blocks x width. `projection` is from `fit_projection`."""
        self.patches = patches.astype(np.float32)
        self._projection = projection
        keys = self._project(self.patches)
        self._keys = np.ascontiguousarray(keys.T)
        self._offsets = np.vecdot(keys, keys) / 2

    def compute_residuals(
        self,
        patches: Array,
        is_excluded: Array | None = None,
        neighbor_count: int = _NEIGHBOR_COUNT,
    ) -> Residuals:
        """`is_excluded` marks the patches of the bank that must not be neighbors."""
        similarities = self._project(patches) @ self._keys
        similarities -= (
            self._offsets if is_excluded is None else np.where(is_excluded, np.inf, self._offsets)
        )
        available_count = len(self.patches) if is_excluded is None else int((~is_excluded).sum())
        neighbor_indices = np.empty((min(neighbor_count, available_count), len(patches)), np.intp)
        total = np.zeros_like(patches)
        for indices in neighbor_indices:
            indices[:] = similarities.argmax(axis=1)
            similarities[np.arange(len(patches)), indices] = -np.inf
            total += self.patches[indices]
        return Residuals(patches - total / len(neighbor_indices), neighbor_indices)

    def _project(self, patches: Array) -> Array:
        keys: Array = patches.reshape(len(patches), len(self._projection)) @ self._projection
        return keys


def fit_projection(patches: Array) -> Array:
    """An orthonormal basis of the leading principal subspace, by randomized power iteration."""
    centered = (patches - patches.mean(axis=0)).reshape(len(patches), -1)
    shape = centered.shape[1], min(_KEY_WIDTH, centered.shape[1])
    basis: Array = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
    return basis


def compute_scatter(residuals: Array) -> Array:
    """The sum of the outer products of `residuals`: blocks x width x width."""
    return np.stack([block.T @ block for block in residuals.swapaxes(0, 1)])


def fit_whitening(scatter: Array) -> Array:
    """Symmetric (ZCA) whitening matrices, so that those of different folds share their axes."""
    variances, axes = np.linalg.eigh(scatter)
    variances = variances / np.maximum(variances.mean(axis=1, keepdims=True), 1e-12)
    matrices: Array = (axes / np.sqrt(variances + _SHRINKAGE)[:, None]) @ axes.swapaxes(1, 2)
    return matrices


def whiten(residuals: Array, whitening: Array) -> Array:
    whitened: Array = (residuals.swapaxes(0, 1) @ whitening).swapaxes(0, 1)
    return whitened


class PatchScorer(NamedTuple):
    """Turns residuals into scores of about 1 for a typical good patch."""

    whitening: Array
    distance_scales: Array  # by block: the mean held-out Euclidean distance
    whitened_scales: Array  # bank patches x blocks: the expected whitened distance near each
    defect_directions: Array  # examples x (blocks x width): unit whitened residuals

    def compute_scores(self, residuals: Residuals) -> Array:
        """The mean, over blocks, of a Euclidean and a density-normalized Mahalanobis distance."""
        local_scales = self.whitened_scales[residuals.neighbor_indices].mean(axis=0)
        whitened = whiten(residuals.vectors, self.whitening) / local_scales[..., None]
        distances = compute_norms(residuals.vectors) / self.distance_scales
        scores: Array = (distances + compute_norms(whitened)).mean(axis=1) / 2
        # A matched filter for each labelled defect. It can only raise a score.
        responses = whitened.reshape(len(whitened), -1) @ self.defect_directions.T
        scores += _DEFECT_WEIGHT * responses.max(axis=1, initial=0)
        return scores
