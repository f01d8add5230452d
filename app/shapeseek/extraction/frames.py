"""Decoding a page as the input of the anomaly model. It runs in worker processes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError
from shapeseek.core.limits import Limits
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.imaging.masks.rasterization import rasterize_annotation
from shapeseek.imaging.run_length import get_bounding_box, rasterize_runs
from shapeseek.imaging.segmentation_options import RegionAnnotation
from shapeseek.learning.anomaly import EmptyAreaError, PreparedFrame, prepare_frame


class PreparedPage(NamedTuple):
    frame: PreparedFrame
    page_count: int  # of its file


def decode_frame(
    data: bytes,
    page_number: int,
    region_of_interest: Sequence[RegionAnnotation] | None,
    ignore_mask: Sequence[RegionAnnotation] | None,
    limits: Limits,
) -> PreparedPage:
    file = ImageFile(data, limits, is_color=True)
    page = file.decode_page(page_number)
    masks = [_rasterize_area(area, page.box) for area in (region_of_interest, ignore_mask)]
    try:
        return PreparedPage(prepare_frame(page.pixels, *masks), len(file))
    except EmptyAreaError:
        raise InvalidInputError(
            "empty-area",
            "`region_of_interest` and `ignore_mask` leave no pixel of this "
            f"{page.box.width} x {page.box.height} frame to inspect.",
            "Change these settings of the collection.",
        ) from None


def _rasterize_area(area: Sequence[RegionAnnotation] | None, page_box: Box) -> Array | None:
    if area is None:
        return None
    mask = np.zeros((page_box.height, page_box.width), bool)
    for shape in area:
        if len(runs := rasterize_annotation(shape, page_box)):
            box = get_bounding_box(runs)
            mask[box.window] |= rasterize_runs(runs, box)
    return mask
