"""Rasterization of polygons, boxes and COCO run lengths."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError, TooLargeError
from shapeseek.imaging.box import Box
from shapeseek.imaging.run_length import (
    Runs,
    clip_runs,
    compute_area,
    create_box_runs,
    find_runs,
    get_bounding_box,
    merge_runs,
    rasterize_runs,
    translate_runs,
)
from shapeseek.imaging.segmentation_options import RegionAnnotation, Rle

_MAX_CROSSING_COUNT = 10_000_000  # of a polygon's edges with the rows


def rasterize_annotation(annotation: RegionAnnotation, page: Box) -> Runs:
    """Return the runs that `annotation` covers within `page`."""
    runs = _rasterize_shape(annotation, page)
    if not annotation.holes or not len(runs):
        return runs
    box = get_bounding_box(runs)
    holes = clip_runs(_rasterize_rings(annotation.holes, annotation.relative, page), box)
    return translate_runs(
        find_runs(rasterize_runs(runs, box) > rasterize_runs(holes, box)), box.x, box.y
    )


def _rasterize_shape(annotation: RegionAnnotation, page: Box) -> Runs:
    if annotation.box:
        return clip_runs(create_box_runs(annotation.box.intersect(page)), page)
    if annotation.rle:
        return _decode_rle(annotation.rle, page)
    return _rasterize_rings(annotation.polygon or [], annotation.relative, page)


def _rasterize_rings(rings: list[list[float]], is_relative: bool, page: Box) -> Runs:
    scale = page[2:] if is_relative else 1
    return merge_runs(*(_rasterize_ring(np.reshape(ring, (-1, 2)) * scale, page) for ring in rings))


def _rasterize_ring(points: Array, page: Box) -> Runs:
    """Return the pixels whose centers are inside. A thin ring gets the pixels that it touches."""
    ends = np.roll(points, -1, axis=0)
    first, last = (
        np.clip(np.ceil(vertices[:, 1] - 0.5), 0, page.height).astype(int)
        for vertices in (points, ends)
    )
    counts = np.abs(last - first)
    if counts.sum() > _MAX_CROSSING_COUNT:
        raise TooLargeError(
            "too-large",
            f"The edges of `polygon` cross pixel rows {counts.sum():,} times; "
            f"the limit is {_MAX_CROSSING_COUNT:,}.",
            "Send it as a mask.",
        )
    edge = np.repeat(np.arange(len(points)), counts)
    rows = np.minimum(first, last)[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    (x, y) = points[edge].T
    (dx, dy) = (ends - points)[edge].T
    columns = np.ceil(x + (rows + 0.5 - y) * dx / dy - 0.5).clip(0, page.width)
    order = np.lexsort((columns, rows))
    inside = np.column_stack([rows[order][::2], columns[order].reshape(-1, 2)]).astype(np.int32)
    inside = clip_runs(inside, page)
    visible_extents = np.abs(ends.clip(0, page[2:]) - points.clip(0, page[2:]))
    if compute_area(inside) >= max(visible_extents.max(axis=1).sum() / 2 - 1, 1):
        return inside
    corners = np.floor(points.clip(-(2**24), 2**24)).astype(np.int32)
    box = Box(*cv2.boundingRect(corners)).intersect(page)
    canvas = np.zeros((box.height, box.width), np.uint8)
    if not canvas.size:
        return inside
    cv2.polylines(canvas, [(corners - box[:2]).astype(np.int32)], True, 1)
    return merge_runs(inside, translate_runs(find_runs(canvas), box.x, box.y))


def _decode_rle(rle: Rle, page: Box) -> Runs:
    counts = _decompress_counts(rle.counts) if isinstance(rle.counts, str) else rle.counts
    if rle.size != (page.height, page.width):
        raise InvalidInputError(
            "mask-size",
            f"The RLE's size is {list(rle.size)}, and the page's is {[page.height, page.width]}.",
            "Give it as [height, width].",
        )
    if sum(counts) != page.height * page.width or min(counts) < 0:
        raise InvalidInputError(
            "invalid-rle",
            f"`rle.counts` must be non-negative and sum to {page.height * page.width}; "
            f"their sum is {sum(counts)}.",
            "Encode it again.",
        )
    by_columns = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
    return find_runs(by_columns.reshape(page.width, page.height).T)


def _decompress_counts(text: str) -> list[int]:
    """Decode COCO's string: 5 bits per character, lowest first, and a continuation bit.

    From the fourth on, each count is stored as its difference from the count two before it.
    """
    counts: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32 or shift > 60:
            if bits & 16:  # the sign bit
                value -= 1 << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
