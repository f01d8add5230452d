"""Readers of annotation formats, one module each. They add `ImportItem`s to an `ImportPlan`."""

from shapeseek.importers.annotations.coco import read_coco
from shapeseek.importers.annotations.cvat import read_cvat
from shapeseek.importers.annotations.label_maps import apply_label_maps
from shapeseek.importers.annotations.labelme import read_embedded_image, read_labelme
from shapeseek.importers.annotations.pascal_voc import read_voc
from shapeseek.importers.annotations.yolo import YoloDataset, is_yolo_text

__all__ = [
    "YoloDataset",
    "apply_label_maps",
    "is_yolo_text",
    "read_coco",
    "read_cvat",
    "read_embedded_image",
    "read_labelme",
    "read_voc",
]
