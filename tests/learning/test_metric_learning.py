"""Metric learning, calibration and cross-validation on synthetic clusters."""

import numpy as np
import pytest

from shapeseek.learning import metric_learning
from shapeseek.learning.calibration import (
    compute_confidence,
    compute_novelty,
    compute_weighted_vote,
    get_novelty_limit,
)
from shapeseek.learning.cross_validation import assign_group_folds


def generate_clusters(rng, count, separation):
    """Two classes that differ in one value, among twelve of noise."""
    labels = np.arange(count) % 2
    vectors = rng.normal(0, 0.2, (count, 13))
    vectors[:, 0] = rng.normal(separation * labels, 0.04)
    return np.float32(vectors), labels


def test_fit_classifier_noisy_dimensions_improves_accuracy_and_calibrates():
    rng = np.random.default_rng(0)
    vectors, labels = generate_clusters(rng, 400, 0.13)
    test_vectors, test_labels = generate_clusters(rng, 2000, 0.13)
    state = metric_learning.fit_classifier(vectors, labels.astype(str), np.arange(400).astype(str))

    def classify(state):
        references, queries = (
            metric_learning.apply_learned_metric(v, state) for v in (vectors, test_vectors)
        )
        distances = ((queries[:, None] - references) ** 2).sum(axis=2)
        neighbors = np.argsort(distances, axis=1)[:, :5]
        distances = np.take_along_axis(distances, neighbors, axis=1)
        predictions, fractions = compute_weighted_vote(labels[neighbors], distances)
        return (
            predictions == test_labels,
            compute_confidence(fractions, distances, state),
            compute_novelty(distances),
        )

    is_correct, confidence, novelty = classify(state)
    assert is_correct.mean() > classify({})[0].mean() + 0.1
    assert confidence.mean() == pytest.approx(is_correct.mean(), abs=0.05)
    assert np.mean(novelty > get_novelty_limit(state)) < 0.05


def test_fit_classifier_separated_classes_keeps_no_metric():
    vectors, labels = generate_clusters(np.random.default_rng(0), 100, 5)
    state = metric_learning.fit_classifier(vectors, labels.astype(str), np.arange(100).astype(str))
    assert metric_learning.apply_learned_metric(vectors, state).shape == vectors.shape


@pytest.mark.parametrize("seed", range(8))
def test_fit_classifier_random_labels_keeps_no_metric(seed):
    vectors, labels = generate_clusters(np.random.default_rng(seed), 60, 0)
    state = metric_learning.fit_classifier(vectors, labels.astype(str), np.arange(60).astype(str))
    assert metric_learning.apply_learned_metric(vectors, state).shape == vectors.shape


def test_fit_classifier_nonlinear_classes_selects_kernel_ridge():
    vectors = np.float32(np.random.default_rng(0).normal(0, 0.2, (600, 13)))
    labels = (vectors[:, 0] * vectors[:, 1] > 0).astype(str)
    state = metric_learning.fit_classifier(vectors, labels, np.arange(600).astype(str))
    assert "class landmarks" in state
    assert metric_learning.apply_learned_metric(
        vectors, metric_learning.remove_learned_metric(state)
    ).shape == (600, 13)


@pytest.mark.parametrize("key", ["class centres", "class weights"])
def test_apply_learned_metric_incomplete_state_raises(key):
    with pytest.raises(KeyError):
        metric_learning.apply_learned_metric(np.ones((2, 3)), {key: np.ones((3, 3))})


def test_get_novelty_limit_calibrated_state_without_limit_raises():
    with pytest.raises(KeyError, match="novelty limit"):
        get_novelty_limit({"calibration": np.zeros(3)})


def test_assign_group_folds_grouped_samples_share_a_fold():
    groups = np.arange(100) // 4
    folds = assign_group_folds(groups % 3, groups, 5)
    assert (np.ptp(folds.reshape(-1, 4), axis=1) == 0).all()
    assert np.bincount(folds).tolist() == [20] * 5
