"""SIFT-like keypoint descriptors: 4 x 4 histograms of 8 gradient directions."""

import math

import numpy as np

from shapeseek.core.arrays import Array, summing_kernel

# In sigmas. A wider patch is more distinctive, but more sensitive to cropping.
_PATCH_RADIUS = 8.0
_ORIENTATION_RADIUS = 4.0
_ORIENTATION_BIN_COUNT = 24
_MAX_ORIENTATION_COUNT = 4
_SAMPLE_POSITIONS = (np.arange(16) - 1.5) / 4
_POOLING = np.maximum(1 - np.abs(_SAMPLE_POSITIONS - np.arange(4)[:, None]), 0) / (
    1 + (_SAMPLE_POSITIONS - 1.5) ** 2 / 6
)


def describe_patches(image: Array, blobs: Array, min_peak_ratio: float) -> tuple[Array, Array]:
    """Return (n, 4) frames (x, y, sigma, angle) and their (n, 128) unit-length descriptors.

    A blob gets a frame for each orientation peak of at least `min_peak_ratio` times the highest.
    """
    frames = _assign_orientations(image, np.ascontiguousarray(blobs), min_peak_ratio)
    counts = _compute_gradient_histograms(image, frames, _POOLING.astype(np.float32)).reshape(
        -1, 128
    )
    return frames, np.sqrt(counts / (counts.sum(axis=1, keepdims=True) + np.float32(1e-9)))


@summing_kernel
def _sample_patch(image: Array, x: float, y: float, dx: float, dy: float, patch: Array) -> None:
    """Fill a square `patch` centered on (x, y) bilinearly. Its x axis has the step (dx, dy)."""
    half = (len(patch) - 1) / 2
    (height, width) = image.shape
    for i in range(len(patch)):
        first_x = x - half * dx - (i - half) * dy
        first_y = y - half * dy + (i - half) * dx
        for j in range(len(patch)):
            sample_x = min(max(first_x + j * dx, 0.0), width - 1.001)
            sample_y = min(max(first_y + j * dy, 0.0), height - 1.001)
            left, top = np.uint32(sample_x), np.uint32(sample_y)
            right = np.uint32(left + 1)
            bottom = np.uint32(top + 1)
            fraction = np.float32(sample_x - left)
            upper = image[top, left] + fraction * (image[top, right] - image[top, left])
            lower = image[bottom, left] + fraction * (image[bottom, right] - image[bottom, left])
            patch[i, j] = upper + np.float32(sample_y - top) * (lower - upper)


@summing_kernel
def _assign_orientations(image: Array, blobs: Array, min_peak_ratio: float) -> Array:
    frames = np.empty((_MAX_ORIENTATION_COUNT * len(blobs), 4))
    count = 0
    patch = np.empty((12, 12), np.float32)
    histogram = np.empty(_ORIENTATION_BIN_COUNT)
    votes = np.empty(_ORIENTATION_BIN_COUNT)
    for blob in range(len(blobs)):
        x = blobs[blob, 0]
        y = blobs[blob, 1]
        sigma = blobs[blob, 2]
        _sample_patch(image, x, y, sigma * _ORIENTATION_RADIUS / 5.5, 0.0, patch)
        histogram[:] = 0
        for i in range(11):
            for j in range(11):
                weight = 1 - ((i - 5) ** 2 + (j - 5) ** 2) / 32
                diagonal = patch[i + 1, j + 1] - patch[i, j]
                antidiagonal = patch[i, j + 1] - patch[i + 1, j]
                dx, dy = diagonal + antidiagonal, diagonal - antidiagonal
                if weight > 0 and abs(dx) + abs(dy) > 1e-4:
                    slope = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy))
                    # The arctangent as a fraction of 360 degrees, accurate to 0.2 degrees.
                    angle = slope * (1 + 0.3476 * (1 - slope)) / 8
                    angle = 0.25 - angle if abs(dy) > abs(dx) else angle
                    angle = 0.5 - angle if dx < 0 else angle
                    bin_position = (1 - angle if dy < 0 else angle) * _ORIENTATION_BIN_COUNT
                    weight *= math.sqrt(dx * dx + dy * dy)
                    histogram[int(bin_position) % _ORIENTATION_BIN_COUNT] += weight * (
                        1 + int(bin_position) - bin_position
                    )
                    histogram[(int(bin_position) + 1) % _ORIENTATION_BIN_COUNT] += weight * (
                        bin_position - int(bin_position)
                    )
        max_votes = 0.0
        for index in range(_ORIENTATION_BIN_COUNT):
            votes[index] = (
                histogram[index - 1]
                + 2 * histogram[index]
                + histogram[(index + 1) % _ORIENTATION_BIN_COUNT]
            )
            max_votes = max(max_votes, votes[index])
        max_count = count + (_MAX_ORIENTATION_COUNT if min_peak_ratio < 1 else 1)
        for index in range(_ORIENTATION_BIN_COUNT):
            before = votes[index - 1]
            center = votes[index]
            after = votes[(index + 1) % _ORIENTATION_BIN_COUNT]
            if (
                count < max_count
                and center >= min_peak_ratio * max_votes
                and before < center >= after
            ):
                bin_position = index + 0.5 * (before - after) / (before + after - 2 * center)
                frames[count, 0], frames[count, 1], frames[count, 2] = x, y, sigma
                frames[count, 3] = bin_position * math.tau / _ORIENTATION_BIN_COUNT
                count += 1
    return frames[:count]


@summing_kernel
def _compute_gradient_histograms(image: Array, frames: Array, pooling: Array) -> Array:
    counts = np.zeros((len(frames), 4, 32), np.float32)
    patch = np.empty((17, 17), np.float32)
    direction_weights = np.empty((8, 16), np.float32)
    flat = direction_weights.reshape(128)
    bands = np.empty((4, 128), np.float32)
    zero = np.float32(0)
    sqrt2 = np.float32(2**0.5)
    for index in range(len(frames)):
        bands[:] = 0
        step = frames[index, 2] * _PATCH_RADIUS / 8
        angle = frames[index, 3]
        _sample_patch(
            image,
            frames[index, 0],
            frames[index, 1],
            step * math.cos(angle),
            step * math.sin(angle),
            patch,
        )
        for i in range(16):
            for j in range(16):  # a gradient is split between the two adjacent directions
                diagonal = patch[i + 1, j + 1] - patch[i, j]
                antidiagonal = patch[i, j + 1] - patch[i + 1, j]
                x, y = diagonal + antidiagonal, diagonal - antidiagonal
                direction_weights[0, j] = max(x - abs(y), zero)
                direction_weights[4, j] = max(-x - abs(y), zero)
                direction_weights[2, j] = max(y - abs(x), zero)
                direction_weights[6, j] = max(-y - abs(x), zero)
                direction_weights[1, j] = sqrt2 * max(min(x, y), zero)
                direction_weights[5, j] = sqrt2 * max(min(-x, -y), zero)
                direction_weights[3, j] = sqrt2 * max(min(-x, y), zero)
                direction_weights[7, j] = sqrt2 * max(min(x, -y), zero)
            for cell in range(max((i - 2) // 4, 0), min((i + 2) // 4, 3) + 1):
                for value in range(128):
                    bands[cell, value] += pooling[cell, i] * flat[value]
        for cell in range(4):
            for column in range(4):
                for direction in range(8):
                    total = zero
                    for j in range(16):
                        total += pooling[column, j] * bands[cell, 16 * direction + j]
                    counts[index, cell, 8 * column + direction] = total
    return counts
