import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage
from skimage import measure, morphology

from shapeseek.features.line_art.skeleton import remove_spurs, skeletonize
from shapeseek.features.line_art.thickness import compute_line_thickness, compute_pattern_spectrum
from shapeseek.imaging.run_length import find_runs
from tests.images import generate_blobs, parse_ascii_art


def compute_skeleton_mask(mask):
    image = np.zeros_like(mask)
    image[tuple(skeletonize(find_runs(mask)).points.T)] = True
    return image


def get_topology(mask):
    return measure.label(mask, connectivity=2).max(), measure.euler_number(mask, connectivity=2)


@given(generate_blobs())
def test_pattern_spectrum_of_random_mask_matches_repeated_openings(mask):
    areas = [mask.sum()]
    while areas[-1]:
        areas.append(ndimage.binary_opening(mask, np.ones((len(areas) + 1,) * 2)).sum())
    assert compute_pattern_spectrum(find_runs(mask)).tolist() == [0, *-np.diff(areas)]


def test_line_thickness_of_two_bars_is_weighted_by_area():
    mask = np.zeros((30, 100), bool)
    mask[2:4], mask[10:16] = True, True
    assert compute_line_thickness(find_runs(mask)) == pytest.approx((2 * 200 + 6 * 600) / 800)


@given(generate_blobs())
def test_thinning_of_random_mask_preserves_topology(mask):
    skeleton = compute_skeleton_mask(mask)
    assert get_topology(skeleton) == get_topology(mask)
    assert not (skeleton & ~mask).any()


@given(generate_blobs())
def test_thinning_of_random_mask_matches_scikit_image(mask):
    assert (compute_skeleton_mask(mask) == morphology.thin(mask)).all()


@given(generate_blobs())
def test_pixel_graph_of_random_mask_uses_mixed_adjacency(mask):
    skeleton = skeletonize(find_runs(mask))
    pixels = list(map(tuple, skeleton.points.tolist()))
    pixel_set = set(pixels)
    for (row, column), neighbors in zip(pixels, skeleton.neighbors, strict=True):
        adjacent = {
            (row + r, column + c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c
        } & pixel_set
        expected = {
            (r, c)
            for r, c in adjacent
            if r == row or c == column or not {(r, column), (row, c)} & pixel_set
        }
        assert {pixels[other] for other in neighbors if other >= 0} == expected


@given(generate_blobs())
def test_strokes_of_random_mask_cover_each_edge_once(mask):
    skeleton = skeletonize(find_runs(mask))
    path, starts = skeleton.strokes
    assert len(path) - (len(starts) - 1) == np.maximum(skeleton.junction_degrees, 0).sum() // 2


def test_remove_spurs_per_iteration_removes_each_end_point():
    skeleton = skeletonize(find_runs(parse_ascii_art("#######")))
    assert remove_spurs(skeleton.neighbors, 2).tolist() == [0, 1, 2, 2, 2, 1, 0]
    assert remove_spurs(skeleton.neighbors, 9).tolist() == [0, 1, 2, 9, 2, 1, 0]
