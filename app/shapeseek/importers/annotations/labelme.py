"""LabelMe JSON, with the meaning that labelme's own exporters give it."""

import base64
import math
from typing import Any

import numpy as np

from shapeseek.core.errors import NotFoundError
from shapeseek.core.limits import Limits
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.importers.annotations import geometry
from shapeseek.importers.annotations.items import (
    Shape,
    apply_image_tags,
    build_annotation_error,
    build_item,
    merge_shapes,
    normalize_label,
)
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan, ReportEntry
from shapeseek.importers.parsing import decode_text, parse_json

# The defaults of labelme's `shape_to_mask`, in pixels.
_LINE_WIDTH = 10
_POINT_RADIUS = 5
_IGNORE = "__ignore__"
_BACKGROUND = "_background_"


def read_labelme(
    tree: FileTree, name: str, content: dict[str, Any], plan: ImportPlan, sidecar_image: str | None
) -> None:
    """`sidecar_image` has the same stem. It overrides `imagePath`, which a rename makes stale."""
    try:
        file = sidecar_image or tree.find(content["imagePath"], name)
    except NotFoundError:
        if not content.get("imageData"):
            raise
        file = name
    plan.consumed_files.add(file)
    shapes = [_read_shape(shape) for shape in content["shapes"]]
    regions = merge_shapes(shapes)
    flags = _get_set_flags(content)
    has_ignored_area = any(shape.label == _IGNORE for shape in shapes)
    if _IGNORE in flags or (has_ignored_area and not regions and not flags):
        plan.report_entries.append(ReportEntry(file, "ignored", f"{name} marks it as `{_IGNORE}`."))
        return
    item = build_item(file, regions, (content.get("imageWidth"), content.get("imageHeight")))
    item.is_embedded = file == name
    apply_image_tags(item, flags, "flags", plan)
    plan.add(item, "defects")


def read_embedded_image(data: bytes) -> bytes:
    """Return the encoded image in the `imageData` field of the LabelMe file `data`."""
    return base64.b64decode(parse_json(decode_text(data).text)["imageData"])


def _get_set_flags(owner: dict[str, Any]) -> list[str]:
    flags = owner.get("flags") or {}
    return [name for name, value in flags.items() if str(value).lower() in ("true", "1")]


def _read_shape(shape: dict[str, Any]) -> Shape:
    label = normalize_label(shape["label"])
    flags = _get_set_flags(shape)
    return Shape(
        _build_rings(shape),
        label,
        normalize_label(shape.get("group_id")),
        is_eraser=label in (_IGNORE, _BACKGROUND),
        metadata={"flags": flags} if flags else {},
    )


def _build_rings(shape: dict[str, Any]) -> list[geometry.Ring]:
    points = np.array(shape["points"], float).reshape(-1, 2)
    if not points.size or not (np.abs(points) <= 10**6).all():
        raise build_annotation_error(f"Shape {shape['label']!r} has no valid `points`.")
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":  # the last is X-AnyLabeling's name
            return [geometry.flatten_points(points)]
        case "rectangle":
            corners = [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]
            return [geometry.build_rectangle(*corners)]
        case "circle":
            radius = math.dist(*points)
            return [geometry.build_ellipse(points[0], radius, radius)]
        case "line" | "linestrip":
            return geometry.build_stroke(points, _LINE_WIDTH)
        case "point" | "points":
            return [geometry.build_ellipse(point, _POINT_RADIUS, _POINT_RADIUS) for point in points]
        case "mask":
            left, top = points.min(axis=0).round().astype(int).tolist()
            return _build_mask_rings(base64.b64decode(shape["mask"]), left, top)
        case shape_type:
            raise build_annotation_error(
                f"`shape_type` {shape_type!r} is not supported.", "Draw the shape as a polygon."
            )


def _build_mask_rings(data: bytes, left: int, top: int) -> list[geometry.Ring]:
    from shapeseek.imaging.masks.decode import read_mask

    # The bitmap is cropped to the shape, so its border says nothing about the background.
    areas = read_mask(data, None, Limits(), SegmentationOptions(mask_background="black"))
    runs = [run for area in areas for run in area.runs.tolist()]
    return geometry.build_run_rings(runs, left, top)
