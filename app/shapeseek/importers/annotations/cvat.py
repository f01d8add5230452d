"""CVAT's own XML format, "CVAT for images 1.1"."""

import posixpath
import re
from xml.etree.ElementTree import Element

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.limits import Limits
from shapeseek.importers.annotations import geometry
from shapeseek.importers.annotations.items import (
    Shape,
    apply_image_tags,
    build_annotation_error,
    build_item,
    merge_shapes,
    normalize_label,
    parse_number,
)
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan


def read_cvat(tree: FileTree, name: str, root: Element, plan: ImportPlan) -> None:
    if root.find("track") is not None or root.find("image") is None:
        raise build_annotation_error(
            "The XML has `track` elements, as in CVAT for video, or no `image` element.",
            "Export the task as CVAT for images, or as COCO.",
        )
    for image in root.findall("image"):
        with plan.capture_errors(f"{name}: {image.get('name')}"):
            file = _find_image_file(tree, name, image)
            plan.consumed_files.add(file)
            nodes = [node for node in image if node.tag != "tag"]
            nodes.sort(key=lambda node: parse_number(node.get("z_order", 0), "z_order"))
            regions = merge_shapes([_read_shape(node) for node in nodes])
            item = build_item(file, regions, (image.get("width"), image.get("height")))
            tags = [normalize_label(tag.get("label")) for tag in image.findall("tag")]
            apply_image_tags(item, list(dict.fromkeys(filter(None, tags))), "tags", plan)
            plan.add(item, "defects")


def _find_image_file(tree: FileTree, name: str, image: Element) -> str:
    """An export puts a task's files under images/, and a project's under images/<subset>/."""
    reference = image.attrib["name"]
    for directory in (f"images/{image.get('subset', 'default')}", "images"):
        path = posixpath.join(posixpath.dirname(name), directory, reference)
        if path in tree:
            return path
    return tree.find(reference, name)


def _read_shape(node: Element) -> Shape:
    label = normalize_label(node.get("label"))
    group_id = node.get("group_id", "0")
    return Shape(
        _build_rings(node),
        label,
        None if group_id == "0" else group_id,
        is_eraser=label == "background",  # as in CVAT's mask export
    )


def _read_numbers(node: Element, *attributes: str) -> list[float]:
    return [parse_number(node.get(attribute), attribute) for attribute in attributes]


def _read_points(node: Element) -> Array:
    values = re.split(r"[;,]", node.attrib["points"].strip("; "))
    return np.reshape([parse_number(value, "points") for value in values], (-1, 2))


def _build_rings(node: Element) -> list[geometry.Ring]:
    degrees = parse_number(node.get("rotation", 0), "rotation")
    match node.tag:
        case "box":
            ring = geometry.build_rectangle(*_read_numbers(node, "xtl", "ytl", "xbr", "ybr"))
            return [geometry.rotate_ring(ring, degrees)]
        case "ellipse":
            x, y, radius_x, radius_y = _read_numbers(node, "cx", "cy", "rx", "ry")
            ring = geometry.build_ellipse((x, y), radius_x, radius_y)
            return [geometry.rotate_ring(ring, degrees)]
        case "polygon":
            return [geometry.flatten_points(_read_points(node))]
        case "polyline":  # traced in both directions, so that it encloses nothing
            points = _read_points(node)
            return [geometry.flatten_points(np.concatenate([points, points[::-1]]))]
        case "points":
            return [geometry.flatten_points(point) for point in _read_points(node)]
        case "mask":
            return _build_mask_rings(node)
        case tag:
            raise build_annotation_error(
                f"The CVAT shape `{tag}` is not supported.", "Draw it as a box, polygon or mask."
            )


def _build_mask_rings(node: Element) -> list[geometry.Ring]:
    """`rle` alternates background and foreground counts, row by row within the mask's box."""
    from shapeseek.imaging.run_length import find_runs

    left, top, width, height = map(round, _read_numbers(node, "left", "top", "width", "height"))
    Limits().check_pixels(width, height)
    counts = [int(count) for count in node.attrib["rle"].split(",")]
    if min(counts) < 0 or sum(counts) != width * height:
        raise build_annotation_error(f"`rle` does not fill the mask's {width} x {height} pixels.")
    bitmap = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(height, width)
    return geometry.build_run_rings(find_runs(bitmap).tolist(), left, top)
