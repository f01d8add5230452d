"""YOLO label files: boxes, polygons, oriented boxes, and the boxes of pose lines."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np

from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.annotations import yolo_config
from shapeseek.importers.annotations.geometry import Ring, build_rectangle
from shapeseek.importers.annotations.items import AnnotationFields, build_item
from shapeseek.importers.annotations.yolo_config import YoloConfig
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan
from shapeseek.importers.parsing import read_text

_NUMERIC_LINE = re.compile(r"\d[-+.,;\deE\s]*")
_BOX_TOLERANCE = 0.02  # keypoints are often clicked just outside their box


def is_yolo_text(text: str) -> bool:
    """Whether any line is five or more numbers. An invalid label file must still be reported."""
    lines = map(str.strip, text.splitlines())
    return any(_NUMERIC_LINE.fullmatch(line) and len(line.split()) >= 5 for line in lines)


class YoloDataset:
    """Reads label files with the class names that apply to them."""

    def __init__(self, tree: FileTree, names: Iterable[str], plan: ImportPlan) -> None:
        self._tree = tree
        self._plan = plan
        self._configs: dict[str, YoloConfig | None] = {}  # None for an invalid file
        self._labeled_directories: set[PurePosixPath] = set()
        for name in names:
            with plan.capture_errors(name):
                self._load_config(name)

    def _load_config(self, name: str) -> None:
        if not yolo_config.is_config_file(self._tree, name):
            return
        self._plan.consumed_files.add(name)
        self._configs[name] = None
        text = read_text(self._tree, name, self._plan)
        if yolo_config.is_yaml_file(name):
            self._configs[name] = yolo_config.parse_dataset_yaml(text)
        else:
            self._configs[name] = yolo_config.parse_class_list(text)

    def _get_config(self, label_file: str) -> YoloConfig:
        """Return the nearest config in an ancestor directory, or else in a sibling directory."""
        parents = set(PurePosixPath(label_file).parents)

        def rank_config(name: str) -> tuple[bool, int, bool]:
            path = PurePosixPath(name)
            shared_depth = len(parents.intersection(path.parents))
            return path.parent in parents, shared_depth, yolo_config.is_yaml_file(name)

        if not self._configs:
            return YoloConfig()
        best_name = max(self._configs, key=rank_config)
        config = self._configs[best_name]
        if config is None:
            raise _build_error(
                f"Its class list {best_name} is invalid.", "See the error for that file."
            )
        for name, other in self._configs.items():
            if other not in (None, config) and rank_config(name) == rank_config(best_name):
                message = f"Its classes could be those of {best_name} or {name}, which differ."
                raise _build_error(message, "Remove one of the two files.")
        return config

    def read_labels(self, name: str, image_name: str) -> None:
        directory = PurePosixPath(image_name).parent
        if self._configs:  # a class list identifies the dataset, even if this file fails
            self._labeled_directories.add(directory)
        config = self._get_config(name)
        regions = _parse_labels(read_text(self._tree, name, self._plan), config)
        self._labeled_directories.add(directory)
        self._plan.add(build_item(image_name, regions), "defects")

    def add_background_images(self, image_names: Iterable[str]) -> None:
        """YOLO needs no label file for an image without objects, among images that have one."""
        for name in image_names:
            is_in_dataset = PurePosixPath(name).parent in self._labeled_directories
            if is_in_dataset and name not in self._plan.consumed_files:
                self._plan.add(build_item(name, []), "defects")


def _build_error(message: str, hint: str = "Export it again as YOLO.") -> InvalidInputError:
    return InvalidInputError("invalid-yolo", message, hint)


def _parse_labels(text: str, config: YoloConfig) -> list[AnnotationFields]:
    regions = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                regions.append(_parse_line(line, config))
            except InvalidInputError as error:
                raise _build_error(f"Line {line_number}: {error.cause}", error.advice) from None
    return regions


def _parse_line(line: str, config: YoloConfig) -> AnnotationFields:
    try:
        class_index, *values = map(float, line.split())
    except ValueError:
        raise _build_error(f"{line!r:.60} is not numbers separated by spaces.") from None
    if not class_index.is_integer() or class_index < 0:
        raise _build_error(f"the class index {class_index:g} is not a non-negative integer.")
    index = int(class_index)
    if config.class_names and index not in config.class_names:
        raise _build_error(f"the class list has no index {index}.", "Add the class to the list.")
    ring = _build_ring(values, config)
    if len(ring) < 6 or not all(-0.5 <= value <= 1.5 for value in ring):
        raise _build_error("it is not a box or polygon in fractions of the image's size.")
    return {"polygon": ring, "relative": True, "label": config.class_names.get(index, str(index))}


def _build_ring(values: list[float], config: YoloConfig) -> Ring:
    """A box or polygon may be followed by a confidence."""
    if config.keypoint_value_count is not None:
        if len(values) - 4 - config.keypoint_value_count not in (0, 1):
            raise _build_error(f"its {len(values)} values do not match `kpt_shape`.")
    elif len(values) == 5 and not 0 <= values[4] <= 1:
        raise _build_error(
            f"the value {values[4]:g} after the box is not a confidence.",
            "Give a rotated box as its four corners.",
        )
    elif len(values) not in (4, 5) and (config.has_polygons or not _is_pose(values)):
        return values[: len(values) // 2 * 2]
    x, y, width, height = values[:4]
    if width < 0 or height < 0:
        raise _build_error("the box has a negative width or height.")
    return build_rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _is_pose(values: list[float]) -> bool:
    """Whether a line without `kpt_shape` is a box with keypoints. Raises if it is ambiguous."""
    keypoint_values = values[4:]
    if keypoint_values and len(keypoint_values) % 3 == 0:
        visibilities = set(keypoint_values[2::3])
        if visibilities <= {0, 1, 2} and (2 in visibilities or len(values) % 2 == 1):
            return True
    if any(_has_keypoints_in_box(values, dimension_count) for dimension_count in (2, 3)):
        raise _build_error(
            "it could be a polygon, or a box with keypoints.",
            "Add `kpt_shape` or `task: segment` to data.yaml.",
        )
    return False


def _has_keypoints_in_box(values: list[float], dimension_count: int) -> bool:
    if len(values) <= 4 or (len(values) - 4) % dimension_count:
        return False
    center = np.array(values[:2])
    size = np.array(values[2:4])
    keypoints = np.reshape(values[4:], (-1, dimension_count))[:, :2]
    visible = keypoints[keypoints.any(axis=1)]
    max_offset = size / 2 + _BOX_TOLERANCE
    is_box_in_image = (np.abs(center - 0.5) + size / 2 <= 0.5 + _BOX_TOLERANCE).all()
    # In a polygon, `size` is the second vertex, and lies near the others.
    is_size_a_vertex = (np.abs(size - center) <= max_offset).all()
    return bool(
        is_box_in_image and not is_size_a_vertex and (np.abs(visible - center) <= max_offset).all()
    )
