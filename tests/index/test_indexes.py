"""Vector indexes compared with a NumPy reference."""

import numpy as np
import pytest

from shapeseek.features.descriptor import pack_sparse
from shapeseek.index.flat import FlatIndex
from shapeseek.index.sparse import SparseIndex

INDEX_TYPES = {"flat": (FlatIndex, lambda vector: vector), "sparse": (SparseIndex, pack_sparse)}


@pytest.mark.parametrize("kind", INDEX_TYPES)
@pytest.mark.parametrize("metric", ["l1", "l2"])
@pytest.mark.parametrize("fraction", [1, 0.5, 0.01, 0])
def test_search_filtered_matches_numpy(kind, metric, fraction):
    rng = np.random.default_rng(1)
    vectors = (rng.random((1000, 37)) * (rng.random((1000, 37)) < 0.3)).astype(np.float32)
    create_index, pack = INDEX_TYPES[kind]
    index = create_index(37)
    allowed = rng.random(1000) < fraction
    allowed[3] = False
    for start in range(0, 1000, 250):
        index.add([None if row == 3 else pack(vectors[row]) for row in range(start, start + 250)])
    for query in vectors[5:9]:
        expected = np.linalg.norm(vectors - query, ord=int(metric[1]), axis=1)
        expected_rows = [row for row in np.argsort(expected) if allowed[row]][:20]
        rows = index.search(pack(query), 20, metric, allowed)
        assert sorted(rows) == sorted(expected_rows)
        assert index.compute_distances(pack(query), metric, rows) == pytest.approx(
            expected[rows], abs=1e-5
        )
    assert index.compute_distances(pack(vectors[5]), metric, np.array([5])) == 0


@pytest.mark.parametrize("kind", INDEX_TYPES)
def test_search_empty_index_returns_no_rows(kind):
    create_index, pack = INDEX_TYPES[kind]
    assert not len(create_index(4).search(pack(np.ones(4, np.float32)), 5, "l1", np.zeros(0, bool)))
