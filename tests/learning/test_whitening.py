"""Within-class whitening, and the fusion of a vector with several parts."""

import numpy as np
import pytest

from shapeseek.learning.fusion import FeatureConfig, FeatureFusion, fit_fusion
from shapeseek.learning.whitening import fit_within_class_whitening


def generate_pairs():
    """Return 100 pairs of vectors that differ only along axis 0, and their groups."""
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(100, 40)), 2, axis=0)
    vectors[:, 0] += np.tile([-1.5, 1.5], 100)
    return vectors, [str(row // 2) for row in range(200)]


@pytest.mark.parametrize("has_groups", [True, False])
def test_within_class_whitening_groups_or_neighbors_shrink_the_varying_axis(has_groups):
    vectors, groups = generate_pairs()
    matrix = fit_within_class_whitening(vectors, groups if has_groups else ())
    scales = np.linalg.norm(matrix, axis=1)
    assert scales[0] < 0.7 * scales[1:].min()


def test_within_class_whitening_duplicate_rows_do_not_change_the_metric():
    vectors, _ = generate_pairs()
    expected = fit_within_class_whitening(vectors, ())
    matrix = fit_within_class_whitening(np.repeat(vectors, 5, axis=0), ())
    np.testing.assert_allclose(matrix @ matrix.T, expected @ expected.T, atol=1e-9)


def test_within_class_whitening_few_ungrouped_rows_returns_the_identity():
    vectors, _ = generate_pairs()
    np.testing.assert_array_equal(fit_within_class_whitening(vectors[:20], [None] * 20), np.eye(40))


def test_fit_fusion_parts_of_unequal_scale_contribute_equally():
    feature = FeatureConfig("neural", 1, 1, component_count=8, part_count=2, params={"width": 16})
    values = np.random.default_rng(0).normal(size=(200, 32)) * np.repeat([20, 1], 16)
    regions = [{feature.spec.signature: row.astype("<f2").tobytes()} for row in values]
    vectors = FeatureFusion((feature,), fit_fusion([feature], regions, 0)).encode(regions)
    first_variance, second_variance = vectors.var(axis=0).reshape(2, 8).sum(axis=1)
    assert first_variance == pytest.approx(second_variance, rel=0.05)
