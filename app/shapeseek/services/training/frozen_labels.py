"""The labels that a collection had when it was frozen, which are a part of its model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import FittedState
from shapeseek.storage.repositories.models import ModelParts
from shapeseek.storage.repositories.regions import RegionRecord

FROZEN_LABELS_PART = "frozen"  # persisted, as are the array names below
_FORMAT = 2  # a part without this array has format 1


def reports_prior_confidence(parts: ModelParts) -> bool:
    """Whether the model was frozen in format 1, whose results have uncalibrated confidences."""
    return FROZEN_LABELS_PART in parts and "format" not in parts[FROZEN_LABELS_PART]


class FrozenLabels(NamedTuple):
    region_keys: Array  # (n,), sorted
    classes: Array  # the distinct labels
    class_indexes: Array  # (n,), into `classes`

    @classmethod
    def from_regions(cls, regions: Iterable[RegionRecord]) -> FrozenLabels:
        pairs = sorted((region.key, region.label) for region in regions if region.label)
        classes, class_indexes = np.unique([label for _, label in pairs], return_inverse=True)
        return cls(np.array([key for key, _ in pairs], np.int64), classes, class_indexes)

    @classmethod
    def from_state(cls, state: FittedState) -> FrozenLabels:
        return cls(state["keys"], state["classes"], state["labels"])

    def to_state(self) -> FittedState:
        return {
            "keys": self.region_keys,
            "classes": self.classes,
            "labels": self.class_indexes,
            "format": np.array(_FORMAT),
        }

    def get_labels(self, region_keys: Array) -> list[str]:
        """Return the labels of `region_keys`, each of which must have one."""
        indexes = np.searchsorted(self.region_keys, region_keys)
        return [str(label) for label in self.classes[self.class_indexes[indexes]]]

    def find_region_keys(self, label: str) -> Array:
        region_keys: Array = self.region_keys[self.classes[self.class_indexes] == label]
        return region_keys

    def relabel_regions(self, regions: Iterable[RegionRecord]) -> list[RegionRecord]:
        """Return `regions` with their frozen labels instead of their current ones."""
        labels = self.get_labels(self.region_keys)
        label_by_key = dict(zip(self.region_keys.tolist(), labels, strict=True))
        return [
            region._replace(own_label=label_by_key.get(region.key), image_label=None)
            for region in regions
        ]
