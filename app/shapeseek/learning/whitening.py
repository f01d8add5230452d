"""Principal component analysis and within-class whitening."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.diffusion import compute_squared_distances

_MAX_COVARIANCE_DIMENSION = 1000  # beyond this, an eigendecomposition takes seconds
_PSEUDO_LABEL_NEIGHBOR_COUNT = 3  # more joins different classes where classes are small
# The degrees of freedom that a pair of mutual neighbors counts as, since it may span two classes.
_PSEUDO_LABEL_WEIGHT = 0.25
_MIN_GROUPED_FRACTION = 0.15  # with more rows in groups, pseudo-labels only dilute the real ones
_MIN_PSEUDO_LABEL_ROW_COUNT = 50  # among fewer, most nearest neighbors are of another class


def compute_principal_components(centered: Array, component_count: int) -> tuple[Array, Array]:
    """Return the largest variances of `centered` (n, d), descending, and their axes as columns."""
    sample_count, dimension = centered.shape
    # With fewer samples than components, only the covariance matrix yields all the axes.
    max_dimension = sample_count if sample_count > component_count else _MAX_COVARIANCE_DIMENSION
    if dimension <= max_dimension:
        variances, axes = np.linalg.eigh(centered.T @ centered / sample_count)
    else:  # the Gram matrix is smaller, and gives the same components
        rows = np.pad(centered, [(0, max(component_count - sample_count, 0)), (0, 0)])
        variances, coefficients = np.linalg.eigh(rows @ rows.T / sample_count)
        norms = np.sqrt(sample_count * variances[-component_count:].clip(1e-12))
        axes = rows.T @ coefficients[:, -component_count:] / norms
    return variances[::-1][:component_count].clip(0), axes[:, ::-1][:, :component_count]


def fit_within_class_whitening(vectors: Array, groups: Sequence[str | None]) -> Array:
    """Return a (d, d) matrix that shrinks the directions in which a group's members differ.

    Views of one design are such a group. A row whose group is None is in none. If few rows share a
    group, mutual nearest neighbors are added as pseudo-labels.
    """
    dimension = vectors.shape[1]
    # The figures of a small page have one vector, and say nothing about variation.
    distinct_rows = np.sort(np.unique(vectors.round(9), axis=0, return_index=True)[1])
    rows_by_group = defaultdict(list)
    for row in distinct_rows if groups else ():
        if groups[row] is not None:
            rows_by_group[groups[row]].append(row)
    residuals = [vectors[rows] - vectors[rows].mean(axis=0) for rows in rows_by_group.values()]
    degrees_of_freedom: float = sum(len(block) - 1 for block in residuals)
    if degrees_of_freedom < _MIN_GROUPED_FRACTION * len(distinct_rows):
        differences = _compute_neighbor_differences(vectors[distinct_rows])
        residuals.append(differences * np.sqrt(_PSEUDO_LABEL_WEIGHT / 2))
        degrees_of_freedom += _PSEUDO_LABEL_WEIGHT * len(differences)
    samples = np.vstack(residuals)
    scatter = samples.T @ samples
    if scatter.trace() < 1e-9:
        return np.eye(dimension)
    variances, axes = np.linalg.eigh(scatter * dimension / scatter.trace())
    # Fewer degrees of freedom give a less reliable estimate, so it is regularized more.
    matrix = axes / np.sqrt(variances.clip(0) + 1 + dimension / degrees_of_freedom)
    norm_preserving: Array = matrix * np.linalg.norm(vectors) / np.linalg.norm(vectors @ matrix)
    return norm_preserving


def _compute_neighbor_differences(vectors: Array) -> Array:
    """Return the difference of each pair of mutual nearest neighbors, by angle."""
    if len(vectors) < _MIN_PSEUDO_LABEL_ROW_COUNT:
        return vectors[:0]
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    distances = compute_squared_distances(unit_vectors.astype(np.float32))
    np.fill_diagonal(distances, np.inf)
    last_rank = _PSEUDO_LABEL_NEIGHBOR_COUNT - 1
    radii = np.partition(distances, last_rank)[:, last_rank]
    is_mutual = (distances <= radii) & (distances <= radii[:, None])
    first_rows, second_rows = np.nonzero(np.triu(is_mutual))
    differences: Array = vectors[first_rows] - vectors[second_rows]
    return differences
