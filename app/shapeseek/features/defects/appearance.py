"""Contrast, texture and color of a defect. All are ratios, and so invariant to exposure."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.features.defects.neighborhood import CHANNEL_COUNT, LEVEL_COUNT, DefectNeighborhood

FILTER_COUNT = LEVEL_COUNT * CHANNEL_COUNT
INSIDE_LENGTH = FILTER_COUNT + LEVEL_COUNT
# Signed distances from the defect's boundary in pixels, positive outside.
_PROFILE_EDGES = np.array([-6.5, -3.5, -2.5, -1.5, 0, 1.5, 2.5, 4.5, 8, 16, 32])
# The bin of each half pixel of distance, from -8.
_PROFILE_BINS = np.searchsorted(_PROFILE_EDGES, np.arange(-16, 66) / 2 + 0.25)
CONTRAST_LENGTH = 10 + len(_PROFILE_EDGES)
MOMENTS_LENGTH = 32 * 33 // 2
_UPPER_TRIANGLE = np.triu_indices(32)


def _compute_quantiles(values: Array, fractions: list[float]) -> Array:
    quantiles: Array = np.sort(values)[
        (np.array(fractions) * (len(values) - 1)).round().astype(int)
    ]
    return quantiles


def compute_contrast(neighborhood: DefectNeighborhood) -> Array:
    """Return intensity quantiles relative to the surface and its noise, and the edge profile."""
    low, surface, high = _compute_quantiles(
        neighborhood.smoothed[neighborhood.ring], [0.25, 0.5, 0.75]
    )
    inside_values = neighborhood.smoothed[neighborhood.inside]
    intensities = _compute_quantiles(inside_values, [0.05, 0.25, 0.5, 0.75, 0.95]) - surface
    profile = _compute_edge_profile(
        neighborhood.smoothed,
        neighborhood.outside_distances - neighborhood.inside_distances,
        float(surface),
    )
    noise = 0.74 * (high - low) + 0.005
    return np.concatenate(
        [
            np.arcsinh(intensities / 0.1),
            np.arcsinh(intensities / noise),
            2 * profile / (np.linalg.norm(profile) + 0.02),
        ]
    )


@kernel
def _compute_edge_profile(intensities: Array, distances: Array, surface: float) -> Array:
    sums = np.zeros(len(_PROFILE_EDGES) + 1)
    counts = np.zeros(len(_PROFILE_EDGES) + 1)
    for y in range(intensities.shape[0]):
        for x in range(intensities.shape[1]):
            if distances[y, x] < _PROFILE_EDGES[-1]:
                bin_index = _PROFILE_BINS[max(int(2 * distances[y, x] + 16), 0)]
                sums[bin_index] += intensities[y, x] - surface
                counts[bin_index] += 1
    # A thin defect has no pixels in the innermost bins, which repeat the next bin outward.
    for bin_index in range(len(_PROFILE_EDGES) - 1, -1, -1):
        sums[bin_index] = (
            sums[bin_index] / counts[bin_index] if counts[bin_index] else sums[bin_index + 1]
        )
    return sums[:-1]


def compute_relief(neighborhood: DefectNeighborhood) -> Array:
    """Return the log ratios of line, edge and spot energies inside the defect and around it."""
    energies = neighborhood.energies
    return np.concatenate([energies.inside_peaks - energies.ring, energies.inside - energies.ring])


def compute_inside_texture(neighborhood: DefectNeighborhood) -> Array:
    """Return the contrast-invariant distribution of energy over filters and scales."""
    inside = neighborhood.energies.inside
    level_means = inside.mean(axis=1)
    return np.concatenate(
        [(inside - level_means[:, None]).ravel(), 4 * (level_means - level_means.mean())]
    )


def compute_surrounding_texture(neighborhood: DefectNeighborhood) -> Array:
    """Return the peak line, edge and spot responses of the whole neighborhood."""
    return neighborhood.energies.window_peaks


def compute_sparseness(neighborhood: DefectNeighborhood) -> Array:
    """Return each filter's log ratio of peak to mean response, which is high if localized."""
    difference: Array = neighborhood.energies.window_peaks - neighborhood.energies.window
    return difference


def compute_texture_moments(neighborhood: DefectNeighborhood) -> Array:
    """Return the upper triangle of the matrix logarithm of the response maps' covariance."""
    maps = neighborhood.energies.maps - neighborhood.energies.maps.mean(axis=1, keepdims=True)
    covariance = (maps @ maps.T).astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / (np.trace(covariance) / 32 + 1e-9))
    moments: Array = ((eigenvectors * np.log(eigenvalues.clip(0) + 0.05)) @ eigenvectors.T)[
        _UPPER_TRIANGLE
    ]
    return moments


def compute_tint(neighborhood: DefectNeighborhood) -> Array:
    """Return the defect's hue relative to the surface, both deviations, and the surface hue."""
    if neighborhood.pixels.ndim == 2:
        return np.zeros(8)
    log_pixels = cv2.log(
        cv2.blur(neighborhood.pixels.astype(np.float32), (3, 3))
        + np.float32(0.1 * neighborhood.pixels.mean() + 0.1)
    )
    hues = cv2.transform(log_pixels, np.array([[1, -1, 0], [0.5, 0.5, -1]]))
    (inside, inside_deviation), (ring, ring_deviation) = (
        cv2.meanStdDev(hues, mask=zone.view(np.uint8))
        for zone in (neighborhood.inside, neighborhood.ring)
    )
    values: Array = np.arcsinh(
        np.concatenate([inside - ring, inside_deviation, ring_deviation, ring / 3]) / 0.1
    )
    return values
