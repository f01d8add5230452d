"""The distance between a set of query views and documents."""

import numpy as np
import pytest

from shapeseek.ranking.documents.scoring import (
    compute_document_distances,
    compute_pair_distances,
    compute_view_weights,
)


def test_pair_distances_with_random_vectors_equal_the_squared_differences():
    first, second = np.split(np.random.default_rng(0).normal(size=(9, 5)), [4])
    expected = ((first[:, None] - second) ** 2).sum(axis=2)
    assert compute_pair_distances(first, second) == pytest.approx(expected)


def test_view_weights_with_a_view_that_all_documents_have_are_low_for_it():
    document_distances = np.array([[0.1] * 10, [0.1] + [1] * 9])
    common, distinctive = compute_view_weights(1 - np.eye(2), document_distances)
    assert common < distinctive / 10


def test_view_weights_with_a_repeated_view_count_it_once():
    view_distances = np.array([[0, 0, 1], [0, 0, 1], [1, 1, 0]])
    weights = compute_view_weights(view_distances, np.tile([0.1, 1, 1], (3, 1)))
    assert weights == pytest.approx([0.25, 0.25, 0.5], abs=0.01)


@pytest.mark.parametrize("size", [2, 20, 60])
def test_document_distances_with_unrelated_views_hardly_depend_on_their_count(size):
    sizes = np.repeat([6, size], 200)
    distances = np.random.default_rng(0).normal(1, 0.08, (6, sizes.sum()))
    result = compute_document_distances(1 - np.eye(6), distances, sizes.cumsum() - sizes)
    assert result[200:].mean() == pytest.approx(result[:200].mean(), abs=0.02)


def test_document_distances_with_all_views_matched_beat_one_closer_view():
    distances = np.array([[0.3, 1, 0.1, 1], [1, 0.3, 1, 1]])
    all_views, one_view = compute_document_distances(1 - np.eye(2), distances, np.array([0, 2]))
    assert all_views < one_view
