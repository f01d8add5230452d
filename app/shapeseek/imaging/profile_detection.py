"""Detection of the profile that suits an image."""

import numpy as np

from shapeseek.core.limits import Limits
from shapeseek.core.types import Profile
from shapeseek.imaging.drawings.binarization import binarize_silhouette
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.imaging.masks.decode import read_mask
from shapeseek.imaging.run_length import compute_area, find_runs, get_bounding_box, rasterize_runs

_MIN_SILHOUETTE_THICKNESS = 0.04  # as a fraction of the shape's size; drawn lines are thinner


def detect_profile(data: bytes, limits: Limits) -> Profile:
    file = ImageFile(data, limits, is_color=False)
    if file.media_type == "application/pdf":
        return "drawings"
    page = file.decode_page(1)
    sample = page.gray[::2, ::2]
    histogram = np.bincount(sample.ravel(), minlength=256) / sample.size
    black = histogram[:16].sum()
    white = histogram[225:].sum()
    if black + white < 0.6 or histogram[160:].sum() < 0.001 or histogram[:200].sum() < 0.001:
        return "defects"
    runs = binarize_silhouette(page)
    box = get_bounding_box(runs)
    run_count = len(runs) + len(find_runs(rasterize_runs(runs, box).T))
    min_area = _MIN_SILHOUETTE_THICKNESS * run_count * (box.width * box.height) ** 0.5
    return "shapes" if compute_area(runs) > min_area else "drawings"


def has_class_values(data: bytes, limits: Limits) -> bool:
    """Whether a mask's values are class numbers."""
    return any(value not in (None, 1) for value, _ in read_mask(data, None, limits))
