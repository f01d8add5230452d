"""Whether a frame shows the product well enough to be inspected at all."""

from enum import StrEnum

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.anomaly.preprocessing import FrameStatistics

# Margins beyond the range of the good frames. Wide, because `invalid` blames the camera, and a
# frame inside them is still rejected by its score.
_BRIGHTNESS_FACTOR = 4
_SHARPNESS_FACTOR = 2.5
_SATURATED_FRACTION_MARGIN = 0.3


class InvalidReason(StrEnum):
    UNDEREXPOSED = "underexposed"
    OVEREXPOSED = "overexposed"
    BLURRED = "blurred"
    NOISY = "noisy"
    UNRECOGNIZED = "unrecognized"  # another product, or half occluded


def find_capture_fault(statistics: FrameStatistics, limits: Array) -> InvalidReason | None:
    """`limits` holds the minimum and the maximum statistics of the good frames, in two rows."""
    minimum = FrameStatistics(*limits[0])
    maximum = FrameStatistics(*limits[1])
    if statistics.brightness < minimum.brightness / _BRIGHTNESS_FACTOR:
        return InvalidReason.UNDEREXPOSED
    # A backlit scene is mostly saturated already, so the margin is at most half of the remainder.
    margin = min(_SATURATED_FRACTION_MARGIN, (1 - maximum.saturated_fraction) / 2)
    if statistics.saturated_fraction > maximum.saturated_fraction + margin:
        return InvalidReason.OVEREXPOSED
    if statistics.sharpness < minimum.sharpness / _SHARPNESS_FACTOR:
        return InvalidReason.BLURRED
    if statistics.sharpness > maximum.sharpness * _SHARPNESS_FACTOR:
        return InvalidReason.NOISY
    return None


def compute_limits(statistics: Array) -> Array:
    return np.stack([statistics.min(axis=0), statistics.max(axis=0)])
