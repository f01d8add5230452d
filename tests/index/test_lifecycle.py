"""The lifecycle of an index: built, saved, restored, appended to, and searched."""

import cv2
import numpy as np
import pytest

from shapeseek.features.local.local_features import LocalFeatures
from shapeseek.features.local.prepared import PreparedLocalFeatures
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry import get_descriptor_spec
from shapeseek.imaging.run_length import find_runs
from shapeseek.index.flat import FlatIndex
from shapeseek.index.local_features import LocalFeatureIndex

VECTORS = np.random.default_rng(1).random((400, 12), np.float32)
SNAPSHOT_ROW_COUNT = 300


def build_restored_index(create_index, vectors, saved_count):
    """The index that a replica holds, with the first `saved_count` rows from a snapshot."""
    built = create_index()
    built.add(vectors[: saved_count // 2])
    built.add(vectors[saved_count // 2 : saved_count])
    index = create_index()
    index.load_state_dict(built.state_dict())
    index.add(vectors[saved_count:])
    return index


@pytest.mark.parametrize("index_metric", ["l1", "l2"])
def test_restored_index_either_metric_returns_nearest_allowed_rows(index_metric):
    index = build_restored_index(
        lambda: FlatIndex(12, index_metric), [None, *VECTORS[1:]], SNAPSHOT_ROW_COUNT
    )
    rng = np.random.default_rng(2)
    rows = np.arange(len(VECTORS))
    for metric in ("l1", "l2"):
        query = rng.random(12, np.float32)
        distances = np.linalg.norm(VECTORS - query, ord=int(metric[1]), axis=1)
        masks = [rng.random(len(rows)) < fraction for fraction in (1, 0.97, 0.5, 0.04, 0.01, 0)]
        for allowed in (
            *masks,
            distances > np.median(distances),
            rows < SNAPSHOT_ROW_COUNT,
            rows >= SNAPSHOT_ROW_COUNT,
        ):
            allowed[0] = False
            expected = [row for row in np.argsort(distances) if allowed[row]]
            for k in (10, 500):
                for searched in (index, index.as_exact()):
                    result_rows = searched.search(query, k, metric, allowed)
                    assert sorted(result_rows) == sorted(expected[:k])
        assert index.compute_distances(query, metric, rows[1:]) == pytest.approx(
            distances[1:], abs=1e-5
        )


def test_get_vectors_restored_index_preserves_values_and_order():
    index = build_restored_index(lambda: FlatIndex(12), list(VECTORS), SNAPSHOT_ROW_COUNT)
    rows = np.array([399, 7, 300, 0, 7])
    assert np.array_equal(index.get_vectors(rows), VECTORS[rows])
    assert index.get_vectors(rows[:0]).shape == (0, 12)
    assert index.compute_distances(VECTORS[7], "l1", rows[1:2]) == 0


def test_compute_distances_equal_restored_and_appended_vectors_tie():
    index = build_restored_index(lambda: FlatIndex(12), [VECTORS[0]] * 4, 2)
    assert len(set(index.compute_distances(VECTORS[1], "l2", np.arange(4)))) == 1


def test_restored_index_empty_returns_no_rows():
    assert not len(
        build_restored_index(lambda: FlatIndex(12), [], 0).search(
            VECTORS[0], 5, "l2", np.zeros(0, bool)
        )
    )


def extract_packed_features(pixels, is_query=False):
    context = RegionContext(find_runs(pixels, zeros=True), is_query=is_query)
    return np.frombuffer(get_descriptor_spec("sketch").extract(context), np.uint8)


def draw_polyline(seed):
    corners = np.random.default_rng(seed).integers(20, 480, (1, 30, 2), np.int32)
    return cv2.polylines(np.full((500, 500), 255, np.uint8), corners, True, 0, 2)


ALL_ROWS = np.arange(15)
CROP = np.rot90(draw_polyline(2)[:, :330])


@pytest.fixture(scope="module")
def local_index():
    stored = [extract_packed_features(draw_polyline(seed)) for seed in range(8)]
    # Row 8 has no features, like a figure; row 9 is deleted.
    rows = [*stored, np.empty(0, np.uint8), None, *[stored[1]] * 4, stored[2]]
    return build_restored_index(LocalFeatureIndex, rows, 13)


def find_verified_rows(index, pixels, allowed_rows):
    features = LocalFeatures.unpack(extract_packed_features(pixels, is_query=True).tobytes())
    allowed = np.isin(ALL_ROWS, allowed_rows)
    matches = index.find_matches(PreparedLocalFeatures(features), allowed, effort="high").by_row
    return sorted(row for row, match in matches.items() if match.is_verified)


@pytest.mark.parametrize("pixels", [CROP, CROP[::-1]], ids=["rotated", "reflected"])
def test_find_matches_transformed_crop_verifies_its_sheets(local_index, pixels):
    assert find_verified_rows(local_index, pixels, ALL_ROWS) == [2, 14]
    assert find_verified_rows(local_index.as_exact(), pixels, ALL_ROWS) == [2, 14]


@pytest.mark.parametrize(
    ("allowed_rows", "expected"), [(np.delete(ALL_ROWS, 2), [14]), ([2], [2]), ([], [])]
)
def test_find_matches_filtered_returns_only_allowed_rows(local_index, allowed_rows, expected):
    assert find_verified_rows(local_index, CROP, allowed_rows) == expected


@pytest.mark.parametrize(("row", "expected"), [(1, [10, 11, 12, 13]), (14, [2]), (8, [])])
def test_find_row_copies_stored_row_returns_other_copies(local_index, row, expected):
    assert sorted(local_index.find_row_copies(row, np.ones(len(ALL_ROWS), bool))) == expected
