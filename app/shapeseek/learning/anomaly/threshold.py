"""The threshold for a false reject rate, from the scores of held-out good frames."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array

_TOP_PATCH_COUNT = 4  # fewer is noisy, and more dilutes a small defect
# The standard deviation of the scores is shrunk toward this fraction of their median, with the
# weight of `_PRIOR_COUNT` groups. Five frames say little about a spread.
_PRIOR_DEVIATION = 0.06
_PRIOR_COUNT = 6
_MAD_TO_DEVIATION = 1.4826
_CONFIDENCE = 0.95


class Calibration(NamedTuple):
    threshold: float  # a frame is defective if its score is higher
    frame_count: int  # held-out good frames
    group_count: int  # of which this many are independent
    held_out_reject_rate: float  # the fraction of them above `threshold`
    max_false_reject_rate: float  # a distribution-free upper bound, with 95% confidence
    is_extrapolated: bool  # too few groups to observe the requested rate


def pool_scores(patch_scores: Array) -> float:
    """The anomaly score of a frame."""
    return float(np.sort(patch_scores, axis=None)[-_TOP_PATCH_COUNT:].mean())


def calibrate_threshold(scores: Array, group_count: int, false_reject_rate: float) -> Calibration:
    """A robust normal estimate, raised until the held-out scores do not contradict it.

    The empirical 99th percentile of 100 frames would follow one dirty or mislabelled frame.
    """
    if not 0 < false_reject_rate < 1:
        raise ValueError(f"false_reject_rate must be between 0 and 1, got {false_reject_rate}.")
    threshold = max(
        _estimate_quantile(scores, group_count, false_reject_rate),
        _find_lowest_plausible_threshold(scores, false_reject_rate),
    )
    reject_rate = float(np.mean(scores > threshold))
    return Calibration(
        threshold,
        frame_count=len(scores),
        group_count=group_count,
        held_out_reject_rate=reject_rate,
        max_false_reject_rate=_compute_upper_bound(
            math.ceil(round(reject_rate * group_count, 6)), group_count
        ),
        is_extrapolated=(group_count + 1) * false_reject_rate < 1,
    )


def _estimate_quantile(scores: Array, group_count: int, rate: float) -> float:
    median = np.median(scores)
    deviation = _MAD_TO_DEVIATION * np.median(np.abs(scores - median))
    variances = deviation**2, (_PRIOR_DEVIATION * median) ** 2
    variance = np.average(variances, weights=(group_count, _PRIOR_COUNT))
    # The second factor is the uncertainty of the median.
    spread = math.sqrt(variance * (1 + math.pi / 2 / group_count))
    return float(median - NormalDist().inv_cdf(rate) * spread)


def _find_lowest_plausible_threshold(scores: Array, rate: float) -> float:
    """Below it, so many `scores` are rejected that a binomial test would refute `rate`."""
    reject_count = 0
    while _compute_binomial_cdf(reject_count, len(scores), rate) < _CONFIDENCE:
        reject_count += 1
    return float(np.sort(scores)[max(len(scores) - 1 - reject_count, 0)])


def _compute_binomial_cdf(max_count: int, trial_count: int, rate: float) -> float:
    return sum(
        math.comb(trial_count, count) * rate**count * (1 - rate) ** (trial_count - count)
        for count in range(max_count + 1)
    )


def _compute_upper_bound(reject_count: int, trial_count: int) -> float:
    """The one-sided Clopper-Pearson bound, by bisection on the binomial distribution."""
    low = 0.0
    high = 1.0
    for _ in range(30):
        rate = (low + high) / 2
        if _compute_binomial_cdf(reject_count, trial_count, rate) > 1 - _CONFIDENCE:
            low = rate
        else:
            high = rate
    return high
