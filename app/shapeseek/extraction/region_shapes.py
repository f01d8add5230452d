"""The pixels of stored regions, as COCO run lengths. It runs in worker processes."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.limits import Limits
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.run_length import (
    Runs,
    compute_area,
    create_box_runs,
    find_runs,
    get_bounding_box,
    rasterize_runs,
    translate_runs,
)
from shapeseek.imaging.segmentation import ImagingConfig, segment_page


class StoredRegion(NamedTuple):
    index_on_page: int
    box: Box
    outline: list[list[int]] | None
    is_annotated: bool  # by the mask, box or outlines of its image


class RegionShape(NamedTuple):
    counts: list[int]
    area: int


class PageShapes(NamedTuple):
    box: Box
    shapes: list[RegionShape]
    png: bytes | None


def compute_page_shapes(
    source: ImageInput,
    page_number: int,
    regions: Sequence[StoredRegion],
    imaging: ImagingConfig,
    limits: Limits,
    needs_png: bool,
) -> PageShapes:
    page = ImageFile(source.data, limits, is_color=imaging.is_color).decode_page(page_number)
    annotated = []
    if any(region.is_annotated for region in regions):
        annotated = segment_page(page, imaging, source.segmentation, source.mask, limits)
    shapes = []
    for region in regions:
        if region.is_annotated and region.index_on_page < len(annotated):
            runs = annotated[region.index_on_page].runs
        elif region.outline:
            runs = _fill_outline(region.outline, region.box)
        else:
            runs = create_box_runs(region.box)
        shapes.append(RegionShape(encode_column_runs(runs, page.box), compute_area(runs)))
    return PageShapes(page.box, shapes, encode_png(page.pixels) if needs_png else None)


def _fill_outline(outline: Sequence[Sequence[int]], box: Box) -> Runs:
    """Simplification can move an outline one pixel off a side of `box`. That is undone."""
    rings = [np.reshape(ring, (-1, 2)) - box[:2] for ring in outline]
    points = np.concatenate(rings)
    last = np.array(box[2:]) - 1
    mask = np.zeros((box.height, box.width), np.uint8)
    for ring in rings:
        snapped = np.where((ring == points.min(axis=0)) & (ring == 1), 0, ring)
        snapped = np.where((ring == points.max(axis=0)) & (ring == last - 1), last, snapped)
        for vertices in (ring, snapped):
            cv2.fillPoly(mask, [vertices.astype(np.int32)], 1)
    return translate_runs(find_runs(mask), box.x, box.y)


def encode_column_runs(runs: Runs, page: Box) -> list[int]:
    """Return the alternating background and foreground lengths, in column-major order.

    >>> encode_column_runs(create_box_runs(Box(1, 1, 2, 1)), Box(0, 0, 4, 3))
    [4, 1, 2, 1, 4]
    """
    box = get_bounding_box(runs)
    columns = find_runs(np.ascontiguousarray(rasterize_runs(runs, box).T)).astype(np.int64)
    edges = (columns[:, :1] + box.x) * page.height + box.y + columns[:, 1:]
    counts: list[int] = np.diff(edges.ravel(), prepend=0, append=page.width * page.height).tolist()
    return counts
