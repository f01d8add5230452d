"""Manifests with one row for each bounding box."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.import_plan import ImportItem


class BoxColumns(NamedTuple):
    names: tuple[str, ...]
    has_size: bool  # the last two are the width and height, not the opposite corner


# `x, y, width, height` is absent: it may give a corner, a center or a camera position.
_CORNER_COLUMNS = (
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "x1 y1 x2 y2",
    "xtl ytl xbr ybr",
    "left top right bottom",
)
_SIZE_COLUMNS = (
    "bboxx bboxy bboxwidth bboxheight",
    "bboxx bboxy bboxw bboxh",
    "left top width height",
)
_UNREAD_COLUMN = re.compile(
    r"bbox.*|box|[xy]_?(min|max|cent(er|re))?|cent(er|re)_?[xy]|region_shape.*"
)


def find_box_columns(headings: Collection[str]) -> BoxColumns | None:
    by_key = {heading.replace("_", ""): heading for heading in headings}
    for spelling in (*_CORNER_COLUMNS, *_SIZE_COLUMNS):
        keys = spelling.split()
        if all(key in by_key for key in keys):
            return BoxColumns(tuple(by_key[key] for key in keys), spelling in _SIZE_COLUMNS)
    return None


def find_unread_box_columns(headings: Collection[str]) -> list[str]:
    """Columns that look like coordinates, in a convention that cannot be inferred."""
    return sorted(filter(_UNREAD_COLUMN.fullmatch, headings))


def pop_box_annotation(metadata: dict[str, Any], columns: BoxColumns) -> dict[str, Any] | None:
    """Remove a row's box from its metadata, and return it as an annotation, or None."""
    cells = [metadata.pop(name, None) for name in columns.names]
    if all(cell is None for cell in cells):
        return None
    try:
        left, top, right, bottom = map(float, cells)
    except TypeError, ValueError:
        message = f"{', '.join(columns.names)} must be four numbers, not {cells}."
        raise InvalidInputError("invalid-row", message, "Correct the row.") from None
    if columns.has_size:
        right += left
        bottom += top
    if right <= left or bottom <= top:
        message = f"The box {', '.join(columns.names)} = {cells} has no area."
        raise InvalidInputError("invalid-row", message, "Correct the row.")
    if max(right, bottom) <= 1:
        return {"polygon": [left, top, right, top, right, bottom, left, bottom], "relative": True}
    return {"box": [left, top, right - left, bottom - top]}


def merge_box_rows(rows: Sequence[tuple[ImportItem, dict[str, Any] | None]]) -> ImportItem:
    """One item from the rows of one image. Values that differ between rows go to the regions."""
    first = rows[0][0]
    shared = {
        name: value
        for name, value in first.metadata.items()
        if all(item.metadata.get(name) == value for item, _ in rows)
    }
    annotations = [
        annotation
        | {"label": item.label}
        | {"metadata": {name: value for name, value in item.metadata.items() if name not in shared}}
        for item, annotation in rows
        if annotation
    ]
    if not annotations:
        return replace(first, is_good=not first.label and not first.mask)
    labels = {item.label for item, annotation in rows if annotation}
    label = labels.pop() if len(labels) == 1 else None
    return replace(
        first,
        label=label,
        metadata=shared,
        segmentation=first.segmentation | {"outlines": annotations},
    )
