"""The class of a defect, by a vote of the labelled examples with the most similar embeddings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.calibration import DEFAULT_NEIGHBOR_COUNT, fit_calibration

_MIN_CALIBRATION_COUNT = 20  # held-out votes. With fewer, a confidence would be a guess
_TEMPERATURE = 0.05  # of the vote's weights. Higher lets a large class outvote a close example
_NOVELTY_QUANTILE = 0.97
_UNCALIBRATED_NOVELTY_LIMIT = 0.8  # a cosine distance: unrelated defects are at about 1


class ClassVote(NamedTuple):
    label: str
    confidence: float | None  # None unless calibrated
    novelty: float  # above 1, the defect is unlike the examples
    indexes: Array  # of the examples that voted, most similar first
    similarities: Array


class DefectClassifier(NamedTuple):
    embeddings: Array  # examples x width, unit vectors
    labels: Sequence[str]
    coefficients: list[float] | None = None  # of the logistic regression for `confidence`
    novelty_limit: float = _UNCALIBRATED_NOVELTY_LIMIT

    def classify_defect(
        self, embedding: Array, k: int = DEFAULT_NEIGHBOR_COUNT, allowed: Array | None = None
    ) -> ClassVote | None:
        """`allowed` selects the examples that vote. Return None if there is none."""
        if (result := self._compute_vote(embedding, k, allowed)) is None:
            return None
        vote, features = result
        if self.coefficients is None:
            return vote
        return vote._replace(confidence=float(1 / (1 + np.exp(-features @ self.coefficients))))

    def calibrate(self, groups: Sequence[str]) -> DefectClassifier:
        """Fit the confidence and the novelty limit on votes without each example's own group."""
        group_array = np.array(groups)
        results = [
            (label, *result)
            for embedding, label, group in zip(self.embeddings, self.labels, groups, strict=True)
            if (result := self._compute_vote(embedding, allowed=group_array != group))
        ]
        if len(results) < _MIN_CALIBRATION_COUNT:
            return self
        features = np.array([features for _, _, features in results])
        is_correct = np.array([label == vote.label for label, vote, _ in results])
        distances = [1 - vote.similarities[0] for _, vote, _ in results]
        return self._replace(
            coefficients=fit_calibration(features, is_correct).tolist(),
            novelty_limit=max(float(np.quantile(distances, _NOVELTY_QUANTILE)), 1e-3),
        )

    def _compute_vote(
        self, embedding: Array, k: int = DEFAULT_NEIGHBOR_COUNT, allowed: Array | None = None
    ) -> tuple[ClassVote, Array] | None:
        """The vote without a confidence, and the inputs of the logistic regression."""
        candidates = np.arange(len(self.labels)) if allowed is None else np.flatnonzero(allowed)
        if not len(candidates):
            return None
        all_similarities = self.embeddings @ embedding
        indexes = candidates[np.argsort(-all_similarities[candidates], kind="stable")[:k]]
        similarities = all_similarities[indexes]
        labels = np.array([self.labels[index] for index in indexes])
        weights = np.exp((similarities - similarities[0]) / _TEMPERATURE)
        fractions = (labels[:, None] == labels) @ weights / weights.sum()
        distance = max(1 - float(similarities[0]), 0)
        label = str(labels[fractions.argmax()])
        vote = ClassVote(label, None, distance / self.novelty_limit, indexes, similarities)
        return vote, np.array([1, fractions.max(), distance])
