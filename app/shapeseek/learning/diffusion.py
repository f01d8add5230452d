"""Re-ranking by diffusion over the k-NN graph of a query's candidates.

Members of a class form chains of close neighbors, even where the ends of a chain are distant.
The graph is built per query, so it is always current, treats uploaded and stored queries alike,
and costs the same in a collection of any size.
"""

import numpy as np

from shapeseek.core.arrays import Array, kernel, summing_kernel

_NON_MUTUAL_EDGE_WEIGHT = 0.05  # where only one endpoint has the other among its neighbors
_ITERATION_COUNT = 60


def compute_squared_distances(vectors: Array) -> Array:
    """Return the (n, n) squared distances among `vectors`, in the Gram matrix's memory."""
    return _convert_gram_to_distances(vectors @ vectors.T)


@summing_kernel
def _convert_gram_to_distances(products: Array) -> Array:
    squared_norms = np.diag(products).copy()
    for i in range(len(products)):
        for j in range(len(products)):
            products[i, j] = max(
                squared_norms[i] + squared_norms[j] - np.float32(2) * products[i, j], np.float32(0)
            )
    return products


@kernel
def _find_neighbors(distances: Array, scales: Array, count: int) -> Array:
    """Return each node's `count` nearest other nodes in order, or -1. `scales` weights columns."""
    neighbors = np.full((len(distances), count), -1)
    values = np.full((len(distances), count), np.inf, np.float32)
    for i in range(len(distances)):
        max_value = np.float32(np.inf)
        for j in range(len(distances)):
            value = distances[i, j] * scales[j]
            if value < max_value and j != i:
                rank = count - 1
                while rank and values[i, rank - 1] > value:
                    values[i, rank] = values[i, rank - 1]
                    neighbors[i, rank] = neighbors[i, rank - 1]
                    rank -= 1
                values[i, rank] = value
                neighbors[i, rank] = j
                max_value = values[i, count - 1]
    return neighbors


def compute_radii(distances: Array, neighbor_count: int) -> Array:
    """Return each row's mean distance to its nearest other nodes. Infinity means no edge."""
    others = distances.copy()
    np.fill_diagonal(others, np.inf)
    count = min(neighbor_count, others.shape[1] - 1)
    others.partition(count)
    nearest = others[:, :count]
    is_finite = np.isfinite(nearest)
    radii: Array = nearest.sum(axis=1, where=is_finite) / is_finite.sum(axis=1).clip(1).astype("f4")
    return radii


def find_representatives(distances: Array, groups: Array, max_distance: float) -> Array:
    """Return, for each node, the first node of its group within `max_distance`, or the node itself.

    Near-duplicates would fill each other's neighbor lists, which disconnects them from the graph.
    """
    is_duplicate = (groups[:, None] == groups) & (distances <= max_distance)
    np.fill_diagonal(is_duplicate, True)
    representatives: Array = is_duplicate.argmax(axis=1)
    return representatives


def diffuse(
    distances: Array, radii: Array, seeds: Array, neighbor_count: int, alpha: float
) -> tuple[Array, Array]:
    """Return the flow to each node from each row of `seeds` (m, n), and each node's scale.

    The scale normalizes local density, which suppresses hubs. `alpha`, below 1, is the fraction
    of the flow that is propagated in each iteration. An infinite distance means no edge.
    """
    count = min(neighbor_count, len(distances) - 1)
    scales = (radii + np.float32(0.1) * radii.mean() + np.float32(1e-9)) ** np.float32(-0.5)
    neighbors = _find_neighbors(distances, scales, count)
    weights = _compute_edge_weights(neighbors, alpha)
    return np.array([_propagate_flow(neighbors, weights, seed) for seed in seeds]), scales


@kernel
def _compute_edge_weights(neighbors: Array, alpha: float) -> Array:
    """Return the symmetrically normalized weight of each edge in `neighbors`, times `alpha`."""
    node_count, count = neighbors.shape
    weights = np.empty((node_count, count))
    degrees = np.full(node_count, 1e-9)
    rank_decay = np.exp(-2.5 * np.arange(count) / count)
    for i in range(node_count):
        for rank in range(count):
            other = neighbors[i, rank]
            weight = _NON_MUTUAL_EDGE_WEIGHT * rank_decay[rank]
            if other < 0:
                weights[i, rank] = 0
                continue
            for reverse_rank in range(count):
                if neighbors[other, reverse_rank] == i:  # mutual: each endpoint adds half
                    weight = rank_decay[max(rank, reverse_rank)] / 2
            weights[i, rank] = weight
            degrees[i] += weight
            degrees[other] += weight
    for i in range(node_count):
        for rank in range(count):
            weights[i, rank] *= alpha / np.sqrt(degrees[i] * degrees[neighbors[i, rank]])
    return weights


@summing_kernel
def _propagate_flow(neighbors: Array, weights: Array, seed: Array) -> Array:
    flow = np.zeros(len(seed))
    for _ in range(_ITERATION_COUNT):
        next_flow = seed.copy()
        for i in range(len(neighbors)):
            outflow = flow[i]
            inflow = 0.0
            for rank in range(neighbors.shape[1]):
                other = neighbors[i, rank]
                weight = weights[i, rank]
                inflow += weight * flow[other]
                next_flow[other] += weight * outflow
            next_flow[i] += inflow
        flow = next_flow
    return flow
