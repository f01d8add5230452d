"""Extending an alignment to a drawing that was scaled differently along its two axes.

Patent offices stretch a sheet to fit their page. A similarity transform then aligns only a band of
it, and refinement on the lines, which searches a few cells, cannot reach the rest.
"""

import numpy as np

from shapeseek.core.arrays import Array

# The tolerated error per cell of distance from the initial inliers' center, in each iteration.
# A larger first value reaches a stronger stretch, and admits more outliers.
_DRIFTS = 0.15, 0.1, 0.06, 0.03, 0.015, 0.0
_MIN_TOLERANCE = 2.0  # cells
_MAX_FRAME_ERROR = 0.4  # of a keypoint's mapped sigma and angle, relative to its sigma
_PRIOR_WEIGHT = 100.0  # in squared cells: keeps the alignment where the inliers are collinear


def estimate_affine_transform(
    query_frames: Array, stored_frames: Array, weights: Array, initial: Array, center: complex
) -> Array:
    """Return the affine matrix that reweighted least squares reaches from the `initial` matrix.

    The frames are (n, 2), one row per candidate pair. `center` is the stored position around which
    `initial` is accurate.
    """
    axes = initial[0, :2] + 1j * initial[1, :2]
    mapped_frames = query_frames.real * axes[0] + query_frames.imag * axes[1]
    sigmas = abs(stored_frames[:, 1])
    is_consistent = abs(mapped_frames[:, 1] - stored_frames[:, 1]) < _MAX_FRAME_ERROR * sigmas
    positions = query_frames[is_consistent, 0]
    sources = np.stack([positions.real, positions.imag, np.ones(len(positions))])
    targets = stored_frames[is_consistent, 0]
    base_tolerances = _MIN_TOLERANCE + sigmas[is_consistent] / 4
    prior = np.diag([_PRIOR_WEIGHT, _PRIOR_WEIGHT, 1e-6])
    coefficients = initial[0] + 1j * initial[1]
    for drift in _DRIFTS:
        errors = targets - coefficients @ sources
        tolerances = base_tolerances + drift * abs(targets - center)
        # Tukey's biweight
        factors = weights[is_consistent] * (1 - (abs(errors) / tolerances) ** 2).clip(0) ** 2
        weighted_sources = sources * factors
        coefficients += np.linalg.solve(
            weighted_sources @ sources.T + prior, weighted_sources @ errors
        )
    return np.array([coefficients.real, coefficients.imag, [0, 0, 1]])
