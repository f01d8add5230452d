"""Contour-based shape: curvature scale space peaks and their matching (Mokhtarian; MPEG-7).

A vector holds the circularity and eccentricity of the contour and of its smoothed prototype, then a
position and a height for each peak, highest first, padded with zeros. A position is a fraction of
the contour, from the highest peak. A height is the smoothing at which a concavity vanishes.
"""

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.features.contour.chain_code import resample_contour

_POINT_COUNT = 256
_MAX_PEAK_COUNT = 16
LENGTH = 4 + 2 * _MAX_PEAK_COUNT
_SIGMAS = np.geomspace(1.5, 64, 64)  # in points
_FREQUENCIES = 2 * np.pi * np.fft.fftfreq(_POINT_COUNT)
_SMOOTHING = np.exp(-0.5 * (_SIGMAS[:, None] * _FREQUENCIES) ** 2)
_MIN_HEIGHT_RATIO = 0.06  # Of the highest peak. Lower peaks are noise.
_MAX_POSITION_DIFFERENCE = 0.1  # Peaks further apart along the contour do not match.
_ANCHOR_HEIGHT_RATIO = 0.7  # Any peak above this fraction of the highest may anchor the alignment.
# Relative to the peak matching cost. Tuned on MPEG-7.
_GLOBAL_WEIGHTS = np.array([0.35, 0.35, 0.35, 0.1])


def compute_css_descriptor(contour: Array) -> Array:
    """Return the `LENGTH` values of a contour of (n, 2) points."""
    vector = np.zeros(LENGTH)
    if len(contour) < 3:
        return vector
    # With y pointing up, the contour runs counterclockwise.
    points = resample_contour(contour, _POINT_COUNT) @ [1, -1j]
    spectra = np.fft.fft(points - points.mean()) * _SMOOTHING
    velocity, acceleration = (
        np.fft.ifft(spectra * (1j * _FREQUENCIES) ** order) for order in (1, 2)
    )
    peaks = _find_css_peaks((velocity.conj() * acceleration).imag < -1e-9)[:_MAX_PEAK_COUNT]
    convex_level = peaks[0, 1] + 1 if len(peaks) else 0
    prototype = np.fft.ifft(spectra[min(convex_level, len(spectra) - 1)])
    vector[:4] = (
        *_compute_global_features(np.fft.ifft(spectra[0])),
        *_compute_global_features(prototype),
    )
    if len(peaks):
        heights = _SIGMAS[peaks[:, 1]] / 32
        peak_list = np.stack(
            [(peaks[:, 0] - peaks[0, 0]) % _POINT_COUNT / _POINT_COUNT, heights], axis=1
        )
        peak_list = peak_list[heights > _MIN_HEIGHT_RATIO * heights[0]]
        vector[4 : 4 + peak_list.size] = peak_list.ravel()
    return vector


def _compute_global_features(points: Array) -> tuple[float, float]:
    """Return circularity (squared perimeter over area) and eccentricity (the axis ratio)."""
    steps = np.roll(points, -1) - points
    perimeter = np.abs(steps).sum()
    area = abs((points.conj() * steps).imag.sum()) / 2
    minor, major = np.linalg.eigvalsh(np.cov(points.real, points.imag))
    circularity = perimeter**2 / max(area, perimeter / 2, 1e-9)
    eccentricity = (major / max(minor, major / 1e4, 1e-9)) ** 0.5
    return circularity, eccentricity


@kernel
def _find_css_peaks(concave: Array) -> Array:
    """Return (n, 2): the point and level at which two inflections merge, smoothest first."""
    level_count, point_count = concave.shape
    peaks = np.empty((level_count * point_count, 2), np.int64)
    peak_count = 0
    for level in range(level_count - 1, -1, -1):
        row = concave[level]
        for start in range(point_count):
            if row[start] == row[start - 1]:
                continue
            length = 1
            while row[(start + length) % point_count] == row[start]:
                length += 1
            persists = level == level_count - 1 and not row[start]
            for index in range(start - 2, start + length + 2):
                persists |= (
                    level < level_count - 1
                    and concave[level + 1, index % point_count] == row[start]
                )
            if not persists:
                peaks[peak_count, 0] = (start + length // 2) % point_count
                peaks[peak_count, 1] = level
                peak_count += 1
    return peaks[:peak_count]


def compute_css_distances(query: Array, vectors: Array, rows: Array) -> Array:
    """Return the distances to `vectors[rows]`, for any rotation, reflection and start point."""
    # Numba would compile the kernel again for a read-only `query`.
    return _compute_distances(query.copy(), vectors, rows)


@kernel
def _compute_distances(query: Array, vectors: Array, rows: Array) -> Array:
    distances = np.empty(len(rows))
    for index, row in enumerate(rows):
        stored = vectors[row]
        cost = 0.0
        for feature in range(4):
            larger = max(query[feature], stored[feature], 1e-9)
            cost += _GLOBAL_WEIGHTS[feature] * abs(query[feature] - stored[feature]) / larger
        best_cost = (
            np.inf
            if query[5] and stored[5]
            else _compute_matching_cost(query, stored, 0.0, 1.0, np.inf)
        )
        for query_peak in range(4, LENGTH, 2):
            if query[query_peak + 1] <= _ANCHOR_HEIGHT_RATIO * query[5]:
                break
            for stored_peak in range(4, LENGTH, 2):
                if stored[stored_peak + 1] <= _ANCHOR_HEIGHT_RATIO * stored[5]:
                    break
                for direction in (1.0, -1.0):
                    shift = stored[stored_peak] - direction * query[query_peak]
                    peak_cost = _compute_matching_cost(query, stored, shift, direction, best_cost)
                    best_cost = min(best_cost, peak_cost)
        distances[index] = cost + np.sqrt(best_cost)
    return distances


@kernel
def _compute_matching_cost(
    query: Array, stored: Array, shift: float, direction: float, max_cost: float
) -> float:
    """Sum the squared distances of matched peaks and the squared heights of unmatched ones."""
    cost = 0.0
    matched_bits = 0
    for query_peak in range(4, LENGTH, 2):
        if query[query_peak + 1] == 0:
            break
        min_cost = float(query[query_peak + 1]) ** 2
        best_peak = 0
        for stored_peak in range(4, LENGTH, 2):
            if stored[stored_peak + 1] == 0:
                break
            difference = direction * query[query_peak] + shift - stored[stored_peak]
            difference = abs(difference - np.floor(difference + 0.5))
            squared_distance = (
                difference * difference + (query[query_peak + 1] - stored[stored_peak + 1]) ** 2
            )
            if (
                difference < _MAX_POSITION_DIFFERENCE
                and squared_distance < min_cost
                and not matched_bits >> stored_peak & 1
            ):
                min_cost = squared_distance
                best_peak = stored_peak
        cost += min_cost
        if cost >= max_cost:
            return cost
        matched_bits |= 1 << best_peak
    for stored_peak in range(4, LENGTH, 2):
        if not matched_bits >> stored_peak & 1:
            cost += stored[stored_peak + 1] ** 2
    return cost
