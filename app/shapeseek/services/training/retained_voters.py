"""Keeping what a frozen model needs of the regions that are about to be deleted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from shapeseek.services.training.frozen_labels import FROZEN_LABELS_PART, FrozenLabels
from shapeseek.storage.array_files import UNPACK_ERRORS
from shapeseek.storage.repositories import models
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.inspection.retained_vectors import retain_vectors
from shapeseek.storage.repositories.regions import list_image_regions


def retain_image_voters(
    connection: Connection, collection: Collection, image_keys: Sequence[int]
) -> None:
    if collection.settings["frozen"]:
        regions = list_image_regions(connection, image_keys)
        retain_voters(connection, collection, [region.key for region in regions])


def retain_voters(
    connection: Connection, collection: Collection, region_keys: Sequence[int]
) -> None:
    """Copy the vectors of those regions that vote, if the locked `collection` is frozen."""
    if not collection.settings["frozen"] or not region_keys:
        return
    latest = replace(collection, model=collection.model | {"snapshot": None})
    with suppress(*UNPACK_ERRORS):  # a damaged model must not prevent a deletion
        parts = models.load_model(connection, latest) or {}
        if state := parts.get(FROZEN_LABELS_PART):
            keys = np.intersect1d(region_keys, FrozenLabels.from_state(state).region_keys)
            retain_vectors(connection, collection.key, keys.tolist())
