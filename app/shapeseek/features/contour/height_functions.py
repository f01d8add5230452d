"""Height functions of a silhouette, and the alignment of two sequences of them.

Relative to each contour point, the rest of the contour has heights above the tangent (Wang, Bai,
You, Liu and Latecki, 2012), offsets along it, and turning angles. All are invariant to translation,
scale and rotation. A shape has two variants, the original and its morphological closing, and the
variant that matches better determines the distance.
"""

import math

import cv2
import numpy as np

from shapeseek.core.arrays import Array, summing_kernel
from shapeseek.features.contour.chain_code import resample_contour

POINT_COUNT = 64
VALUE_COUNT = 30
_HEIGHT_COUNT = 16
_OFFSET_COUNT = 8
_ANGLE_STEPS = (2, 4, 8, 14, 22, 32)
LENGTH = 2 * 2 * POINT_COUNT * 2  # Two contours of 2 * POINT_COUNT points, as x and y.
_HARMONIC_COUNT = 6
SPECTRUM_LENGTH = 2 * _HARMONIC_COUNT * VALUE_COUNT
_SIDE = 160  # pixels: the silhouette is scaled to this
_CLOSING_DIAMETER = 15  # pixels: the widest crack that is closed
_CLOSED_PENALTY = 1.5  # Closing removes detail, so that variant must match better by this factor.
_BAND_RADIUS = 8  # points by which warping may deviate from a rigid alignment
_SKIP_COST = 0.15  # for each point of deviation
_MAX_POINT_COST = 1.3  # limits the influence of outliers


def extract_contour_variants(mask: Array) -> Array:
    """Return shape (2, 128, 2): the outer contour of the mask, and of its closing."""
    scale = _SIDE / max(mask.shape)
    size = [max(round(side * scale), 1) for side in mask.shape[::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    image = np.pad(
        cv2.resize(mask.view(np.uint8) * np.uint8(255), size, interpolation=interpolation),
        _CLOSING_DIAMETER,
    )
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_CLOSING_DIAMETER, _CLOSING_DIAMETER))
    variants = np.zeros((2, 2 * POINT_COUNT, 2))
    for index, solid in enumerate((image, cv2.morphologyEx(image, cv2.MORPH_CLOSE, disk))):
        candidates = cv2.findContours(
            (solid > 0.4 * solid.max()).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
        )[0]
        if candidates:
            dense_points = resample_contour(max(candidates, key=len)[:, 0], 4 * POINT_COUNT)
            smoothed = np.roll(dense_points, 1, 0) + dense_points + np.roll(dense_points, -1, 0)
            variants[index] = resample_contour(smoothed, 2 * POINT_COUNT) / 3
    centered: Array = (variants - variants[0].mean(axis=0)) / _SIDE
    return centered


def compute_height_sequences(variants: Array, is_reflected: bool = False) -> Array:
    """Return shape (2, POINT_COUNT, VALUE_COUNT). Unrelated points are at a distance near 1."""
    points = variants.reshape(2, -1, 2) @ [1, 1j]
    points = points[:, ::-1].conj() if is_reflected else points
    values = np.stack(list(map(_compute_sequence, points, points.std(axis=1) + 1e-9, strict=False)))
    heights = values[..., :_HEIGHT_COUNT]
    heights *= 0.45 / (np.abs(heights).max(axis=1, keepdims=True) + 0.06)
    return values


@summing_kernel
def _compute_sequence(points: Array, size: float) -> Array:
    count = len(points)
    values = np.zeros((POINT_COUNT, VALUE_COUNT), np.float32)
    for point in range(POINT_COUNT):
        index = 2 * point
        point_values = values[point]
        tangent = points[(index + 2) % count] - points[index - 2]
        to_local_frame = tangent.conjugate() / (abs(tangent) + 1e-9) / size
        for step in range(count):
            midpoint = (points[(index + step) % count] + points[(index + step + 1) % count]) / 2
            local_point = (midpoint - points[index]) * to_local_frame
            point_values[step * _HEIGHT_COUNT // count] += local_point.imag * _HEIGHT_COUNT / count
            point_values[_HEIGHT_COUNT + step * _OFFSET_COUNT // count] += (
                0.17 * local_point.real * _OFFSET_COUNT / count
            )
        for angle_index, step in enumerate(_ANGLE_STEPS):
            outgoing = points[(index + step) % count] - points[index]
            incoming = points[index] - points[index - step]
            bend = outgoing * incoming.conjugate()
            angle = math.atan2(bend.imag, bend.real)
            point_values[_HEIGHT_COUNT + _OFFSET_COUNT + angle_index] = 0.15 * angle
    return values


def compute_height_spectrum(variants: Array) -> Array:
    """Return Fourier magnitudes along the contour, invariant to start point and direction."""
    coefficients = np.fft.rfft(
        [compute_height_sequences(variants, is_reflected) for is_reflected in (False, True)], axis=2
    )
    magnitudes: Array = (
        np.abs(coefficients[:, :, :_HARMONIC_COUNT]).sum(axis=0).ravel() / POINT_COUNT
    )
    return magnitudes


def compute_alignment_distances(variants: Array, stored: Array) -> Array:
    """Return the distances to `stored` sequences, at the best shift, reflection and warping.

    `variants` comes from `extract_contour_variants`. `stored` has shape (n, 2, POINT_COUNT,
    VALUE_COUNT).
    """
    queries = np.concatenate(
        [compute_height_sequences(variants, is_reflected) for is_reflected in (False, True)], axis=1
    )
    variant_distances = []
    for variant, query in enumerate(queries):
        candidates = np.ascontiguousarray(stored[:, variant])
        products = (candidates.reshape(-1, VALUE_COUNT) @ query.T).reshape(
            len(candidates), POINT_COUNT, 2 * POINT_COUNT
        )
        variant_distances.append(
            _align_sequences((query * query).sum(axis=1), candidates, products)
        )
    distances: Array = np.minimum(
        variant_distances[0], _CLOSED_PENALTY * variant_distances[1] + 0.02 * variant_distances[0]
    )
    return distances


@summing_kernel
def _align_sequences(query_norms: Array, stored: Array, products: Array) -> Array:
    """`query_norms` are squared norms, and `products` the dot products of all point pairs."""
    distances = np.full(len(stored), np.inf)
    costs = np.empty((2, POINT_COUNT, 2 * POINT_COUNT), np.float32)
    totals = np.empty((2, POINT_COUNT), np.float32)
    table = np.full((2, 2 * _BAND_RADIUS + 2), 1e9, np.float32)
    zero = np.float32(0)
    max_cost = np.float32(_MAX_POINT_COST)
    for index in range(len(stored)):
        totals[:] = 0
        for j in range(POINT_COUNT):
            stored_norm = zero
            for value in range(VALUE_COUNT):
                stored_norm += stored[index, j, value] * stored[index, j, value]
            for reflection in range(2):
                row = costs[reflection, j]
                product = products[index, j, reflection * POINT_COUNT :]
                norms = query_norms[reflection * POINT_COUNT :]
                for i in range(POINT_COUNT):
                    row[i] = min(
                        np.sqrt(max(stored_norm + norms[i] - product[i] - product[i], zero)),
                        max_cost,
                    )
                for i in range(POINT_COUNT):
                    row[i + POINT_COUNT] = row[i]
                shifted = row[j:]
                total = totals[reflection]
                for shift in range(POINT_COUNT):
                    total[shift] += shifted[shift]
        for _ in range(3):  # the best rigid alignments
            reflection, start = divmod(int(np.argmin(totals)), POINT_COUNT)
            distances[index] = min(
                distances[index], _compute_warping_cost(costs[reflection], start, table)
            )
            for neighbor in range(start - 5, start + 6):
                totals[reflection, neighbor % POINT_COUNT] = 1e9
    return distances


@summing_kernel
def _compute_warping_cost(costs: Array, start: int, table: Array) -> float:
    """Dynamic time warping in a band around the rigid alignment at `start`."""
    table[0, 1:-1] = 0
    skip_cost = np.float32(_SKIP_COST)
    for j in range(POINT_COUNT):
        row = costs[j, (j + start - _BAND_RADIUS) % POINT_COUNT :]
        previous = table[j & 1]
        current = table[1 - (j & 1), 1:]
        for drift in range(2 * _BAND_RADIUS):
            current[drift] = row[drift] + min(
                previous[drift + 1], min(previous[drift], previous[drift + 2]) + skip_cost
            )
    return float(table[0].min() / POINT_COUNT)
