"""Feature fusion: several descriptors, each weighted and whitened, concatenated into one vector.

Squared distances between fused vectors have a mean of about 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DescriptorSpec, FittedState
from shapeseek.features.registry import get_descriptor_spec
from shapeseek.learning.model_keys import FEATURE_MEAN, FEATURE_PROJECTION, FEATURE_WEIGHTS
from shapeseek.learning.whitening import compute_principal_components, fit_within_class_whitening

StoredVectors = Mapping[str, bytes]  # one region's descriptor values, by signature
_MIN_REGION_COUNT = 12  # with fewer, `default_variance` is the better estimate
# As a fraction of the largest variance. Lower whitens more weak components, and their noise.
_VARIANCE_FLOOR = 0.03
# 0 would normalize vectors to unit length, which amplifies the noise of those near the mean.
_NORM_SOFTENING = 0.3


@dataclass(frozen=True)
class FeatureConfig:
    name: str  # of the descriptor
    weight: float
    default_variance: float  # the typical mean squared distance, used until a model is fitted
    whitening_power: float = 0  # from 0 (none) to 0.5 (full whitening)
    component_count: int = 48  # principal components kept of each part
    apply_sqrt: bool = False  # compare histograms by their square roots (Hellinger distance)
    is_symmetric: bool = False  # average over 90-degree rotations and reflections
    unmasked_weight: float = 1  # multiplies `weight` for defects that were added without a mask
    params: Mapping[str, object] = field(default_factory=dict, hash=False)
    part_count: int = 1  # equal slices of the vector that are whitened separately, and weigh alike
    # Apply within-class whitening. This field is not part of a signature.
    is_supervised: bool = field(default=False, repr=False)

    @cached_property
    def spec(self) -> DescriptorSpec:
        return get_descriptor_spec(self.name, self.params)

    @cached_property
    def projected_size(self) -> int:
        return min(self.spec.length, self.part_count * self.component_count)

    def decode_vectors(self, regions: Sequence[StoredVectors]) -> Array:
        """Return this descriptor's values, of shape (len(regions), spec.length)."""
        packed = b"".join(region[self.spec.signature] for region in regions)
        values = self.spec.encode(packed).reshape(len(regions), self.spec.length)
        if self.apply_sqrt:
            values = np.sqrt(values)
        return values @ _build_symmetrization_matrix(self.spec) if self.is_symmetric else values


@cache
def _build_symmetrization_matrix(spec: DescriptorSpec) -> Array:
    """Return the matrix that averages a vector over 4 rotations and their reflections."""
    transform = spec.descriptor.transform_vector
    assert transform
    symmetries = list(product((0, 2, 4, 6), (False, True)))
    return np.array(
        [
            np.mean([transform(basis_vector, *symmetry) for symmetry in symmetries], axis=0)
            for basis_vector in np.eye(spec.length, dtype=np.float32)
        ]
    )


def fit_fusion(
    features: Sequence[FeatureConfig],
    regions: Sequence[StoredVectors],
    unmasked_fraction: float,
    groups: Sequence[str | None] = (),
) -> dict[str, Array]:
    """Fit each feature's projection and weight. The state is empty with too few `regions`.

    `unmasked_fraction` is the fraction of the regions without a mask. `groups` has each
    region's class, for the features with `is_supervised`.
    """
    if len(regions) < _MIN_REGION_COUNT:
        return {}
    state: dict[str, Array] = {}
    weights = []
    for feature in features:
        values = feature.decode_vectors(regions).astype(float)
        mean = values.mean(axis=0)
        matrix, variance = _fit_projection(values - mean, feature)
        if feature.is_supervised:
            matrix = matrix @ fit_within_class_whitening((values - mean) @ matrix, groups)
        state[FEATURE_MEAN.format(feature.name)] = mean.astype("f4")
        state[FEATURE_PROJECTION.format(feature.name)] = matrix.astype("f4")
        # Near 0 for a feature that is constant in the collection, as color is in gray images.
        variance_factor = variance / (variance + feature.default_variance / 200)
        mask_factor = 1 + unmasked_fraction * (feature.unmasked_weight - 1)
        weights.append(feature.weight * variance_factor * mask_factor)
    state[FEATURE_WEIGHTS] = np.array(weights) / max(sum(weights), 1e-12)
    return state


def _fit_projection(centered: Array, feature: FeatureConfig) -> tuple[Array, float]:
    """Return the matrix that whitens `centered` to a total variance of 1, and the variance kept."""
    matrix = np.zeros((feature.spec.length, feature.projected_size))
    row_blocks = np.split(matrix, feature.part_count)
    kept_variance = 0.0
    for index, part in enumerate(np.split(centered, feature.part_count, axis=1)):
        variances, axes = compute_principal_components(part, feature.component_count)
        # A small sample underestimates the weak components, so its floor is higher.
        floor = (_VARIANCE_FLOOR + 4 / len(part)) * variances[0] + 1e-12
        scales = (variances + floor) ** -feature.whitening_power
        norm = np.sqrt(feature.part_count * (variances * scales**2).sum() + 1e-12)
        np.split(row_blocks[index], feature.part_count, axis=1)[index][:] = axes * scales / norm
        kept_variance += variances.sum()
    return matrix, kept_variance


@dataclass(frozen=True)
class FeatureFusion:
    features: tuple[FeatureConfig, ...]
    state: FittedState = field(compare=False)

    @cached_property
    def is_fitted(self) -> bool:
        """Whether `state` has any array of `fit_fusion`, in which case all are required."""
        mean_keys = (FEATURE_MEAN.format(feature.name) for feature in self.features)
        return any(key in self.state for key in (FEATURE_WEIGHTS, *mean_keys))

    @cached_property
    def weights(self) -> Array:
        if self.is_fitted:
            return self.state[FEATURE_WEIGHTS]
        weights = np.array([feature.weight for feature in self.features])
        normalized: Array = weights / weights.sum()
        return normalized

    @cached_property
    def sizes(self) -> list[int]:
        """The number of columns that each feature has in a fused vector."""
        if self.is_fitted:
            return [feature.projected_size for feature in self.features]
        return [feature.spec.length for feature in self.features]

    def encode(self, regions: Sequence[StoredVectors]) -> Array:
        """Return the fused float32 vectors, of shape (len(regions), sum(sizes))."""
        blocks = []
        for feature, weight in zip(self.features, self.weights.tolist(), strict=True):
            values = feature.decode_vectors(regions)
            if not self.is_fitted:
                blocks.append(values * (weight / feature.default_variance) ** 0.5)
                continue
            centered = values - self.state[FEATURE_MEAN.format(feature.name)]
            projected = centered @ self.state[FEATURE_PROJECTION.format(feature.name)]
            softened_norms = (projected * projected).sum(axis=1, keepdims=True) + _NORM_SOFTENING
            blocks.append(projected * np.sqrt(weight * (1 + _NORM_SOFTENING) / 2 / softened_norms))
        return np.hstack(blocks, dtype=np.float32)

    def sum_squares_by_feature(self, differences: Array) -> Array:
        """Return each feature's contribution to a squared distance, along the last axis."""
        offsets = np.cumsum([0, *self.sizes])
        squares = differences[..., : offsets[-1]] ** 2
        contributions: Array = np.add.reduceat(squares, offsets[:-1], axis=-1)
        return contributions
