"""Feature fusion on random vectors."""

import numpy as np
import pytest

from shapeseek.learning.fusion import FeatureConfig, FeatureFusion, fit_fusion


def test_fit_fusion_unequal_scales_equalizes_them_and_drops_constant_feature():
    features = (
        FeatureConfig("form", 1, 1),
        FeatureConfig("place", 1, 1),
        FeatureConfig("tint", 1, 1),
    )
    rng = np.random.default_rng(0)
    regions = [
        {
            feature.spec.signature: (scale * rng.normal(size=feature.spec.length))
            .astype("<f2")
            .tobytes()
            for feature, scale in zip(features, (50, 1, 0), strict=True)
        }
        for _ in range(300)
    ]
    fusion = FeatureFusion(features, fit_fusion(features, regions, 0))
    vectors = fusion.encode(regions)
    contributions = fusion.sum_squares_by_feature(vectors[:, None] - vectors)
    assert contributions.mean(axis=(0, 1)) == pytest.approx([0.5, 0.5, 0], abs=0.04)


def test_fusion_fitted_state_without_weights_raises():
    fusion = FeatureFusion((FeatureConfig("form", 1, 1),), {"form mean": np.zeros(3)})
    with pytest.raises(KeyError, match="weights"):
        fusion.encode([])
