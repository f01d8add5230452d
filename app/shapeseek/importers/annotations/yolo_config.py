"""A YOLO dataset's class names and task, from its YAML file or its list of classes."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from shapeseek.core.errors import InvalidInputError, ShapeSeekError
from shapeseek.importers.annotations.items import build_annotation_error, normalize_label
from shapeseek.importers.file_tree import FileTree

_CLASS_LIST_NAMES = "classes.txt", "obj.names", "classes.names", "_darknet.labels"
_YAML_NAMES = "data.yaml", "dataset.yaml", "data.yml"
_NAMES_KEY = re.compile(rb"^names\s*:", re.MULTILINE)


@dataclass(frozen=True)
class YoloConfig:
    class_names: dict[int, str | None] = field(default_factory=dict)
    keypoint_value_count: int | None = None  # per line, in a pose dataset
    has_polygons: bool = False  # declared with `task`


def is_yaml_file(name: str) -> bool:
    return PurePosixPath(name.lower()).suffix in (".yaml", ".yml")


def is_config_file(tree: FileTree, name: str) -> bool:
    """Whether `name` is a standard config file name, or any YAML file with a `names` key."""
    if PurePosixPath(name).name.lower() in (*_CLASS_LIST_NAMES, *_YAML_NAMES):
        return True
    with suppress(ShapeSeekError):  # an unreadable file is reported as ignored
        return is_yaml_file(name) and bool(_NAMES_KEY.search(tree.read(name)))
    return False


def parse_class_list(text: str) -> YoloConfig:
    names = [normalize_label(line) for line in text.strip().splitlines()]
    if not names:
        raise build_annotation_error(
            "The class list is empty.",
            "Write one class name per line, or delete the file to use class indexes as labels.",
        )
    if None in names:
        raise build_annotation_error(
            f"A blank line follows {names[names.index(None) - 1]!r}, "
            "so the indices of the later classes are ambiguous.",
            "Delete the line, or put a class name on it.",
        )
    return YoloConfig(dict(enumerate(names)))


def parse_dataset_yaml(text: str) -> YoloConfig:
    import yaml  # slow to import, and rarely needed

    try:
        content = yaml.load(text, yaml.BaseLoader)  # all strings, so that `no` stays a name
    except (yaml.YAMLError, RecursionError) as error:
        message = f"It is not YAML: {error}."
        raise InvalidInputError("invalid-yaml", message, "Export it again.") from None
    names = content.get("names") if isinstance(content, dict) else None
    if not names or not isinstance(names, dict | list):
        raise build_annotation_error(
            "`names` is empty, or not a list or a mapping.", "List the classes."
        )
    entries = names.items() if isinstance(names, dict) else enumerate(names)
    keypoint_value_count = None
    if "kpt_shape" in content:
        keypoint_count, dimension_count = map(int, content["kpt_shape"])
        keypoint_value_count = keypoint_count * dimension_count
    return YoloConfig(
        {int(index): normalize_label(label) for index, label in entries},
        keypoint_value_count,
        has_polygons=content.get("task") in ("segment", "obb"),
    )
