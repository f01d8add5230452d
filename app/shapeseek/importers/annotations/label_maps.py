"""labelmap.txt, which names the colors of CVAT's and Datumaro's segmentation masks."""

import re
from pathlib import PurePosixPath
from typing import Any

from shapeseek.importers.annotations.items import build_annotation_error, normalize_label
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan, ReportEntry
from shapeseek.importers.parsing import read_text

type LabelMap = list[dict[str, Any]]  # validated as `MaskClass` entries when an item is added

_ENTRY = re.compile(r"(.+?):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(?::.*)?")
_UNLABELED = "background", "_background_", "ignored", "__ignore__", "void"


def apply_label_maps(tree: FileTree, plan: ImportPlan) -> None:
    """Give each mask the nearest labelmap.txt above it. An invalid one fails its images."""
    paths = [PurePosixPath(name) for name in tree.names]
    names = {path.parent: str(path) for path in paths if path.name.lower() == "labelmap.txt"}
    label_maps: dict[str, LabelMap] = {}
    items = []
    for item in plan.items:
        parents = PurePosixPath(item.mask).parents if item.mask else ()
        if name := next(filter(None, map(names.get, parents)), None):
            if name not in label_maps:
                plan.consumed_files.add(name)
                label_maps[name] = []
                with plan.capture_errors(name):
                    label_maps[name] = _parse_label_map(read_text(tree, name, plan))
            if not label_maps[name]:
                plan.report_entries.append(
                    ReportEntry(item.file, "failed", f"Its label map {name} is invalid.")
                )
                continue
            item.segmentation["label_map"] = label_maps[name]
        items.append(item)
    plan.items[:] = items


def _parse_label_map(text: str) -> LabelMap:
    labels: dict[int, str | None] = {}
    for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        entry = _ENTRY.fullmatch(line)
        channels = [int(value) for value in entry.groups()[1:]] if entry else []
        if not entry or max(channels) > 255:
            raise build_annotation_error(
                f"Line {line_number} is {line!r:.60}, not `label:red,green,blue::`.",
                "Correct the line.",
            )
        color = int.from_bytes(channels)
        label = None if entry[1].strip().lower() in _UNLABELED else normalize_label(entry[1])
        if labels.setdefault(color, label) != label:
            raise build_annotation_error(
                f"Line {line_number} repeats the color {tuple(channels)}.",
                "Give each label a unique color, and export the masks again.",
            )
    if labels and None not in labels.values():  # index 0 is the background, listed or not
        labels = {0: None} | labels
    return [{"label": label, "color": color} for color, label in labels.items()]
