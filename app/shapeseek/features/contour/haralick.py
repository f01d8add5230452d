"""Haralick's 14 features of a co-occurrence matrix, with cluster shade and prominence.

Levels count from 0 and logarithms are to base 2. The matrix need not be symmetric.
"""

from typing import Literal, get_args

import numpy as np
from pydantic import Field

from shapeseek.core.arrays import Array
from shapeseek.features.contour.ccm import Ccm1Params, Displacement, compute_ccm
from shapeseek.features.contour.chain_code import Chains
from shapeseek.features.params import DescriptorParams

Feature = Literal[
    "angular-second-moment",
    "contrast",
    "correlation",
    "variance",
    "inverse-difference-moment",
    "sum-average",
    "sum-variance",
    "sum-entropy",
    "entropy",
    "difference-variance",
    "difference-entropy",
    "information-correlation-1",
    "information-correlation-2",
    "maximal-correlation",
    "cluster-shade",
    "cluster-prominence",
]
FEATURES: tuple[Feature, ...] = get_args(Feature)


class HaralickParams(DescriptorParams):
    displacements: tuple[Displacement, ...] = Field(default=(10, 20), min_length=1, max_length=32)
    features: tuple[Feature, ...] = Field(default=FEATURES, min_length=1, max_length=16)


def compute_ccm_haralick(chains: Chains, params: HaralickParams) -> Array:
    """Return `params.features` of the sum of the CCMs at `params.displacements`."""
    matrix = compute_ccm(chains, Ccm1Params(displacements=params.displacements, combine="sum"))
    values = compute_haralick_features(matrix.reshape(8, 8).astype(float))
    selected: Array = values[[FEATURES.index(name) for name in params.features]]
    return selected


def _compute_entropy(probabilities: Array) -> float:
    nonzero = probabilities[probabilities > 0]
    return float(-nonzero @ np.log2(nonzero))


def compute_haralick_features(p: Array) -> Array:
    """Return all `FEATURES` of `p`, a square matrix of unit sum, or zeros if `p` is zero."""
    if not p.any():
        return np.zeros(len(FEATURES))
    indexes: Array = np.indices(p.shape)
    i, j = indexes
    row_sums = p.sum(axis=1)
    column_sums = p.sum(axis=0)

    def compute_mean(values: Array) -> float:
        return float((p * values).sum())

    centered_i = i - compute_mean(i)
    centered_j = j - compute_mean(j)
    difference = np.abs(i - j)
    deviation_product = (compute_mean(centered_i**2) * compute_mean(centered_j**2)) ** 0.5
    entropy = _compute_entropy(p)
    marginal_entropies = (_compute_entropy(row_sums), _compute_entropy(column_sums))
    mutual_information = max(sum(marginal_entropies) - entropy, 0)
    # The singular values are the square roots of the eigenvalues of Haralick's matrix Q.
    singular_values = np.linalg.svd(
        p / np.sqrt(np.maximum(np.outer(row_sums, column_sums), 1e-30)), compute_uv=False
    )
    covariance = compute_mean(centered_i * centered_j)
    return np.array(
        [
            compute_mean(p),
            compute_mean(difference**2),
            covariance / deviation_product if deviation_product > 1e-9 else 1,
            compute_mean(centered_i**2),
            compute_mean(1 / (1 + difference**2)),
            compute_mean(i + j),
            compute_mean((centered_i + centered_j) ** 2),
            _compute_entropy(np.bincount((i + j).ravel(), p.ravel())),
            entropy,
            compute_mean((difference - compute_mean(difference)) ** 2),
            _compute_entropy(np.bincount(difference.ravel(), p.ravel())),
            -mutual_information / max(*marginal_entropies, 1e-9),
            (1 - np.exp(-2 * mutual_information)) ** 0.5,
            singular_values[1],
            compute_mean((centered_i + centered_j) ** 3),
            compute_mean((centered_i + centered_j) ** 4),
        ]
    )
