"""Squared Euclidean distances between two sets of vectors, by one matrix product."""

from shapeseek.core.arrays import Array


def compute_pairwise_squared_distances(queries: Array, references: Array) -> Array:
    """Return the (m, n) squared distances from `queries` (m, d) to `references` (n, d)."""
    squared_norms = (queries * queries).sum(axis=1)[:, None] + (references * references).sum(axis=1)
    squared_distances: Array = (squared_norms - 2 * queries @ references.T).clip(0)
    return squared_distances


def compute_relative_squared_distances(queries: Array, references: Array) -> Array:
    """Return the (m, n) squared distances minus each query's squared norm.

    The omitted term is constant within a row, so the nearest references are the same.
    """
    distances: Array = queries @ (-2 * references.T) + (references * references).sum(axis=1)
    return distances


def find_nearest_references(queries: Array, references: Array) -> Array:
    """Return the index of the nearest of `references` (n, d) for each of `queries` (m, d)."""
    indexes: Array = compute_relative_squared_distances(queries, references).argmin(axis=1)
    return indexes
