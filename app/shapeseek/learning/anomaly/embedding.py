"""One vector for a defect, from the patches that it covers."""

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.anomaly.encoding import FrameFeatures, normalize_vectors
from shapeseek.learning.anomaly.memory_bank import whiten
from shapeseek.learning.anomaly.preprocessing import compute_coverage

_WEIGHT_EXPONENT = 3  # higher concentrates the weight on the most anomalous patches


def compute_patch_coverage(features: FrameFeatures, mask: Array) -> Array:
    """The fraction of each inspected patch that `mask`, of the whole frame, covers."""
    box_mask = mask[features.box.window]
    coverage: Array = compute_coverage(box_mask, features.patch_mask.shape)[features.patch_mask]
    return coverage


def compute_weights(patch_scores: Array, coverage: Array | None) -> Array:
    """Weights of unit sum. A `coverage` that is None or all zero selects the whole frame."""
    excess = np.maximum(patch_scores - np.median(patch_scores), 1e-3)
    weights = (excess / excess.max()) ** _WEIGHT_EXPONENT
    if coverage is not None and coverage.any():
        weights = weights * (coverage > 0)
    normalized: Array = (weights / weights.sum()).astype(np.float32)
    return normalized


def embed_residuals(residuals: Array, weights: Array, whitening: Array) -> Array:
    """The whitened, weighted mean of `residuals`, as a unit vector whose blocks count equally."""
    mean = np.tensordot(weights[None], residuals, 1)
    return normalize_vectors(normalize_vectors(whiten(mean, whitening)).ravel())
