"""Metric learning from labels, with the metric selected by cross-validation.

A learned metric appends values to each vector that bring the members of a class closer. Linear
discriminant analysis (LDA) uses class statistics, and suits labels from few physical parts.
Kernel ridge regression fits multimodal classes, and needs many. Cross-validation selects one or
neither, and its held-out votes calibrate the confidence and the novelty limit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from shapeseek.core.arrays import Array, normalize_sum
from shapeseek.features.descriptor import FittedState
from shapeseek.learning import model_keys
from shapeseek.learning.calibration import compute_novelty, compute_vote_features, fit_calibration
from shapeseek.learning.cross_validation import (
    HeldOutVotes,
    assign_group_folds,
    cross_validate_knn,
)
from shapeseek.learning.distances import compute_pairwise_squared_distances
from shapeseek.learning.sampling import select_class_balanced

_FOLD_COUNT = 5
_MIN_SAMPLE_COUNT = 20
_MAX_SAMPLE_COUNT = 1500
_MAX_CLASS_COUNT = 100
# A wider kernel or a larger penalty smooths more, and fits the samples less closely.
_KERNEL_WIDTH = 1.0
_RIDGE_PENALTY = 0.1
_SHRINKAGE = 0.012  # variance added in all directions: more relies less on the measured covariance
_LDA_PROJECTION_WEIGHT = 2.0
_LDA_PROBABILITY_WEIGHT = 0.7
_NOVELTY_FALSE_POSITIVE_RATE = 0.03  # the fraction of known defects that are reported as novel

type MetricFitter = Callable[[Array, Array], dict[str, Array]]


def _fit_lda(vectors: Array, labels: Array) -> dict[str, Array]:
    """Return axes with a within-class variance of about 1, and the class centers on them."""
    classes, labels = np.unique(labels, return_inverse=True)
    means = np.array([vectors[labels == label].mean(axis=0) for label in range(len(classes))])
    residuals = vectors - means[labels]
    covariance = residuals.T @ residuals / len(residuals) + _SHRINKAGE * np.eye(vectors.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    axes = whitening @ np.linalg.qr(((means[1:] - means[0]) @ whitening).T)[0]
    return {
        model_keys.LDA_AXES: axes.astype("f4"),
        model_keys.LDA_CLASS_CENTERS: (means @ axes).astype("f4"),
    }


def _compute_rbf_kernel(vectors: Array, landmarks: Array) -> Array:
    kernel: Array = np.exp(-compute_pairwise_squared_distances(vectors, landmarks) / _KERNEL_WIDTH)
    return kernel


def _fit_kernel_ridge(vectors: Array, labels: Array) -> dict[str, Array]:
    kernel = _compute_rbf_kernel(vectors, vectors) + _RIDGE_PENALTY * np.eye(len(vectors))
    weights = np.linalg.solve(kernel, labels[:, None] == np.unique(labels))
    return {model_keys.RIDGE_LANDMARKS: vectors, model_keys.RIDGE_WEIGHTS: weights.astype("f4")}


def _fit_identity(_vectors: Array, _labels: Array) -> dict[str, Array]:
    return {}


def remove_learned_metric(state: FittedState) -> FittedState:
    metric_keys = model_keys.LDA_KEYS | model_keys.RIDGE_KEYS
    return {key: values for key, values in state.items() if key not in metric_keys}


def apply_learned_metric(vectors: Array, state: FittedState) -> Array:
    """Return `vectors` (n, d) with the learned metric's columns appended, if `state` has one.

    A state with only one of a metric's two arrays raises KeyError.
    """
    if not model_keys.RIDGE_KEYS.isdisjoint(state):
        similarities = _compute_rbf_kernel(vectors, state[model_keys.RIDGE_LANDMARKS])
        return np.hstack([vectors, similarities @ state[model_keys.RIDGE_WEIGHTS]])
    if model_keys.LDA_KEYS.isdisjoint(state):
        return vectors
    projections = vectors @ state[model_keys.LDA_AXES]
    distances = compute_pairwise_squared_distances(projections, state[model_keys.LDA_CLASS_CENTERS])
    likelihoods = np.exp((distances.min(axis=1, keepdims=True) - distances).clip(-40) / 2)
    weighted_projections = _LDA_PROJECTION_WEIGHT * _SHRINKAGE**0.5 * projections
    weighted_probabilities = _LDA_PROBABILITY_WEIGHT * normalize_sum(likelihoods)
    return np.hstack([vectors, weighted_projections, weighted_probabilities])


def fit_classifier(
    vectors: Array, label_names: Sequence[str], groups: Sequence[str]
) -> dict[str, Array]:
    """Select and fit a metric, and calibrate its votes. The state is empty with too few labels.

    Folds are split by `groups`, so that images of one physical part do not leak between them.
    """
    classes, labels = np.unique(label_names, return_inverse=True)
    sample = sorted(select_class_balanced(([name] for name in label_names), _MAX_SAMPLE_COUNT))
    sample_groups = [groups[index] for index in sample]
    if len(sample) < _MIN_SAMPLE_COUNT or len(set(sample_groups)) < 2:
        return {}
    vectors = vectors[sample]
    labels = labels[sample]
    folds = assign_group_folds(labels, np.array(sample_groups), _FOLD_COUNT)
    fitters: list[MetricFitter] = [_fit_identity]
    if 1 < len(classes) <= _MAX_CLASS_COUNT:
        fitters += [_fit_lda, _fit_kernel_ridge]
    results = {fit: _cross_validate_metric(vectors, labels, folds, fit) for fit in fitters}
    # Weighting correct votes by their fraction separates the metrics where errors are few.
    best_fit = max(results, key=lambda fit: results[fit].is_correct @ results[fit].vote_fractions)
    if not _exceeds_majority_baseline(results[best_fit], labels):
        best_fit = _fit_identity
    return _calibrate_votes(results[best_fit]) | best_fit(vectors, labels)


def _cross_validate_metric(
    vectors: Array, labels: Array, folds: Array, fit_metric: MetricFitter
) -> HeldOutVotes:
    def fit_embedding(is_training: Array) -> Array:
        return apply_learned_metric(vectors, fit_metric(vectors[is_training], labels[is_training]))

    return cross_validate_knn(labels, folds, fit_embedding)


def _exceeds_majority_baseline(votes: HeldOutVotes, labels: Array) -> bool:
    """Within 3 standard errors of always predicting the largest class, any gain is noise."""
    baseline = np.bincount(labels).max() / len(labels)
    standard_error = (baseline * (1 - baseline) / len(labels)) ** 0.5
    return bool(votes.is_correct.mean() >= baseline + 3 * standard_error)


def _calibrate_votes(votes: HeldOutVotes) -> dict[str, Array]:
    features = compute_vote_features(votes.vote_fractions, votes.squared_distances)
    novelty = compute_novelty(votes.squared_distances)
    novelty_limit = np.quantile(novelty, 1 - _NOVELTY_FALSE_POSITIVE_RATE, method="higher")
    return {
        model_keys.CALIBRATION: fit_calibration(features, votes.is_correct),
        model_keys.NOVELTY_LIMIT: np.asarray(novelty_limit),
    }
