"""Manifests with one row per image, or one row per document."""

import posixpath
from collections import defaultdict
from contextlib import suppress
from typing import Any

from shapeseek.core.errors import InvalidInputError, ShapeSeekError
from shapeseek.importers.directory_layout import normalize_path
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportItem, ImportPlan, ReportEntry
from shapeseek.importers.options import ImportOptions
from shapeseek.importers.parsing import parse_json, read_text
from shapeseek.importers.references import is_absolute
from shapeseek.importers.tables import box_rows
from shapeseek.importers.tables.column_types import (
    Column,
    find_decimal_separators,
    infer_column_type,
)
from shapeseek.importers.tables.table_reader import Row, read_table

# The headings that fill each built-in field of an image, in order of preference.
_HEADINGS = {
    "file": (
        "file",
        "filename",
        "file_name",
        "path",
        "file_path",
        "filepath",
        "image",
        "image_path",
        "image_file",
        "picture",
    ),
    "mask": ("mask", "mask_file", "mask_path"),
    "id": ("id", "image_id"),
    "document": (
        "document",
        "document_id",
        "document_number",
        "patent",
        "patent_number",
        "publication_number",
    ),
    "label": ("label",),
    "pages": ("pages", "page"),
    "metadata": ("metadata",),
}
_KEY_HEADINGS = (*_HEADINGS["file"], *_HEADINGS["document"], "number")


class _PathColumn:
    """The paths of one column, which share one base directory."""

    def __init__(self, tree: FileTree, manifest: str, rows: list[Row], heading: str) -> None:
        self._tree = tree
        self._manifest = manifest
        self._is_mask = heading in _HEADINGS["mask"]
        references = dict.fromkeys(
            str(row.values[heading]) for row in rows if heading in row.values
        )
        # If one relative path exists as written, another that does not is a missing file.
        self._has_literal_paths = any(map(self._exists_as_written, references))
        self._directories: dict[str, set[str]] = defaultdict(set)
        for reference in filter(is_absolute, references):
            with suppress(ShapeSeekError):
                self._directories[self._find(reference)].add(
                    posixpath.dirname(normalize_path(reference))
                )

    def _exists_as_written(self, reference: str) -> bool:
        with suppress(ShapeSeekError):
            self._tree.find(reference, self._manifest, search=False)
            return not is_absolute(reference)
        return False

    def _find(self, reference: str) -> str:
        search = is_absolute(reference) or not self._has_literal_paths
        return self._tree.find(reference, self._manifest, search=search, is_mask=self._is_mask)

    def resolve(self, reference: str) -> str:
        name = self._find(reference)
        if is_absolute(reference) and len(self._directories[name]) > 1:
            message = f"{reference!r} and a path in another directory both match {name}."
            raise InvalidInputError(
                "ambiguous-file", message, "Write paths relative to the manifest."
            )
        return name


def read_manifest(tree: FileTree, name: str, options: ImportOptions, plan: ImportPlan) -> None:
    rows = read_table(read_text(tree, name, plan), _KEY_HEADINGS)
    present = {heading for row in rows for heading in row.values}
    field_headings = _assign_headings(present)
    # `class` can be the label, and stays a field for hierarchical filters.
    key_heading = field_headings.get("file") or field_headings["document"]
    data_rows = [row for row in rows if key_heading in row.values]  # skips a row of units
    columns = _infer_columns(
        data_rows, present - (set(field_headings.values()) - {"class"}), options
    )
    roles = [
        f"{heading} as {field}" for field, heading in field_headings.items() if heading in present
    ]
    types = [f"{heading}: {column.description}" for heading, column in columns.items()]
    plan.notes.append(f"Columns of {name}: {'; '.join(roles + types)}.")
    for heading, column in columns.items():
        if column.outlier:
            detail = (
                f"Column {heading!r} is stored as text, because {column.outlier!r} is not a number."
            )
            plan.warn(name, detail)
    if "file" in field_headings:
        _read_image_rows(tree, name, rows, field_headings, columns, plan)
        return
    for row in rows:
        with plan.capture_errors(f"{name} line {row.line}"):
            fields, metadata = _parse_row(row, field_headings, columns)
            _add_to_document(plan.documents.setdefault(str(fields["document"]), {}), metadata)


def _assign_headings(present: set[str]) -> dict[str, str]:
    """The heading that fills each field, or an empty string."""
    field_headings = {
        field: next((heading for heading in headings if heading in present), "")
        for field, headings in _HEADINGS.items()
    }
    if not field_headings["file"]:
        return {
            "document": field_headings["document"] or "number",
            "metadata": field_headings["metadata"],
        }
    if not field_headings["label"]:
        field_headings["label"] = next(
            (heading for heading in ("class", "category", "defect") if heading in present), ""
        )
    return field_headings


def _infer_columns(
    rows: list[Row], headings: set[str], options: ImportOptions
) -> dict[str, Column]:
    texts = defaultdict(list)
    for row in rows:
        for heading, value in row.values.items():
            if isinstance(value, str) and not row.error_message:
                texts[heading].append(value)
    if options.decimal:
        separators = {"." if options.decimal == "point" else ","}
    else:
        separators = find_decimal_separators(
            text for heading in headings for text in texts[heading]
        )
    return {
        heading: infer_column_type(heading, texts[heading], options.dates, separators)
        if texts[heading]
        else Column({}, "JSON values")
        for heading in sorted(headings)
    }


def _parse_row(
    row: Row, field_headings: dict[str, str], columns: dict[str, Column]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the built-in fields and the metadata of `row`."""
    if row.error_message:
        raise InvalidInputError("invalid-row", row.error_message, "Correct the row.")
    fields = {field: row.values.get(heading) for field, heading in field_headings.items()}
    key = "file" if "file" in field_headings else "document"
    if fields[key] is None:
        raise InvalidInputError("invalid-row", f"Its `{key}` cell is empty.", "Fill in that cell.")
    nested = fields.pop("metadata") or {}
    metadata = dict(parse_json(nested) if isinstance(nested, str) else nested)
    for heading, value in row.values.items():
        if heading in columns:
            metadata[heading] = columns[heading].values[value] if isinstance(value, str) else value
    return fields, {field: value for field, value in metadata.items() if value is not None}


def _read_image_rows(
    tree: FileTree,
    name: str,
    rows: list[Row],
    field_headings: dict[str, str],
    columns: dict[str, Column],
    plan: ImportPlan,
) -> None:
    files = _PathColumn(tree, name, rows, field_headings["file"])
    masks = _PathColumn(tree, name, rows, field_headings["mask"])
    box_columns = _choose_box_columns(name, {*columns, *rows[0].headings}, plan)
    groups = defaultdict(list)
    failed_files = set()
    for row in rows:
        with plan.capture_errors(f"{name} line {row.line}"):
            file = (
                files.resolve(str(row.values[field_headings["file"]]))
                if field_headings["file"] in row.values
                else ""
            )
            was_valid = file not in failed_files
            if file:  # if the row fails, the image must not be imported without it
                plan.consumed_files.add(file)
                failed_files.add(file)
            fields, metadata = _parse_row(row, field_headings, columns)
            item = _make_item(file, fields, metadata, masks)
            annotation = (
                box_rows.pop_box_annotation(item.metadata, box_columns) if box_columns else None
            )
            if annotation and item.mask:
                raise InvalidInputError("invalid-row", "It has a mask and a box.", "Give only one.")
            groups[file, item.id].append((item, annotation))
            if was_valid:
                failed_files.discard(file)
    for (file, _), group in groups.items():
        item = group[0][0]
        if box_columns and file in failed_files:
            plan.report_entries.append(
                ReportEntry(file, "failed", f"One of its rows in {name} is invalid.")
            )
        elif box_columns and not any(other.mask for other, _ in group):
            plan.add(box_rows.merge_box_rows(group), "defects")
        elif any(other != item for other, _ in group):
            detail = f"{len(group)} rows of {name} give it different values. Give each row an `id`."
            plan.report_entries.append(ReportEntry(file, "failed", detail))
        else:
            plan.add(item, "defects" if item.mask else None)


def _choose_box_columns(
    name: str, headings: set[str], plan: ImportPlan
) -> box_rows.BoxColumns | None:
    box_columns = box_rows.find_box_columns(headings)
    if box_columns:
        plan.notes.append(f"Each row of {name} is a box: {', '.join(box_columns.names)}.")
    elif unread := box_rows.find_unread_box_columns(headings):
        detail = f"The columns {', '.join(unread)} are stored as metadata, not read as a box."
        plan.warn(name, f"{detail} For regions, give xmin, ymin, xmax and ymax.")
    return box_columns


def _make_item(
    file: str, fields: dict[str, Any], metadata: dict[str, Any], masks: _PathColumn
) -> ImportItem:
    pages = fields.pop("pages")
    texts: dict[str, Any] = {
        field: str(value) for field, value in fields.items() if value is not None
    }
    texts["file"] = file
    item = ImportItem(**texts, metadata=metadata)
    if reference := item.mask:
        item.mask = masks.resolve(reference)
        if item.mask == file and normalize_path(reference) != normalize_path(file):
            message = f"There is no file {reference!r}, other than the image itself."
            raise InvalidInputError("no-such-file", message, "Check the path of the mask.")
    if pages:
        item.segmentation["pages"] = (
            pages if isinstance(pages, list) else str(pages).replace(";", ",").split(",")
        )
        item.id = item.id or f"{item.file} p{','.join(map(str, item.segmentation['pages']))}"
    return item


def _add_to_document(metadata: dict[str, Any], row_metadata: dict[str, Any]) -> None:
    """Merge a row into `metadata`. Values that differ between a document's rows become a list."""
    for field, value in row_metadata.items():
        if metadata.setdefault(field, value) != value:
            values = [*_wrap_in_list(metadata[field]), *_wrap_in_list(value)]
            metadata[field] = list(dict.fromkeys(values))


def _wrap_in_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
