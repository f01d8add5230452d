"""Distance-weighted k-NN voting, and the calibration of its confidence and novelty.

`squared_distances` has shape (n, k): the distances to each query's neighbors, in ascending order.
"""

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import FittedState
from shapeseek.learning.model_keys import CALIBRATION, CALIBRATION_KEYS, NOVELTY_LIMIT

DEFAULT_NEIGHBOR_COUNT = 5  # K in the CCM paper
DEFAULT_NOVELTY_LIMIT = 0.6  # applies until there are enough labels to measure one
# With these coefficients, a unanimous vote of close neighbors has a confidence of about 0.9.
_PRIOR_COEFFICIENTS = np.array([-1.5, 5.0, -2.0])
_PRIOR_PRECISION = 0.1  # higher keeps the fit closer to the prior
_NEWTON_ITERATION_COUNT = 25
_NEWTON_STEP_SIZE = 0.7


def compute_weighted_vote(labels: Array, squared_distances: Array) -> tuple[Array, Array]:
    """Return each query's winning label and its fraction of the vote. `labels` is (n, k)."""
    weights = 1 / (squared_distances + 1e-3) ** 2
    is_same_label = labels[:, :, None] == labels[:, None, :]
    fractions = (is_same_label @ weights[..., None])[..., 0] / weights.sum(axis=1)[:, None]
    return labels[np.arange(len(labels)), fractions.argmax(axis=1)], fractions.max(axis=1)


def compute_novelty(squared_distances: Array) -> Array:
    """Return each query's mean squared distance to its two nearest labeled regions."""
    novelty: Array = squared_distances[:, :2].mean(axis=1)
    return novelty


def compute_vote_features(vote_fractions: Array, squared_distances: Array) -> Array:
    """Return the (n, 3) inputs of the logistic regression: bias, vote fraction and distance."""
    bias = np.ones(len(vote_fractions))
    return np.stack([bias, vote_fractions, np.sqrt(compute_novelty(squared_distances))], axis=1)


def is_calibrated(state: FittedState) -> bool:
    """Whether `state` was cross-validated, in which case all calibration keys are required."""
    return not CALIBRATION_KEYS.isdisjoint(state)


def compute_confidence(
    vote_fractions: Array, squared_distances: Array, state: FittedState
) -> Array:
    """Return the probability that each vote is correct, as estimated on held-out folds."""
    coefficients = state[CALIBRATION] if is_calibrated(state) else _PRIOR_COEFFICIENTS
    log_odds = compute_vote_features(vote_fractions, squared_distances) @ coefficients
    probabilities: Array = 1 / (1 + np.exp(-log_odds))
    return probabilities


def get_novelty_limit(state: FittedState) -> float:
    return float(state[NOVELTY_LIMIT]) if is_calibrated(state) else DEFAULT_NOVELTY_LIMIT


def fit_calibration(features: Array, is_correct: Array) -> Array:
    """Fit a logistic regression by Newton's method. With few errors it stays near the prior."""
    coefficients = _PRIOR_COEFFICIENTS
    precision = _PRIOR_PRECISION * np.eye(3)
    for _ in range(_NEWTON_ITERATION_COUNT):
        probabilities = 1 / (1 + np.exp(-(features @ coefficients).clip(-30, 30)))
        penalty = precision @ (coefficients - _PRIOR_COEFFICIENTS)
        gradient = features.T @ (is_correct - probabilities) - penalty
        hessian = (features.T * (probabilities * (1 - probabilities) + 0.01)) @ features + precision
        coefficients = coefficients + _NEWTON_STEP_SIZE * np.linalg.solve(hessian, gradient)
    return coefficients
