"""Detect the format of each manifest, annotation file and USPTO package, and call its reader."""

import posixpath
import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from shapeseek.core.errors import InvalidInputError, ShapeSeekError
from shapeseek.importers import annotations, directory_layout, uspto
from shapeseek.importers.annotations import yolo_config
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan
from shapeseek.importers.options import Format, ImportOptions
from shapeseek.importers.parsing import (
    DecodedText,
    check_encoding,
    decode_text,
    parse_json,
    parse_xml,
)
from shapeseek.importers.sidecar_files import SidecarMatcher
from shapeseek.importers.tables.manifests import read_manifest

TABLE_SUFFIXES = ".csv", ".tsv", ".jsonl", ".ndjson"
MARKUP_SUFFIXES = ".xml", ".sgm", ".sgml"
_MANIFEST_STEM = re.compile(r"manifest|metadata|labels|documents")
_BOX_HEADING = re.compile(rb"\bx_?min\b", re.IGNORECASE)
_HEADER_BYTES = 2048
_XML_FORMATS: dict[str, Format] = {"annotation": "voc", "annotations": "cvat"}
_XML_FORMATS |= dict.fromkeys(uspto.USPTO_ROOTS, "uspto")
_DATASET_FORMATS = "manifest", "coco", "cvat"  # one file describes many images


class _DetectedFile(NamedTuple):
    format: Format | None
    content: Any = None  # JSON value, XML element or bytes, depending on `format`
    decoded: DecodedText | None = None


class FormatDispatcher:
    """Reads the files that describe images. Their labels override those of directory names."""

    def __init__(
        self, tree: FileTree, images: list[str], options: ImportOptions, plan: ImportPlan
    ) -> None:
        self._tree = tree
        self._images = images
        self._options = options
        self._plan = plan
        self._matcher = SidecarMatcher(name for name in images if not name.lower().endswith(".pdf"))

    def _is_enabled(self, format: Format) -> bool:
        return self._options.format in (None, format)

    def read_file(self, name: str) -> None:
        plan = self._plan
        entry_count = len(plan.report_entries)
        format = None
        with plan.capture_errors(name):
            format, content, decoded = self._detect_format(name)
            if format and self._is_enabled(format):
                plan.consumed_files.add(name)
                plan.formats[format] += 1
                if decoded:
                    check_encoding(decoded, name, plan)
                self._call_reader(name, format, content)
        errors = [
            entry
            for entry in plan.report_entries[entry_count:]
            if (entry.file, entry.outcome) == (name, "failed")
        ]
        if not errors:
            return
        plan.consumed_files.add(name)
        # Added without its annotation, an image would block the corrected import.
        candidates = [] if format in _DATASET_FORMATS else self._matcher.list_candidates(name)
        if candidates:
            plan.consumed_files.update(candidates)
        elif self._options.entry or self._describes_dataset(name, format):
            message = f"{name}: {errors[0].detail}"
            raise InvalidInputError("invalid-import", message, "Nothing was imported.")
        elif name.lower().endswith(MARKUP_SUFFIXES):
            plan.consumed_files.update(self._list_package_images(name))

    def _describes_dataset(self, name: str, format: Format | None) -> bool:
        """Whether the file lists many images. If it is too corrupt to parse, its name decides."""
        basename = posixpath.basename(name.lower())
        return format in _DATASET_FORMATS or bool(
            re.search(r"coco|^instances_|^annotations\.", basename)
        )

    def _list_package_images(self, name: str) -> list[str]:
        """The USPTO names a package's images after its text file: X.XML has X-D00001.TIF."""
        prefix = directory_layout.normalize_path(name).rpartition(".")[0] + "-"
        return [
            image
            for image in self._images
            if directory_layout.normalize_path(image).startswith(prefix)
        ]

    def _detect_format(self, name: str) -> _DetectedFile:
        path = PurePosixPath(name.lower())
        if path.suffix == ".json" and (self._is_enabled("coco") or self._is_enabled("labelme")):
            decoded = decode_text(self._tree.read(name))
            content = parse_json(decoded.text)
            keys = content.keys() if isinstance(content, dict) else set()
            if keys >= {"images", "annotations"}:
                return _DetectedFile("coco", content, decoded)
            return _DetectedFile("labelme" if "shapes" in keys else None, content, decoded)
        if path.suffix in MARKUP_SUFFIXES and any(map(self._is_enabled, _XML_FORMATS.values())):
            data = self._tree.read(name)
            if uspto.is_legacy_package(data):
                return _DetectedFile("uspto", data)
            root = parse_xml(data)
            return _DetectedFile(_XML_FORMATS.get(root.tag), root)
        is_manifest = self._options.entry or (
            path.suffix in TABLE_SUFFIXES
            and (
                self._options.format == "manifest"
                or _MANIFEST_STEM.fullmatch(path.stem)
                or _BOX_HEADING.search(self._tree.read(name, _HEADER_BYTES))
            )
        )
        return _DetectedFile("manifest" if is_manifest else None)

    def _call_reader(self, name: str, format: Format, content: Any) -> None:
        tree = self._tree
        plan = self._plan
        match format:
            case "manifest":
                read_manifest(tree, name, self._options, plan)
            case "coco":
                annotations.read_coco(tree, name, content, plan)
            case "cvat":
                annotations.read_cvat(tree, name, content, plan)
            case "labelme":
                annotations.read_labelme(tree, name, content, plan, self._matcher.find_image(name))
            case "voc":
                annotations.read_voc(tree, name, content, plan, self._matcher.find_image(name))
            case "uspto" if isinstance(content, bytes):
                uspto.read_legacy_package(tree, name, content, plan)
            case "uspto":
                uspto.read_xml_package(tree, name, content, plan)

    def read_yolo_files(self, names: list[str], unmasked_images: list[str]) -> None:
        """Text files named after images are YOLO labels, in a directory where some look like it."""
        plan = self._plan
        unused = [name for name in names if name not in plan.consumed_files]
        candidates = {
            name: images
            for name in unused
            if name.lower().endswith(".txt") and (images := self._matcher.list_candidates(name))
        }
        has_class_list = any(yolo_config.is_config_file(self._tree, name) for name in unused)
        directories = set()
        for name in candidates:
            if posixpath.dirname(name) not in directories and self._is_yolo_file(
                name, has_class_list
            ):
                directories.add(posixpath.dirname(name))
        if not directories:
            return
        dataset = annotations.YoloDataset(self._tree, unused, plan)
        for name, images in candidates.items():
            if name in plan.consumed_files or posixpath.dirname(name) not in directories:
                continue
            if plan.consumed_files.issuperset(images):
                continue
            plan.consumed_files.update([name, *images])
            plan.formats["yolo"] += 1
            with plan.capture_errors(name):
                if len(images) > 1:
                    message = f"It could belong to {images[0]} or {images[1]}."
                    raise InvalidInputError("ambiguous-file", message, "Rename one of them.")
                dataset.read_labels(name, images[0])
        dataset.add_background_images(
            [name for name in unmasked_images if name not in plan.consumed_files]
        )

    def _is_yolo_file(self, name: str, has_class_list: bool) -> bool:
        if self._options.format == "yolo":
            return True
        if any(map(directory_layout.is_mask_directory, directory_layout.split_directories(name))):
            return True
        try:
            text = decode_text(self._tree.read(name)).text
        except ShapeSeekError:
            return False
        return annotations.is_yolo_text(text) if text.strip() else has_class_list
