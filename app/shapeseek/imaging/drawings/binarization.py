"""Binarization of drawings and silhouettes, in either polarity and under uneven lighting."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.io.decode import Page
from shapeseek.imaging.run_length import Runs, compute_area, find_runs

_GRID_SIZE = 48  # of the background estimate: finer follows shadows, but hollows out solid fills
_MIN_CONTRAST = 16  # gray levels; a page with less is blank
# Fractions of the foreground's contrast. Lower keeps fainter lines, and more JPEG ringing.
_WEAK_THRESHOLD = 0.13
_STRONG_THRESHOLD = 0.4  # a darker pixel is foreground regardless of its neighbors


def binarize_drawing(page: Page) -> Runs:
    """Return the runs of a drawing's lines."""
    gray = page.gray
    if page.image.mode == "1":
        dark = find_runs(gray, zeros=True)
        is_inverted = _is_mostly_dark(
            compute_area(dark) / gray.size, float(np.mean(_get_border(gray) == 0))
        )
        return find_runs(gray) if is_inverted else dark
    darkest, lightest = cv2.minMaxLoc(gray)[:2]
    if lightest - darkest < _MIN_CONTRAST:
        return np.empty((0, 3), np.int32)
    step = max(round((gray.size / 60_000) ** 0.5), 1)
    sample = np.ascontiguousarray(gray[::step, ::step])
    if _has_dark_background(sample, gray, darkest, lightest):
        gray = ~gray
        sample = ~sample
        darkest = 255 - lightest
    background, noise = _estimate_background(sample)
    background_rows = cv2.resize(background, (gray.shape[1], min(4 * len(background), len(gray))))
    levels = np.arange(256)  # each possible background level
    contrast = 1 - darkest / max(float(background.max()), 1)
    weak_limits = levels - np.maximum(_WEAK_THRESHOLD * levels * contrast, max(5.5 * noise, 10.0))
    strong_limits = levels - np.ceil(_STRONG_THRESHOLD * levels * contrast)
    limits = (
        cv2.LUT(background_rows, table.clip(0, 255).astype(np.uint8))
        for table in (weak_limits, strong_limits)
    )
    return find_runs(_threshold_foreground(gray, cv2.erode(gray, None), background_rows, *limits))


def binarize_silhouette(page: Page) -> Runs:
    """Return the runs of the solid shape: the Otsu class that the border does not belong to."""
    gray = page.gray
    darkest, lightest = cv2.minMaxLoc(gray)[:2]
    if darkest == lightest:
        return np.empty((0, 3), np.int32)
    light = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)[1]
    # A tightly cropped shape can hold most of the border, but seldom the corners too.
    corners = light[[0, 0, -1, -1], [0, -1, 0, -1]].mean()
    return find_runs(light, zeros=bool(_get_border(light).mean() + corners > 1))


def _get_border(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _is_mostly_dark(page_fraction: float, border_fraction: float) -> bool:
    """The page weighs twice as much as the border, which may be a scanner's black margin."""
    return 2 * page_fraction + border_fraction > 1.5


def _has_dark_background(sample: Array, gray: Array, darkest: float, lightest: float) -> bool:
    margin = (lightest - darkest) / 5
    if np.mean((sample < darkest + margin) | (sample > lightest - margin)) > 0.8:
        middle = (darkest + lightest) / 2
        return _is_mostly_dark(
            float(np.mean(sample < middle)), float(np.mean(_get_border(gray) < middle))
        )
    # The histogram is not bimodal, so the lines are the outliers from the local median.
    residual = sample.astype(np.float32) - cv2.medianBlur(sample, 15)
    return bool(np.sum(residual * residual * residual) > 0)


def _estimate_background(sample: Array) -> tuple[Array, float]:
    """Return the background brightness on a coarse grid, and its noise in gray levels."""
    cell_size = max(max(sample.shape) // _GRID_SIZE, 2)
    brightest = cv2.dilate(sample, np.ones((cell_size, cell_size), np.uint8))
    size = [max(side // cell_size, 1) for side in sample.shape[::-1]]
    coarse = cv2.resize(brightest, size, interpolation=cv2.INTER_AREA)
    padded = cv2.copyMakeBorder(coarse, 6, 6, 6, 6, cv2.BORDER_REPLICATE)  # keeps a shaded edge
    coarse = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))[6:-6, 6:-6]
    coarse = np.maximum(coarse, np.uint8(0.3 * coarse.max()))  # darker than this is a fill
    # Most adjacent pixels are both background. A cell's maximum is 2 deviations above its mean.
    differences = cv2.absdiff(sample, np.roll(sample, 1, axis=1))[::3]
    noise = min(1.1 * float(np.median(differences)), 8.0)
    return cv2.subtract(coarse, 2 * noise), noise


@kernel
def _threshold_foreground(
    gray: Array,
    local_minimum: Array,
    background_rows: Array,
    weak_limits: Array,
    strong_limits: Array,
) -> Array:
    """Overwrite `local_minimum` with the foreground mask, and return it.

    Foreground is at least half as dark as its darkest neighbor, so a line keeps its width and a
    hairline that downscaling has lightened is kept. `background_rows` has the background level
    of all columns at evenly spaced rows. On the same grid, foreground is darker than
    `weak_limits`, and anything as dark as `strong_limits` is foreground.
    """
    for row in range(len(gray)):
        band = row * len(background_rows) // len(gray)
        pixels = gray[row]
        minimums = local_minimum[row]
        background = background_rows[band]
        weak_limit = weak_limits[band]
        strong_limit = strong_limits[band]
        for x in range(len(pixels)):  # branch-free, so that it is vectorized
            level_sum = np.int16(background[x]) + np.int16(minimums[x])
            is_half_dark = np.int16(pixels[x]) * 2 <= level_sum
            is_strong = pixels[x] <= strong_limit[x]
            minimums[x] = (pixels[x] < weak_limit[x]) & (is_strong | is_half_dark)
    return local_minimum
