"""Grouped, stratified cross-validation of a k-NN classifier."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.calibration import DEFAULT_NEIGHBOR_COUNT, compute_weighted_vote
from shapeseek.learning.distances import compute_pairwise_squared_distances


class HeldOutVotes(NamedTuple):
    is_correct: Array  # (n,)
    vote_fractions: Array  # (n,)
    squared_distances: Array  # (n, 2), to the two nearest training samples


def assign_group_folds(labels: Array, groups: Array, fold_count: int) -> Array:
    """Return each sample's fold. Whole groups are assigned round-robin, class by class."""
    _, first_indexes, group_indexes = np.unique(groups, return_index=True, return_inverse=True)
    group_ranks = np.argsort(np.lexsort((first_indexes, labels[first_indexes])))
    folds: Array = group_ranks[group_indexes] % fold_count
    return folds


def cross_validate_knn(
    labels: Array, folds: Array, fit_embedding: Callable[[Array], Array]
) -> HeldOutVotes:
    """Classify each fold by its neighbors in the other folds.

    `fit_embedding` takes a boolean mask of the training samples, fits on those alone, and returns
    the (n, d) vectors of all samples.
    """
    is_correct = np.zeros(len(labels), bool)
    vote_fractions = np.zeros(len(labels))
    nearest_distances = np.zeros((len(labels), 2))
    for fold in np.unique(folds):
        held_out = folds == fold
        vectors = fit_embedding(~held_out)
        distances = compute_pairwise_squared_distances(vectors[held_out], vectors[~held_out])
        neighbor_count = min(DEFAULT_NEIGHBOR_COUNT, distances.shape[1])
        neighbors = np.argpartition(distances, range(neighbor_count))[:, :neighbor_count]
        distances = np.take_along_axis(distances, neighbors, axis=1)
        predictions, fractions = compute_weighted_vote(labels[~held_out][neighbors], distances)
        is_correct[held_out] = predictions == labels[held_out]
        vote_fractions[held_out] = fractions
        nearest_distances[held_out] = distances[:, :2]
    return HeldOutVotes(is_correct, vote_fractions, nearest_distances)
