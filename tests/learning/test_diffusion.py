"""Diffusion on synthetic graphs."""

import numpy as np
import pytest

from shapeseek.learning import diffusion
from shapeseek.learning.diffusion import find_representatives


def test_diffuse_chain_of_neighbors_outranks_nearer_cluster():
    chain = np.stack([np.arange(30), np.zeros(30)], axis=1)
    points = np.float32(np.vstack([chain, np.add(chain / 10, [0, 8])]))
    distances = diffusion.compute_squared_distances(points)
    assert distances == pytest.approx(((points[:, None] - points) ** 2).sum(axis=2), abs=1e-3)
    [flow], _ = diffusion.diffuse(
        distances, diffusion.compute_radii(distances, 4), np.eye(60)[:1], 4, 0.95
    )
    assert distances[0, 12] > distances[0, 30:].max()
    assert flow[12] > flow[30:].max()


def test_compute_radii_self_and_missing_edges_are_excluded():
    distances = np.float32([[0, 1, 3, 9], [1, np.inf, np.inf, np.inf]])
    assert diffusion.compute_radii(distances, 2).tolist() == [2, 1]


def test_find_representatives_merges_only_near_nodes_of_one_group():
    positions = np.array([0, 0.1, 5, 0.1, 5.1])
    distances = (positions[:, None] - positions) ** 2
    representatives = find_representatives(distances, np.array([7, 7, 7, 8, 7]), 0.2)
    assert representatives.tolist() == [0, 0, 2, 3, 2]
