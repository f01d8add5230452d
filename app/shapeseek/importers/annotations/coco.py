"""COCO JSON: polygons, run lengths and boxes, with CVAT's `rotation` attribute."""

from collections import defaultdict
from typing import Any

from shapeseek.importers.annotations.items import (
    AnnotationFields,
    build_annotation_error,
    build_box_annotation,
    build_item,
    normalize_label,
    parse_number,
)
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan, ReportEntry

type JsonObject = dict[str, Any]


def read_coco(tree: FileTree, name: str, content: JsonObject, plan: ImportPlan) -> None:
    category_names = defaultdict(set)
    for category in content.get("categories") or []:
        category_names[_normalize_id(category["id"])].add(normalize_label(category["name"]))
    annotations_by_id = defaultdict(list)
    for annotation in content["annotations"]:
        annotations_by_id[_normalize_id(annotation["image_id"])].append(annotation)

    file_names_by_id = defaultdict(set)
    entries_by_file: dict[str, dict[str, JsonObject]] = defaultdict(dict)
    for image in content["images"]:
        image_id = _normalize_id(image["id"])
        with plan.capture_errors(f"{name}: {image.get('file_name')}"):
            file_names_by_id[image_id].add(image.get("file_name"))
            entries_by_file[tree.find(image["file_name"], name)][image_id] = image
    for image_id in sorted(annotations_by_id.keys() - file_names_by_id.keys()):
        detail = f"Annotations have the `image_id` {image_id}, which `images` does not list."
        plan.report_entries.append(ReportEntry(f"{name}: image {image_id}", "failed", detail))

    for file, entries in entries_by_file.items():
        plan.consumed_files.add(file)
        image = next(iter(entries.values()))
        with plan.capture_errors(f"{name}: {image['file_name']}"):
            regions = []
            for image_id in entries:
                if len(file_names := file_names_by_id[image_id]) > 1:
                    raise build_annotation_error(
                        f"{len(file_names)} images share the `id` {image_id}, "
                        "so its annotations could belong to any of them.",
                        "Give each image a unique `id`.",
                    )
                for annotation in annotations_by_id[image_id]:
                    label = _get_label(annotation, category_names)
                    regions.append(_build_annotation(annotation, label))
            size = image.get("width"), image.get("height")
            plan.add(build_item(file, regions, size), "defects")


def _normalize_id(value: object) -> str:
    """Scripts write 7 in one list, and "7" or 7.0 in another."""
    return str(value).strip().removesuffix(".0")


def _get_label(annotation: JsonObject, category_names: dict[str, set[str | None]]) -> str | None:
    category_id = _normalize_id(annotation["category_id"])
    if not category_names:
        return category_id
    names = category_names.get(category_id, set())
    if len(names) != 1:
        raise build_annotation_error(
            f"`categories` has {len(names)} names for the `category_id` {category_id}.",
            "List each category exactly once.",
        )
    return next(iter(names))


def _build_annotation(annotation: JsonObject, label: str | None) -> AnnotationFields:
    segmentation = annotation.get("segmentation")
    if segmentation and isinstance(segmentation, dict):
        return {"rle": segmentation, "label": label}
    if segmentation and segmentation != [[]]:
        return {"polygon": segmentation, "label": label}
    bbox = annotation["bbox"]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise build_annotation_error(f"`bbox` is {bbox!r:.60}, not [x, y, width, height].")
    box = [parse_number(value, "bbox") for value in bbox]
    if min(box[2:]) <= 0 or max(box) < 1:
        raise build_annotation_error(f"`bbox` is {bbox}, not [x, y, width, height] in pixels.")
    attributes = annotation.get("attributes")
    rotation = attributes.get("rotation") if isinstance(attributes, dict) else None
    return build_box_annotation(box, parse_number(rotation or 0, "attributes.rotation"), label)
