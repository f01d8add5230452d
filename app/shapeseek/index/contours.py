"""Contour sequences of a collection of shapes, for matching by alignment."""

from collections.abc import Sequence

import numpy as np

from shapeseek.core.arrays import Array, GrowableArray
from shapeseek.features.contour.height_functions import (
    POINT_COUNT,
    VALUE_COUNT,
    compute_alignment_distances,
    compute_height_sequences,
)
from shapeseek.index.base import ExactIndex
from shapeseek.index.snapshot_format import StateDict, get_growable_array


class ContourIndex(ExactIndex):
    def __init__(self) -> None:
        self._sequences = GrowableArray(np.float32, 2, POINT_COUNT, VALUE_COUNT)

    def state_dict(self) -> StateDict:
        return {"sequences": self._sequences}

    def load_state_dict(self, state: StateDict) -> None:
        self._sequences = get_growable_array(state, "sequences", self._sequences)

    def add(self, vectors: Sequence[Array | None]) -> None:
        placeholder = np.zeros((2, POINT_COUNT, VALUE_COUNT), np.float32)
        self._sequences.extend(
            [
                placeholder if vector is None else compute_height_sequences(vector.view("<f2"))
                for vector in vectors
            ]
        )

    def compute_distances(self, packed_query: bytes, rows: Array) -> Array:
        return compute_alignment_distances(
            np.frombuffer(packed_query, "<f2"), self._sequences.values[rows]
        )
