"""Estimating the similarity transform that most keypoint correspondences support.

Positions are complex numbers, x + yj, in cells. Reflection is complex conjugation.
"""

import numpy as np

from shapeseek.core.arrays import Array, kernel

# Both are taken from the correspondences with the highest weights.
_MAX_HYPOTHESIS_COUNT = 24
_MAX_PAIR_COUNT = 250
_SIGMAS = 2 ** (np.arange(256) / 32)
_DIRECTIONS = np.exp(2j * np.pi * np.arange(256) / 256)


@kernel
def decode_frames(keypoints: Array) -> Array:
    """Return (n, 2) complex values: each keypoint's position, and sigma * exp(j * angle)."""
    frames = np.empty((len(keypoints), 2), np.complex128)
    for index, point in enumerate(keypoints):
        frames[index, 0] = complex(point["x"] / 32, point["y"] / 32)
        frames[index, 1] = _SIGMAS[point["sigma"]] * _DIRECTIONS[point["angle"]]
    return frames


@kernel
def _squared_abs(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@kernel
def estimate_similarity_transform(
    query: Array, stored: Array, pairs: Array, weights: Array
) -> tuple[complex, complex, Array]:
    """Return a and b of stored = a * query + b, and the indexes of the one-to-one inliers.

    `pairs` (n, 2) indexes the two arrays of frames, by descending weight. As in locally optimized
    RANSAC, one pair gives a hypothesis, which least squares then refines.
    """
    count = min(len(pairs), _MAX_PAIR_COUNT)
    source = np.empty(count, "c16")
    target = np.empty(count, "c16")
    ratio = np.empty(count, "c16")
    base_tolerance = np.empty(count)
    for index in range(count):
        source[index] = query[pairs[index, 0], 0]
        target[index] = stored[pairs[index, 1], 0]
        ratio[index] = stored[pairs[index, 1], 1] / query[pairs[index, 0], 1]
        base_tolerance[index] = 1.5 + 0.2 * _squared_abs(stored[pairs[index, 1], 1])
    best_weight = 0.0
    best_a = 1 + 0j
    best_b = 0j
    is_inlier = np.zeros(count, np.bool_)
    best_inliers = np.zeros(count, np.bool_)
    query_stamps = np.full(len(query), -1)
    stored_stamps = np.full(len(stored), -1)
    for hypothesis in range(min(count, _MAX_HYPOTHESIS_COUNT)):
        if best_inliers[hypothesis]:
            continue
        a = ratio[hypothesis]
        center = source[hypothesis]
        b = target[hypothesis] - a * center
        weight = 0.0
        # `drift` is the tolerated error per cell of distance from `center`.
        for iteration, drift in enumerate((0.15, 0.04, 0.015)):
            stamp = 3 * hypothesis + iteration
            weight = 0.0
            inlier_count = 0
            mean_source = mean_target = product = 0j
            squared_sum = 0.0
            for index in range(count):
                squared_tolerance = base_tolerance[index] + drift * drift * _squared_abs(
                    a * (source[index] - center)
                )
                is_inlier[index] = (
                    _squared_abs(ratio[index] - a) < 0.16 * _squared_abs(a)
                    and _squared_abs(a * source[index] + b - target[index]) < squared_tolerance
                    and query_stamps[pairs[index, 0]] != stamp
                    and stored_stamps[pairs[index, 1]] != stamp
                )
                if is_inlier[index]:
                    query_stamps[pairs[index, 0]] = stored_stamps[pairs[index, 1]] = stamp
                    weight += weights[index]
                    inlier_count += 1
                    mean_source += source[index]
                    mean_target += target[index]
                    product += target[index] * source[index].conjugate()
                    squared_sum += _squared_abs(source[index])
            if inlier_count < 2:
                break
            # The prior keeps the hypothesis if the inliers are tightly clustered.
            center = mean_source / inlier_count
            prior = 100.0
            product -= mean_target * center.conjugate()
            a = (product + prior * a) / (squared_sum - inlier_count * _squared_abs(center) + prior)
            b = mean_target / inlier_count - a * center
        if weight > best_weight:
            best_weight = weight
            best_a = a
            best_b = b
            best_inliers = is_inlier.copy()
    return best_a, best_b, np.flatnonzero(best_inliers)
