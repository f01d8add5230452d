"""Local primitive histograms (Bhatti and Hanbury, section II d).

A primitive's class is the index of its code among all codes except straight lines: 14 classes for
four directions and 252 for eight. Pairs (a, b) with a <= b are numbered in row-major order.
"""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from shapeseek.core.arrays import Array, normalize_sum
from shapeseek.features.line_art.primitives import Primitives

HistogramVariant = Literal["nc", "c", "cnc"]  # occurrences, co-occurrences, or both


class ClassifiedPrimitives(NamedTuple):
    classes: Array  # of each primitive, or -1 for a straight line
    links: Array  # (m, 2): the primitives that a line joins
    class_count: int


@cache
def get_class_codes(directions: int) -> Array:
    """Return the code of each class."""
    straight = [(1 | 1 << directions // 2) << bit for bit in range(directions // 2)]
    return np.delete(np.arange(2**directions), straight)


@cache
def _get_code_classes(directions: int) -> Array:
    """Return the class of each code, or -1 for a straight line."""
    classes = np.full(2**directions, -1)
    classes[get_class_codes(directions)] = np.arange(len(get_class_codes(directions)))
    return classes


def classify_primitives(primitives: Primitives, directions: int) -> ClassifiedPrimitives:
    classes = _get_code_classes(directions)[primitives.get_direction_codes(directions)]
    return ClassifiedPrimitives(
        classes, primitives.find_links(classes >= 0), len(get_class_codes(directions))
    )


def get_pair_bins(first: Array, second: Array, class_count: int) -> Array:
    """Return the bin of each unordered pair of classes.

    >>> get_pair_bins(np.array([0, 13, 1]), np.array([0, 0, 1]), 14).tolist()
    [0, 13, 14]
    """
    low, high = np.minimum(first, second), np.maximum(first, second)
    bins: Array = low * class_count - low * (low - 1) // 2 + high - low
    return bins


def get_histogram_length(class_count: int, variant: HistogramVariant) -> int:
    pairs = class_count * (class_count + 1) // 2
    return {"nc": class_count, "c": pairs, "cnc": class_count + pairs}[variant]


def compute_histogram(
    classified: ClassifiedPrimitives, variant: HistogramVariant, normalize: bool
) -> Array:
    """Return occurrences, co-occurrences, or both in that order, each normalized separately."""
    classes, links, class_count = classified
    parts = []
    if variant != "c":
        parts.append(np.bincount(classes[classes >= 0], minlength=class_count))
    if variant != "nc":
        bins = get_pair_bins(classes[links[:, 0]], classes[links[:, 1]], class_count)
        parts.append(np.bincount(bins, minlength=get_histogram_length(class_count, "c")))
    return np.concatenate(
        [normalize_sum(part) if normalize else part for part in parts], dtype="f4"
    )


def transform_histogram(
    vector: Array,
    directions: int,
    variant: HistogramVariant,
    rotation_steps: int,
    is_reflected: bool,
) -> Array:
    """Return the histogram after left-right reflection, then rotation by 45-degree steps."""
    result = np.empty_like(vector)
    result[_get_bin_permutation(directions, variant, rotation_steps, is_reflected)] = vector
    return result


@cache
def _get_bin_permutation(
    directions: int, variant: HistogramVariant, rotation_steps: int, is_reflected: bool
) -> Array:
    bits = np.arange(directions)
    transformed_bits = (
        (directions // 2 - bits if is_reflected else bits) - rotation_steps * directions // 8
    ) % directions
    classes = _get_code_classes(directions)[
        (get_class_codes(directions)[:, None] >> bits & 1) @ (1 << transformed_bits)
    ]
    first, second = np.triu_indices(len(classes))
    pairs = get_pair_bins(classes[first], classes[second], len(classes))
    combined = np.concatenate([classes, len(classes) + pairs])
    return {"nc": classes, "c": pairs, "cnc": combined}[variant]
