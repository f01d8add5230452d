"""The search of an IVF index: the nearest lists, then coarse codes, then fine codes.

FAISS's compressed indexes support only L2, which on sparse histograms ranks one true L1 neighbor in
fifty behind thousands of other rows. Here the fine codes are compared under the index's metric.
"""

import math

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import Metric
from shapeseek.index.ivf.layout import IvfArrays, L1Codebook, L2Codebook, apply_power_transform
from shapeseek.index.snapshot_format import StateDict, get_array, get_nested_state

# A search scans this many coarse codes times sqrt(row count), and more for each requested result.
# Lists are clustered under L2, so neighbors under L1 are spread over more of them.
_SCAN_FACTORS = {"l1": 36, "l2": 24}
# Fine codes are compared in the order of the coarse estimates: at least this many, and then until
# this multiple of the rank at which the results last changed. Both trade time for recall.
_MIN_REFINED_COUNTS = {"l1": 200, "l2": 80}
_OVERSCAN_FACTORS = {"l1": 3.0, "l2": 2.0}
# Candidates beyond `k` compensate for quantization error. Each may cost a disk read.
_EXTRA_CANDIDATE_COUNT = 12
_EXTRA_CANDIDATE_FRACTION = 0.1


class IvfIndex:
    def __init__(self, metric: Metric, effort: float = 1) -> None:
        """`effort` multiplies the number of codes that a search compares."""
        self._metric = metric
        self._effort = effort
        self._arrays: IvfArrays | None = None
        self._codebook: L1Codebook | L2Codebook | None = None

    def __len__(self) -> int:
        return 0 if self._arrays is None else len(self._arrays.rows)

    def state_dict(self) -> StateDict:
        if self._arrays is None or self._codebook is None:
            return {}
        return self._arrays._asdict() | {"codebook": self._codebook._asdict()}

    def load_state_dict(self, state: StateDict) -> None:
        if state:
            self._arrays = IvfArrays._make(get_array(state, key) for key in IvfArrays._fields)
            codebook = get_nested_state(state, "codebook")
            codebook_type = L1Codebook if self._metric == "l1" else L2Codebook
            self._codebook = codebook_type(
                *(get_array(codebook, key) for key in codebook_type._fields)
            )

    def train(self, vectors: Array) -> None:
        from shapeseek.index.ivf.training import train_ivf  # loads Numba

        self._arrays, self._codebook = train_ivf(vectors, self._metric)

    def search(self, query: Array, k: int, allowed: Array) -> Array:
        """Return allowed rows, at least `k` if possible, that likely include the `k` nearest.

        Lists are scanned, nearest first, until enough allowed codes have been seen. A selective
        filter therefore scans more lists, up to all of them.
        """
        from shapeseek.index.ivf import coarse, fine, lists  # loads Numba

        arrays = self._arrays
        codebook = self._codebook
        assert arrays is not None and codebook is not None
        row_count = len(arrays.rows)
        candidate_count = k + _EXTRA_CANDIDATE_COUNT + int(_EXTRA_CANDIDATE_FRACTION * k)
        allowed = np.ascontiguousarray(allowed[:row_count])
        if not lists.has_more_than(allowed, max(candidate_count, len(arrays.list_offsets))):
            return np.flatnonzero(allowed)  # exact distances cost less than selecting lists
        point = (apply_power_transform(query, self._metric) - arrays.mean) @ arrays.axes
        scan_count = int(self._effort * _SCAN_FACTORS[self._metric] * math.isqrt(row_count))
        scan_count += lists.MAX_POSITIONS_PER_ALLOWED_ROW * candidate_count
        positions, list_indexes, list_ends, centroid_distances = lists.select_positions(
            point,
            allowed,
            min(scan_count, row_count),
            arrays.centroids,
            arrays.list_offsets,
            arrays.rows,
        )
        if isinstance(codebook, L1Codebook):
            estimates = coarse.estimate_l1(
                query, positions, list_indexes, list_ends, *codebook, arrays.coarse_codes
            )
        else:
            estimates = coarse.estimate_l2(
                point,
                positions,
                list_indexes,
                list_ends,
                centroid_distances,
                arrays.centroids,
                *codebook,
                arrays.coarse_codes,
            )
        return fine.select_candidates(
            query,
            self._metric == "l2",
            allowed,
            candidate_count,
            candidate_count + int(self._effort * _MIN_REFINED_COUNTS[self._metric]),
            _OVERSCAN_FACTORS[self._metric],
            estimates,
            positions,
            list_indexes,
            list_ends,
            arrays.rows,
            arrays.fine_ranges,
            arrays.fine_codes,
        )
