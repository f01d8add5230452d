"""The arrays of a trained IVF index."""

from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import Metric

_L1_POWER = 0.6  # under L1, values are raised to this before projection, so that L2 approximates L1


class L1Codebook(NamedTuple):
    means: Array  # (lists, dimension)
    dimensions: Array  # (lists, up to 64): those that a list's coarse codes hold
    ranges: Array  # (lists, 2, up to 64): their minimums and steps


class L2Codebook(NamedTuple):
    component_scales: Array  # (components,): the typical offset from a centroid
    terms: Array  # (rows, 2), in list order: a coarse code's step, and the offset's squared norm


class IvfArrays(NamedTuple):
    mean: Array  # (dimension,)
    axes: Array  # (dimension, components)
    centroids: Array  # (leading components, lists). Their other components are 0
    list_offsets: Array  # list i is list_offsets[i]:list_offsets[i + 1] of the arrays in list order
    rows: Array  # in list order
    coarse_codes: Array  # in list order
    # Minimums and steps are per list and dimension, since a shared step would round a histogram's
    # rare bins to 0.
    fine_ranges: Array  # (lists, 2, padded dimension)
    fine_codes: Array  # in row order


def apply_power_transform(vectors: Array, metric: Metric) -> Array:
    if metric == "l2":
        return vectors
    # The exponential of a logarithm is vectorized on more CPUs than `np.power`.
    magnitudes = np.exp(_L1_POWER * np.log(np.abs(vectors) + np.float32(1e-30)))
    transformed: Array = np.copysign(magnitudes, vectors)
    return transformed
