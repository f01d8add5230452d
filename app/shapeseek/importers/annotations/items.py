"""Region annotations and import items, shared by all annotation formats."""

import math
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.annotations.geometry import (
    Ring,
    build_rectangle,
    compute_bounds,
    rotate_ring,
)
from shapeseek.importers.import_plan import ImportItem, ImportPlan

type AnnotationFields = dict[str, Any]  # validated as a `RegionAnnotation` at ingestion


@dataclass(frozen=True)
class Shape:
    rings: list[Ring]
    label: str | None
    group_id: Hashable | None = None
    is_eraser: bool = False  # subtracted from the shapes drawn before it
    metadata: dict[str, Any] = field(default_factory=dict)


def merge_shapes(shapes: Sequence[Shape]) -> list[AnnotationFields]:
    """Return one annotation per shape, or per group of shapes with the same label."""
    regions: dict[Hashable, AnnotationFields] = {}
    for index, shape in enumerate(shapes):
        if not shape.rings:
            continue
        if shape.is_eraser:
            for region in regions.values():
                if _do_bounds_overlap(region["polygon"], shape.rings):
                    region.setdefault("holes", []).extend(shape.rings)
            continue
        key = index if shape.group_id is None else (shape.label, str(shape.group_id))
        region = regions.setdefault(key, {"polygon": [], "label": shape.label, "metadata": {}})
        region["polygon"] += shape.rings
        region["metadata"] |= shape.metadata
    return list(regions.values())


def _do_bounds_overlap(first: list[Ring], second: list[Ring]) -> bool:
    first_min, first_max = compute_bounds(first)
    second_min, second_max = compute_bounds(second)
    return bool((first_min <= second_max).all() and (second_min <= first_max).all())


def build_box_annotation(
    box: Sequence[float], degrees: float, label: str | None
) -> AnnotationFields:
    """`box` is [x, y, width, height] before a clockwise rotation about its center."""
    if not degrees:
        return {"box": list(box), "label": label}
    x, y, width, height = box
    ring = rotate_ring(build_rectangle(x, y, x + width, y + height), degrees)
    return {"polygon": ring, "label": label}


def build_item(
    file: str, regions: list[AnnotationFields], size: tuple[Any, Any] = (0, 0)
) -> ImportItem:
    """An image without regions is a good sample, and is stored whole."""
    if not regions:
        return ImportItem(file, segmentation={"split": False}, is_good=True)
    labels = {region["label"] for region in regions}
    label = labels.pop() if len(labels) == 1 else None
    segmentation = {"outlines": regions, "size": size if all(size) else None}
    return ImportItem(file, label=label, segmentation=segmentation)


def apply_image_tags(item: ImportItem, tags: list[str], field_name: str, plan: ImportPlan) -> None:
    """Store image-level tags as metadata. On an image without regions, one tag is its class."""
    if not tags:
        return
    item.metadata[field_name] = tags
    if not item.is_good:
        return
    item.is_good = False
    item.segmentation = {}
    if len(tags) == 1:
        item.label = tags[0]
    else:
        plan.warn(item.file, f"Stored without a label: it has several {field_name}, {tags}.")


def normalize_label(name: object) -> str | None:
    """Normalize Unicode and spaces, so that visually identical names are one class."""
    if name is None:
        return None
    return (
        unicodedata.normalize("NFC", str(name)).replace("\N{NO-BREAK SPACE}", " ").strip() or None
    )


def parse_number(value: Any, field_name: str) -> float:
    """Parse `value`, a number or a numeric string, as a finite float."""
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise build_annotation_error(f"`{field_name}` is {value!r:.60}, which is not a number.")
    return number


def build_annotation_error(
    message: str, hint: str = "Correct the annotation."
) -> InvalidInputError:
    return InvalidInputError("invalid-annotation", message, hint)
