"""The local features of a collection in this process, with their inverted index."""

from collections.abc import Sequence

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.local.local_features import LocalFeatures
from shapeseek.index.base import ExactIndex
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.inverted import InvertedIndex
from shapeseek.index.local_search import CodeMatches, LocalFeatureSearch
from shapeseek.index.snapshot_format import StateDict, get_nested_state
from shapeseek.index.sparse import RaggedArray


class LocalFeatureIndex(ExactIndex, LocalFeatureSearch):
    def __init__(self) -> None:
        self._packed_features = RaggedArray(np.dtype(np.uint8))
        self._inverted_index = InvertedIndex()

    def state_dict(self) -> StateDict:
        return {
            "features": self._packed_features.state_dict(),
            "inverted_index": self._inverted_index.state_dict(),
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._packed_features.load_state_dict(get_nested_state(state, "features"))
        self._inverted_index.load_state_dict(get_nested_state(state, "inverted_index"))

    def add(self, vectors: Sequence[Array | None]) -> None:
        first_row = len(self._packed_features.offsets) - 1
        self._packed_features.add(vectors)
        codes_by_row = {
            row: LocalFeatures.unpack(vector).keypoints["code"]
            for row, vector in enumerate(vectors, first_row)
            if vector is not None and len(vector)
        }
        if not codes_by_row:
            return
        code_counts = [len(codes) for codes in codes_by_row.values()]
        self._inverted_index.add(
            codes=np.concatenate(list(codes_by_row.values())),
            rows=np.repeat(list(codes_by_row), code_counts),
            keypoint_indexes=np.concatenate([np.arange(count) for count in code_counts]),
        )

    def search_codes(self, codes: Array, allowed: RowMask) -> CodeMatches:
        row_mask = np.asarray(allowed)
        return CodeMatches(self._inverted_index.search(codes, row_mask), range(len(row_mask)))

    def list_packed_features(self, rows: Sequence[int]) -> list[Array]:
        offsets = self._packed_features.offsets.values
        items = self._packed_features.items.values
        return [items[offsets[row] : offsets[row + 1]] for row in rows]
