"""A defect and the surrounding surface, in an exposure-invariant representation."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array, summing_kernel
from shapeseek.imaging.box import Box
from shapeseek.imaging.defect_detection import compute_log_intensity

_MARGIN = 64  # Pixels. A wider margin describes the surface better, and a small defect worse.
_MAX_PIXEL_COUNT = 320 * 320  # A larger window is downscaled, which bounds the time.
_RING_DISTANCES = 2, 14  # pixels from the defect
LEVEL_COUNT = 5
CHANNEL_COUNT = 14


class Energies(NamedTuple):
    """Logarithms of mean filter responses, each of shape (LEVEL_COUNT, CHANNEL_COUNT).

    The channels are dark lines, bright lines and edges in four directions each, then dark spots and
    bright spots. The peaks are power means with exponent 4, which the strongest responses dominate.
    """

    inside: Array
    ring: Array
    window: Array
    inside_peaks: Array
    window_peaks: Array
    maps: Array  # (32, cell count): eight channels of four levels, on a coarse grid


class DefectNeighborhood:
    def __init__(self, image: Array, box: Box, mask: Array) -> None:
        window = box.expand(_MARGIN).intersect(Box(0, 0, image.shape[1], image.shape[0]))
        inside = np.zeros((window.height, window.width), np.uint8)
        mask_box = Box(box.x - window.x, box.y - window.y, *mask.shape[::-1])
        inside[mask_box.window] = mask * np.uint8(255)
        pixels = image[window.window]
        if (downscale_factor := (inside.size / _MAX_PIXEL_COUNT) ** 0.5) > 1:
            size = [max(round(side / downscale_factor), 1) for side in window[2:]]
            pixels, inside = (
                cv2.resize(array, size, interpolation=cv2.INTER_AREA) for array in (pixels, inside)
            )
        self.pixels = pixels
        self.inside = inside >= max(int(inside.max()) // 2, 1) if inside.any() else inside == 0
        self.log_intensity = compute_log_intensity(
            cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
        )
        self.outside_distances = cv2.distanceTransform(
            (~self.inside).view(np.uint8), cv2.DIST_L2, 3
        )
        ring = (self.outside_distances > _RING_DISTANCES[0]) & (
            self.outside_distances <= _RING_DISTANCES[1]
        )
        self.ring = ring if np.count_nonzero(ring) > 20 else np.ones_like(ring)

    @cached_property
    def smoothed(self) -> Array:
        smoothed: Array = cv2.GaussianBlur(self.log_intensity, (3, 3), 0.6)
        return smoothed

    @cached_property
    def inside_distances(self) -> Array:
        """The distance from each defect pixel to the background."""
        padded = cv2.copyMakeBorder(self.inside.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        inside_distances: Array = cv2.distanceTransform(padded, cv2.DIST_L2, 3)[1:-1, 1:-1]
        return inside_distances

    @cached_property
    def energies(self) -> Energies:
        image = self.smoothed
        zones = [zone.astype(np.float32) for zone in (self.outside_distances <= 1, self.ring)]
        sums = np.zeros((LEVEL_COUNT, 5, CHANNEL_COUNT))
        maps = np.zeros((4, 8, *(-(-side // 4) for side in image.shape)), np.float32)
        for level in range(LEVEL_COUNT):
            padded = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REFLECT)
            _accumulate_responses(padded, zones[0], zones[1], level, sums[level], maps)
            inside, ring = (float(zone.sum()) + 1e-9 for zone in zones)
            sums[level] /= np.array([inside, ring, image.size, inside, image.size])[:, None]
            image = cv2.pyrDown(image)
            zones = [cv2.pyrDown(zone) for zone in zones]
        sums[:, 3:] **= 0.25
        inside, ring, window, inside_peaks, window_peaks = np.log(sums + 1e-3).transpose(1, 0, 2)
        return Energies(
            inside=inside,
            ring=ring,
            window=window,
            inside_peaks=inside_peaks,
            window_peaks=window_peaks,
            maps=np.sqrt(maps).reshape(32, -1),
        )


@summing_kernel
def _accumulate_responses(
    padded: Array, inside: Array, ring: Array, level: int, sums: Array, maps: Array
) -> None:
    """Filter one pyramid level, adding to `sums` (5, CHANNEL_COUNT) and writing `maps[level]`."""
    height, width = inside.shape
    rows = np.empty((CHANNEL_COUNT, width), np.float32)
    band = np.zeros((8, width), np.float32)
    zero = np.float32(0)
    step = max(4 >> level, 1)  # The side of a grid cell, in pixels of this level.
    for y in range(height):
        for direction in range(4):
            _filter_row(padded, y, direction, rows)
        _filter_spots(rows)
        for channel in range(CHANNEL_COUNT):
            inside_sum = ring_sum = window_sum = inside_peak_sum = window_peak_sum = zero
            for x in range(width):
                value = rows[channel, x]
                peak = (value * value) * (value * value)
                inside_sum = inside_sum + value * inside[y, x]
                ring_sum = ring_sum + value * ring[y, x]
                window_sum = window_sum + value
                inside_peak_sum = inside_peak_sum + peak * inside[y, x]
                window_peak_sum = window_peak_sum + peak
            sums[0, channel] += inside_sum
            sums[1, channel] += ring_sum
            sums[2, channel] += window_sum
            sums[3, channel] += inside_peak_sum
            sums[4, channel] += window_peak_sum
        if level > 3:
            continue
        _add_to_band(rows, band)
        if (y + 1) % step == 0 or y + 1 == height:
            first_row = y << level >> 2
            row_count = 2 if level == 3 else 1  # a pixel of level 3 spans two grid cells
            for row in range(first_row, min(first_row + row_count, maps.shape[2])):
                _pool_band(band, y % step + 1, level, maps[level, :, row])
            band[:] = 0


@summing_kernel
def _filter_row(padded: Array, y: int, direction: int, rows: Array) -> None:
    """Write the dark line, bright line and edge responses of image row `y` in one direction."""
    row_step = (0, 1, 1, 1)[direction]
    # Unsigned indexes need no check for wraparound, which would prevent SIMD instructions.
    first_offset = np.uint64((2, 2, 1, 0)[direction])
    second_offset = np.uint64(2) - first_offset
    zero = np.float32(0)
    for x in range(rows.shape[1]):
        first = padded[y + 1 + row_step, np.uint64(x) + first_offset]
        second = padded[y + 1 - row_step, np.uint64(x) + second_offset]
        center = padded[y + 1, x + 1]
        curvature = first + second - center - center
        rows[direction, x] = max(curvature, zero)
        rows[direction + 4, x] = max(-curvature, zero)
        rows[direction + 8, x] = abs(first - second)


@summing_kernel
def _filter_spots(rows: Array) -> None:
    """Write the dark and bright spot responses: the Hessian's eigenvalue that is nearer to 0."""
    zero = np.float32(0)
    half = np.float32(0.5)
    quarter = np.float32(0.25)
    for x in range(rows.shape[1]):
        xx, yy = rows[0, x] - rows[4, x], rows[2, x] - rows[6, x]
        skew = (rows[1, x] - rows[5, x] - rows[3, x] + rows[7, x]) * quarter
        mean = (xx + yy) * half
        anisotropy = np.sqrt((xx - yy) * (xx - yy) * quarter + skew * skew)
        rows[12, x], rows[13, x] = max(mean - anisotropy, zero), max(-mean - anisotropy, zero)


@summing_kernel
def _add_to_band(rows: Array, band: Array) -> None:
    """Add one row of responses to the eight channels of the maps. One loop each allows SIMD."""
    for channel in range(6):
        for x in range(rows.shape[1]):
            band[channel, x] += rows[2 * channel, x]
    for diagonal in range(2):
        for x in range(rows.shape[1]):
            band[6 + diagonal, x] += rows[2 * diagonal + 1, x] + rows[2 * diagonal + 5, x]


@summing_kernel
def _pool_band(band: Array, height: int, level: int, cells: Array) -> None:
    """Write the means of `cells` (8, column count). `band` sums `height` rows, and is modified."""
    width = band.shape[1]
    step = max(4 >> level, 1)
    full_count, remainder = divmod(width, step)
    for channel in range(8):
        if level >= 2:  # a cell is at most one pixel
            for column in range(cells.shape[1]):
                cells[channel, column] = band[channel, np.uint64(column >> (level - 2))]
            continue
        if level == 0:
            for column in range(full_count):
                band[channel, 4 * column] += band[channel, 4 * column + 2]
                band[channel, 4 * column + 1] += band[channel, 4 * column + 3]
        for column in range(full_count):
            x = step * column
            total = band[channel, np.uint64(x)] + band[channel, np.uint64(x + 1)]
            cells[channel, column] = total / np.float32(step * height)
        if remainder:
            total = np.float32(0)
            for x in range(width - remainder, width):
                total += band[channel, x]
            cells[channel, full_count] = total / np.float32(remainder * height)
