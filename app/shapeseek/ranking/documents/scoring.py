"""The distance from a set of query views to each of many documents: a symmetric Chamfer distance.

The inputs are squared distances between fused vectors, whose mean is about 1. They are averaged,
so an offset that one view has to all drawings, as a photograph does, leaves the order unchanged.
"""

import numpy as np

from shapeseek.core.arrays import Array

# The nearest of n unrelated views gets nearer by about this multiple of log n. Higher favors
# documents with few figures, and lower those with many.
_VIEW_COUNT_PENALTY = 0.035
# Query views that are closer than about this distance share the weight of one view.
_REDUNDANCY_RADIUS = 0.15
# Documents that are within about this distance of a view's best match count as containing it.
_MATCH_RADIUS = 0.1


def compute_pair_distances(first: Array, second: Array) -> Array:
    """Return the (len(first), len(second)) squared distances, by one matrix product."""
    distances: Array = first @ second.T
    distances *= -2
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    distances += np.einsum("ij,ij->i", second, second)
    return distances.clip(0)


def compute_view_weights(view_distances: Array, document_distances: Array) -> Array:
    """Return weights that sum to 1: each view's inverse document frequency over its multiplicity.

    `view_distances` is (views, views), and `document_distances` is (views, documents).
    """
    excess = document_distances - document_distances.min(axis=1, keepdims=True)
    document_frequencies = np.exp(-excess / _MATCH_RADIUS).sum(axis=1)
    weights = np.log((document_distances.shape[1] + 1) / document_frequencies)
    weights /= np.exp(-view_distances / _REDUNDANCY_RADIUS).sum(axis=1)
    normalized: Array = weights / weights.sum()
    return normalized


def compute_document_distances(view_distances: Array, distances: Array, offsets: Array) -> Array:
    """Return the distance to each document.

    `distances` is (query views, stored views), and document i has the columns from `offsets[i]`.
    Each query view is matched to its nearest stored view. Conversely, only as many stored views are
    matched as the query has, so that a document's further embodiments do not count against it.
    """
    view_count, stored_count = distances.shape
    sizes = np.diff(offsets, append=stored_count)
    nearest = np.minimum.reduceat(distances, offsets, axis=1)
    forward = compute_view_weights(view_distances, nearest) @ nearest
    stored_distances = distances.min(axis=0)
    documents = np.repeat(np.arange(len(offsets)), sizes)
    stored_distances = stored_distances[np.lexsort((stored_distances, documents))]
    is_matched = np.arange(stored_count) - offsets[documents] < view_count
    backward = np.add.reduceat(stored_distances * is_matched, offsets) / sizes.clip(max=view_count)
    document_distances: Array = (forward + backward) / 2 + _VIEW_COUNT_PENALTY * np.log(sizes)
    return document_distances
