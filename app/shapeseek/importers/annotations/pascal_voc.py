"""Pascal VOC XML, with the rotated boxes and polygons that annotation tools add to it."""

import math
from xml.etree.ElementTree import Element

from shapeseek.importers.annotations.items import (
    AnnotationFields,
    build_annotation_error,
    build_box_annotation,
    build_item,
    normalize_label,
    parse_number,
)
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan
from shapeseek.importers.parsing import get_element_text


def read_voc(
    tree: FileTree, name: str, root: Element, plan: ImportPlan, sidecar_image: str | None
) -> None:
    """`sidecar_image` has the same stem. It overrides `filename`, which a rename makes stale."""
    objects = [
        node for node in root.iter("object") if get_element_text(node.find("deleted")) != "1"
    ]
    if not objects and get_element_text(root.find("segmented")) == "1":
        return  # the defects are in the image's mask, so it is not a good sample
    file = sidecar_image or tree.find(get_element_text(root.find("filename")), name)
    plan.consumed_files.add(file)
    regions = [_build_annotation(node) for node in objects]
    width, height = (
        int(parse_number(get_element_text(root.find(path)) or 0, path))
        for path in ("size/width", "size/height")
    )
    plan.add(build_item(file, regions, (width, height)), "defects")


def _read_numbers(parent: Element, *tags: str) -> list[float]:
    return [parse_number(get_element_text(parent.find(tag)), f"{parent.tag}/{tag}") for tag in tags]


def _build_annotation(node: Element) -> AnnotationFields:
    label = normalize_label(get_element_text(node.find("name")))
    if (rotated_box := node.find("robndbox")) is not None:  # roLabelImg
        x, y, width, height, radians = _read_numbers(rotated_box, "cx", "cy", "w", "h", "angle")
        box = [x - width / 2, y - height / 2, width, height]
        return build_box_annotation(box, math.degrees(radians), label)
    if vertices := node.findall("polygon/pt"):  # the LabelMe web tool
        return {"polygon": [_read_numbers(vertex, "x", "y") for vertex in vertices], "label": label}
    if (bounds := node.find("bndbox")) is None:
        raise build_annotation_error(f"The object {label!r} has no `bndbox`.")
    left, top, right, bottom = _read_numbers(bounds, "xmin", "ymin", "xmax", "ymax")
    # Coordinates count from 1, and include both ends.
    box = [left - 1, top - 1, right - left + 1, bottom - top + 1]
    rotation = get_element_text(node.find("attributes/attribute[name='rotation']/value"))  # CVAT
    return build_box_annotation(box, parse_number(rotation or 0, "rotation"), label)
