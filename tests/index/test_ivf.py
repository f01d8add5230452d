"""Recall of the IVF index, with and without filters."""

import numpy as np
import pytest

from shapeseek.core import external_sort, spill
from shapeseek.index.flat import FlatIndex
from shapeseek.index.ivf import coarse, lists
from shapeseek.index.ivf.index import IvfIndex
from tests.index.test_snapshot_format import reload_from_snapshot

IVF_ROW_COUNT = 20_000
APPENDED_ROW_COUNT = 3000  # more than the snapshot's spare capacity


@pytest.fixture(scope="module", params=["l1", "l2"])
def dataset(request, tmp_path_factory):
    """Mixtures of a few histograms. The IVF index covers all but the appended rows."""
    rng = np.random.default_rng(0)
    metric = request.param
    prototypes = rng.dirichlet(np.full(48, 0.2), 12)
    vectors = (
        rng.dirichlet(np.full(12, 0.3), IVF_ROW_COUNT + APPENDED_ROW_COUNT + 30) @ prototypes
    ).astype(np.float32)
    index = FlatIndex(48, metric)
    index.add(list(vectors[:IVF_ROW_COUNT]))
    index = reload_from_snapshot(index, FlatIndex(48, metric), tmp_path_factory.mktemp(metric))
    assert len(index._ivf) == IVF_ROW_COUNT
    for batch in np.array_split(vectors[IVF_ROW_COUNT:-30], 3):
        index.add(list(batch))
    return index, vectors[:-30], vectors[-30:]


def compute_recall(index, vectors, queries, metric, allowed, k=10):
    hit_count = 0
    rows = np.flatnonzero(allowed)
    for query in queries:
        distances = np.linalg.norm(vectors[rows] - query, ord=int(metric[1]), axis=1)
        nearest = index.search(query, k, metric, allowed)
        assert len(set(nearest)) == min(k, len(rows))
        assert allowed[nearest].all()
        hit_count += len(set(nearest) & set(rows[np.argsort(distances)[:k]]))
    return hit_count / (len(queries) * min(k, len(rows)))


@pytest.mark.parametrize("fraction", [1, 0.9, 0.5, 0.01, 0.0003])
def test_search_filtered_keeps_recall(dataset, fraction):
    index, vectors, queries = dataset
    allowed = np.random.default_rng(1).random(len(vectors)) < fraction
    assert compute_recall(index, vectors, queries, index.metric, allowed) >= 0.98


def test_search_only_distant_rows_allowed_returns_k_rows(dataset):
    index, vectors, queries = dataset
    distances = np.linalg.norm(vectors - queries[0], axis=1)
    assert (
        compute_recall(
            index, vectors, queries[:1], index.metric, distances > np.quantile(distances, 0.97)
        )
        == 1
    )


def test_search_large_k_returns_k_rows(dataset):
    index, vectors, queries = dataset
    assert (
        compute_recall(index, vectors, queries[:2], index.metric, vectors[:, 0] >= 0, 15_000)
        >= 0.99
    )


def test_search_exact_or_other_metric_bypasses_ivf(dataset, monkeypatch):
    index, vectors, queries = dataset
    all_rows = np.ones(IVF_ROW_COUNT + APPENDED_ROW_COUNT, bool)
    monkeypatch.setattr("shapeseek.index.ivf.index.IvfIndex.search", None)
    assert compute_recall(index.as_exact(), vectors, queries, index.metric, all_rows) == 1
    assert (
        compute_recall(index, vectors, queries, {"l1": "l2", "l2": "l1"}[index.metric], all_rows)
        == 1
    )


def test_quantization_small_dimensions_beside_large_keep_recall():
    rng = np.random.default_rng(0)
    large = rng.integers(0, 2, (500, 16))[np.arange(10_020) % 500]  # 20 rows share each
    vectors = np.hstack([large, rng.random((10_020, 8)) / 1000]).astype(np.float32)
    index = FlatIndex(24, "l1")
    index.add(list(vectors[:10_000]))
    index.train_ivf()
    assert compute_recall(index, vectors, vectors[10_000:], "l1", np.ones(10_000, bool)) >= 0.98


def test_train_identical_vectors_returns_k_rows():
    index = FlatIndex(5)
    index.add([None] * 10_000)
    index.train_ivf()
    assert len(index.search(np.ones(5), 7, "l2", np.ones(10_000, bool))) == 7


@pytest.mark.parametrize("metric", ["l1", "l2"])
def test_search_many_signed_components_keeps_recall(metric):
    """Under L2 these need two blocks of coarse codes. Under L1 most dimensions have no code."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(400, 200))
    vectors = (centers[rng.integers(400, size=10_020)] + rng.normal(0, 0.4, (10_020, 200))) - 5
    index = FlatIndex(200, metric)
    index.add(list(vectors[:10_000]))
    index.train_ivf()
    assert compute_recall(index, vectors, vectors[10_000:], metric, np.ones(10_000, bool)) >= 0.98


def test_search_only_sampled_rows_allowed_returns_k_rows(dataset):
    """Each list appears to be wholly allowed, which is the worst case for the sampling."""
    index, vectors, queries = dataset
    arrays = index._ivf._arrays
    allowed = np.zeros(len(vectors), bool)
    for rows in np.split(arrays.rows, arrays.list_offsets[1:-1]):
        allowed[rows[:: lists._SAMPLE_STRIDE]] = True
    rows = index.search(queries[0], 300, index.metric, allowed)
    assert len(set(rows)) == 300
    assert allowed[rows].all()


@pytest.mark.parametrize("value", [1e30, np.inf, np.nan])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_search_overflowing_query_returns_k_rows(dataset, value):
    index, vectors, _ = dataset
    query = np.full(48, value, np.float32)
    assert len(set(index.search(query, 10, index.metric, np.ones(len(vectors), bool)))) == 10


@pytest.mark.parametrize("component_count", [64, 128])
def test_estimate_l2_matches_distances_to_decoded_offsets(component_count):
    rng = np.random.default_rng(0)
    offsets = rng.random((100, component_count), np.float32) - 0.5
    point, scales = rng.random((2, component_count), np.float32) + 0.5
    codes, steps = coarse.encode_l2(offsets / scales)
    levels = np.floor(offsets / scales / steps[:, None] + 8)
    decoded = (levels - 7.5) * steps[:, None] * scales
    terms = np.column_stack([steps, np.vecdot(decoded, decoded)])
    centroids = rng.random((component_count, 2), np.float32)
    positions = np.r_[50:87, 0:50:3].astype(np.uint32)  # a whole list, and a filtered one
    centroid_distances = np.vecdot(centroids.T - point, centroids.T - point)
    selection = positions, np.array([1, 0]), np.array([37, len(positions)])
    estimates = coarse.estimate_l2(
        point, *selection, centroid_distances, centroids, scales, terms, codes
    )
    differences = centroids.T[positions // 50] + decoded[positions] - point
    assert estimates == pytest.approx(np.vecdot(differences, differences), rel=0.005)


def test_estimate_l1_matches_distances_to_decoded_rows():
    rng = np.random.default_rng(0)
    vectors = rng.integers(0, 16, (37, 80)).astype(np.float32)
    query = rng.uniform(-5, 20, 80).astype(np.float32)
    dimensions = np.arange(8, 72, dtype=np.uint32)[None]
    ranges = np.array([[np.zeros(64), np.ones(64)]], np.float32)
    means = vectors.mean(axis=0, keepdims=True)
    codes = coarse.encode_l1(vectors, np.zeros(37, np.int32), dimensions, ranges)
    selection = np.arange(37, dtype=np.uint32), np.array([0]), np.array([37])
    estimates = coarse.estimate_l1(query, *selection, means, dimensions, ranges, codes)
    decoded = np.where(np.isin(np.arange(80), dimensions), vectors, means)
    assert estimates == pytest.approx(np.abs(decoded - query).sum(axis=1), rel=0.01)


def test_train_with_spilling_gives_same_index(dataset, tmp_path, monkeypatch):
    index, vectors, _ = dataset
    monkeypatch.setattr(spill, "MIN_SPILL_BYTES", 1000)
    monkeypatch.setattr(external_sort, "RUN_BYTES", 100_000)
    spilled = IvfIndex(index.metric)
    with spill.spill_to_directory(tmp_path):
        spilled.train(vectors[:IVF_ROW_COUNT])
    np.testing.assert_equal(spilled.state_dict(), index._ivf.state_dict())
