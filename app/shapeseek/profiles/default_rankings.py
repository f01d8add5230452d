"""The default ranking of each profile. The values were tuned on the data sets in the manual.

The positional arguments of `FeatureConfig` are `name`, `weight` and `default_variance`.
"""

from dataclasses import replace

from shapeseek.learning.fusion import FeatureConfig
from shapeseek.profiles.ranking_config import RankingConfig

DRAWINGS_RANKING = RankingConfig(
    features=(
        FeatureConfig("motifs", 1.0, 0.2, whitening_power=0.3, component_count=160),
        FeatureConfig("outline", 0.6, 0.5, whitening_power=0.1),
        FeatureConfig("line-pairs", 0.45, 1.5, whitening_power=0.5),
        FeatureConfig(
            "lph-8dnc",
            0.25,
            0.2,
            whitening_power=0.2,
            component_count=32,
            apply_sqrt=True,
            is_symmetric=True,
        ),
    ),
    rerank_depth=200,
    neighbor_count=10,
    diffusion_alpha=0.8,
    diffusion_weight=0.12,
    ranker_kind="drawings",
    verifier="sketch",
    fits_classifier=False,
)

DEFECTS_RANKING = RankingConfig(
    features=(
        FeatureConfig(
            "ccm1",
            0.4,
            1.5,
            whitening_power=0.2,
            component_count=16,
            apply_sqrt=True,
            unmasked_weight=0.1,
        ),
        FeatureConfig("ccm2", 1.9, 0.6, component_count=16, apply_sqrt=True, unmasked_weight=0.15),
        FeatureConfig("form", 1.2, 9, unmasked_weight=0.1),
        FeatureConfig("place", 0.9, 1.3, unmasked_weight=0),
        FeatureConfig(
            "contrast", 0.4, 35, whitening_power=0.2, component_count=12, unmasked_weight=0.2
        ),
        FeatureConfig(
            "relief", 1.4, 100, whitening_power=0.1, component_count=24, unmasked_weight=0.1
        ),
        FeatureConfig("texture-inside", 1.0, 50, component_count=24, unmasked_weight=0.1),
        FeatureConfig(
            "texture-around",
            0.5,
            60,
            whitening_power=0.4,
            component_count=24,
            unmasked_weight=4,
        ),
        FeatureConfig("sparseness", 0.3, 10, component_count=24, unmasked_weight=6),
        FeatureConfig("texture-moments", 0.4, 8, whitening_power=0.4, unmasked_weight=8),
        FeatureConfig("tint", 1.0, 2.0),
    ),
    rerank_depth=400,
    neighbor_count=15,
    diffusion_alpha=0.95,
    diffusion_weight=1.0,
)

SHAPES_RANKING = RankingConfig(
    features=(
        FeatureConfig("height-spectrum", 1, 0.5, whitening_power=0.4, component_count=64),
        FeatureConfig("rbs", 0.5, 0.5, whitening_power=0.25),
    ),
    rerank_depth=150,
    neighbor_count=15,
    diffusion_alpha=0.92,
    diffusion_weight=2.0,
    ranker_kind="shapes",
    verifier="contour",
    sample_size=20_000,
)

# The classical features of drawings add little to a model that has seen drawings. They order the
# figures of a small page, which share one embedding.
DRAWINGS_NEURAL_RANKING = replace(
    DRAWINGS_RANKING,
    features=(
        *DRAWINGS_RANKING.features,
        FeatureConfig(
            "neural",
            23,
            1.2,
            whitening_power=0.3,
            component_count=96,
            part_count=2,
            is_supervised=True,
        ),
    ),
    neighbor_count=7,
    diffusion_alpha=0.9,
    diffusion_weight=0.6,
    merge_distance=0.2,  # about the most by which figures that share an embedding differ
)

# Chosen with one data set left out at a time. The neural feature weighs as all the others together.
DEFECTS_NEURAL_RANKING = replace(
    DEFECTS_RANKING,
    features=(
        *DEFECTS_RANKING.features,
        FeatureConfig("neural", 9, 1, whitening_power=0.1, component_count=32),
    ),
    neighbor_count=25,
)

SHAPES_NEURAL_RANKING = replace(
    SHAPES_RANKING,
    features=(
        *SHAPES_RANKING.features,
        FeatureConfig("neural", 0.3, 1, whitening_power=0.2, component_count=32),
    ),
)
