"""Candidate keypoint pairs between two drawings, found by exhaustive Hamming search."""

import numpy as np

from shapeseek.core.arrays import Array, count_bits, kernel

CODE_SIMILARITY_BY_DISTANCE = np.exp(
    -((np.arange(65) / 8) ** 2)
)  # of two codes, by their Hamming distance
_MAX_HAMMING_DISTANCE = 13


def find_correspondences(query_codes: Array, stored_codes: Array) -> tuple[Array, Array]:
    """Return the (n, 2) indexes of similar codes and their weights, by descending weight.

    A query code with many similar stored codes is ambiguous, so each of its pairs weighs less.
    """
    pairs, weights = _find_similar_codes(query_codes, stored_codes)
    order = np.argsort(-weights, kind="stable")
    return pairs[order], weights[order]


@kernel
def _find_similar_codes(query_codes: Array, stored_codes: Array) -> tuple[Array, Array]:
    capacity = len(query_codes) * len(stored_codes)
    pairs = np.empty((capacity, 2), np.int32)
    weights = np.empty(capacity)
    count = 0
    for query_index, code in enumerate(query_codes):
        start = count
        for stored_index, stored_code in enumerate(stored_codes):
            distance = count_bits(code ^ stored_code)
            if distance <= _MAX_HAMMING_DISTANCE:
                pairs[count, 0] = query_index
                pairs[count, 1] = stored_index
                weights[count] = CODE_SIMILARITY_BY_DISTANCE[distance]
                count += 1
        if count > start:
            weights[start:count] /= np.sqrt(weights[start:count].sum()) + 0.5
    return pairs[:count], weights[:count]
