"""Values that follow from each descriptor's definition, or from a reference library."""

import cv2
import mahotas.features.texture
import numpy as np
import pytest

from shapeseek.features import compute_descriptor, normalization
from shapeseek.features.contour import haralick
from shapeseek.features.contour.curvature_scale_space import compute_css_distances
from shapeseek.features.line_art import hierarchical_density, lph_sift, relational
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry import DESCRIPTORS, get_descriptor_spec
from shapeseek.features.texture import edges, gabor
from shapeseek.features.texture.color_structure import compute_color_structure
from shapeseek.imaging.run_length import find_runs
from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_drawing
from tests.images import draw_star, parse_ascii_art

ROWS, COLUMNS = np.indices((401, 401)) - 200
RADIUS = np.hypot(ROWS, COLUMNS)
ANGLE = np.arctan2(-ROWS, COLUMNS)
DISK = RADIUS <= 150


def draw_flower(petals, rotation=0.0):
    return 120 + 40 * np.cos(petals * (ANGLE - rotation)) >= RADIUS


def test_transform_vector_by_45_degrees_accounts_for_link_length():
    """Sides of 100 and 50 pixels, one straight and one diagonal, swap axial and diagonal links."""
    counts = np.array([100, 50 / 2**0.5, 0, 0, 0, 0, 0, 0])
    transform_histogram = DESCRIPTORS["cch"].transform_vector(counts, 1, False)
    assert transform_histogram[1] / transform_histogram[2] == pytest.approx(100 / 2**0.5 / 50)
    corners = np.array([[0, 0], [140, 0], [200, -60], [60, -60]])
    shapes = [
        cv2.fillPoly(np.zeros((401, 401), np.uint8), [np.int32(np.rint(points) + 200)], 1)
        for points in (corners, corners @ np.array([[1, -1], [1, 1]]) / 2**0.5)
    ]
    before, after = (compute_descriptor("ccm2", shape) for shape in shapes)
    weighted = DESCRIPTORS["ccm2"].transform_vector(before, 1, False)
    plain = np.roll(before.reshape(8, 8), 1, (0, 1))
    assert np.linalg.norm(weighted - after) < np.linalg.norm(plain.ravel() - after)


def test_haralick_features_of_random_matrix_match_mahotas():
    counts = np.random.default_rng(0).integers(0, 30, (8, 8)) + 40 * np.eye(8, dtype=int)
    counts += counts.T
    expected = mahotas.features.texture.haralick_features([counts], use_x_minus_y_variance=True)[0]
    assert haralick.compute_haralick_features(counts / counts.sum())[:13] == pytest.approx(expected)


def test_haralick_features_missing_from_mahotas_match_hand_computed_values():
    matrix = np.zeros((8, 8))
    matrix[0, 0], matrix[2, 2] = 0.75, 0.25  # i + j minus its mean is -1 or 3
    assert haralick.compute_haralick_features(matrix)[13:] == pytest.approx(
        [1, -0.75 + 27 / 4, 0.75 + 81 / 4]
    )
    assert compute_descriptor(
        "ccm-haralick", parse_ascii_art("####"), displacements=[3], features=["contrast", "entropy"]
    ).tolist() == [16, 1]


def test_whitening_with_dependent_columns_gives_unit_or_zero_variance():
    random = np.random.default_rng(0)
    independent = random.normal(size=(500, 3)) @ random.normal(size=(3, 3)) * [1, 100, 0.01] + 5
    values = np.column_stack([independent, independent[:, 0] * 2, np.ones(500)])
    whitened = normalization.apply_normalization(values, normalization.fit_whitening(values))
    assert np.cov(whitened.T, bias=True) == pytest.approx(np.diag([1, 1, 1, 0, 0]), abs=1e-4)


def test_edge_histogram_of_stripes_matches_their_direction():
    image = np.zeros((64, 64), np.uint8)
    image[:16, :16:2] = image[48::2, 48:] = 255
    expected = np.zeros((16, 5))
    expected[0, 0] = expected[15, 1] = 1
    assert compute_descriptor("eh", np.ones((64, 64)), image) == pytest.approx(expected.ravel())
    assert compute_descriptor("seh", np.ones((64, 64)), image) == pytest.approx(
        [1 / 16, 1 / 16, 0, 0, 0]
    )


def test_eoac_of_straight_edge_counts_pairs_at_each_distance():
    image = np.zeros((107, 60), np.uint8)
    image[:, 30:] = 255
    pairs = 107 - np.array([1, 3, 5, 7])
    assert edges.compute_eoac(image)[:4] == pytest.approx(pairs / pairs.sum())
    assert edges.compute_eoac(image.T.copy())[72:76] == pytest.approx(pairs / pairs.sum())


def test_css_of_flower_has_one_peak_per_concavity():
    assert compute_descriptor("cbs", DISK)[:2] == pytest.approx([4 * np.pi, 1], rel=0.02)
    assert compute_descriptor("cbs", RADIUS + np.abs(ROWS) / 2 <= 150)[5::2].max() <= 0.1
    peaks = compute_descriptor("cbs", draw_flower(5))[4:].reshape(-1, 2)
    high = peaks[peaks[:, 1] > peaks[0, 1] / 2]
    assert np.sort(high[:, 0]) == pytest.approx(np.arange(5) / 5, abs=0.02)
    others = [
        compute_descriptor("cbs", mask)
        for mask in (draw_flower(5, 0.4)[::2, ::-2], draw_flower(4), draw_flower(6))
    ]
    same, *different = compute_css_distances(
        compute_descriptor("cbs", draw_flower(5)), np.array(others), np.arange(3)
    )
    assert 4 * same < min(different)


def test_art_of_disk_and_flower_matches_analytic_values():
    disk = compute_descriptor("rbs", DISK)
    flower_values = compute_descriptor("rbs", draw_flower(5))
    assert disk[11] == pytest.approx(8 / np.pi**2, abs=0.02)  # 4 times the integral of r cos(pi r)
    assert np.delete(disk, 11).max() < 0.03
    assert flower_values[:11].argmax() == 4  # m = 5
    assert compute_descriptor("rbs", draw_flower(5, 0.3)[::2, ::2]) == pytest.approx(
        flower_values, abs=0.02
    )


def test_simple_shape_of_basic_shapes_matches_analytic_values():
    assert compute_descriptor("ssd", DISK)[:5] == pytest.approx([1, 1, 1, 0, 0], abs=0.02)
    assert compute_descriptor("ssd", np.ones((100, 100)))[:3] == pytest.approx(
        [1, 1, np.pi**0.5 / 2]
    )
    assert compute_descriptor("ssd", draw_star((150, 330), 9))[5] == pytest.approx(
        30 / 180, abs=0.01
    )
    cross = (np.abs(ROWS) < 50) | (np.abs(COLUMNS) < 50)
    assert compute_descriptor("ssd", cross)[0] == pytest.approx(
        (4 * 98 + 4 * 151 * 2**0.5) / 1600, abs=0.01
    )


def test_color_structure_of_single_pixel_counts_windows():
    image = np.zeros((39, 39, 3), np.uint8)
    image[19, 19] = 255, 0, 0
    fractions = compute_color_structure(image)
    assert dict(zip(np.flatnonzero(fractions), fractions[fractions > 0], strict=True)) == {
        0: 1,
        193: 64 / 32**2,
    }


@pytest.mark.parametrize(("period", "octave"), [(8 / 3, 0), (32 / 3, 2)])
def test_homogeneous_texture_of_grating_peaks_in_matching_channel(period, octave):
    grating = np.tile(100 + 50 * np.cos(np.arange(128) * 2 * np.pi / period), (128, 1))
    for image, angle in ((grating, 0), (grating.T, 3)):
        values = gabor.compute_homogeneous_texture(image)
        assert values[:2] == pytest.approx([100, 50 / 2**0.5])
        assert values[2:32].argmax() == 6 * octave + angle
        assert values[2:32].max() == pytest.approx(np.log10(1 + 128**2 * 50**2 / 2))


def test_ahdh_and_centroids_of_small_masks_match_hand_computed_values():
    mask = parse_ascii_art("##.. ##.. .... ...#")  # the centroid is at (1.5, 1.5)
    assert compute_descriptor("centroids", mask, levels=1).tolist() == [1.5 / 4, 1.5 / 4]
    values = hierarchical_density.compute_ahdh(
        find_runs(mask), hierarchical_density.AhdhParams(density_levels=1, levels=4)
    )
    assert values[:4] == pytest.approx([1 / 5, 1 / 5, 1 / 5, 2 / 5])
    uniform = compute_descriptor("ahdh", np.ones((64, 64)), density_levels=2, levels=4)
    assert uniform.tolist() == [0.25] * 20 + ([0] * 15 + [1]) * 2
    diagonal = compute_descriptor("ahdh", np.eye(64, dtype=bool), density_levels=1, levels=4)
    assert np.flatnonzero(diagonal[4:20]).tolist() == [0b1001]
    assert compute_descriptor("centroids", np.ones((8, 8)), levels=2).tolist() == [
        0.5,
        0.5,
        0.25,
        0.25,
        0.75,
        0.25,
        0.25,
        0.75,
        0.75,
        0.75,
    ]


def test_relational_histogram_of_segment_pairs_matches_hand_computed_bins():
    def get_nonzero_bins(*ends):
        return np.argwhere(
            relational.compute_relational_histogram(np.array(ends)).reshape(36, 12)
        ).tolist()

    assert get_nonzero_bins([0, 10], [0, 10j]) == [
        [9, 7],
        [27, 7],
    ]  # a corner: 90 degrees either way, and 2/3
    assert get_nonzero_bins([0, 10], [5j, 10 + 5j]) == [[18, 0]]
    assert np.argwhere(
        compute_descriptor("relational-skeleton", draw_star((0, 90), 3)).reshape(36, 12)
    )[:, 0].tolist() == [9, 27]


def test_lph_sift_of_letter_counts_same_primitives_and_links_as_lph():
    mask = draw_star((0, 90, 180), 3)
    counts = [
        compute_descriptor(f"lph-sift-{variant}", mask, normalize=False)
        for variant in ("nc", "c", "cnc")
    ]
    assert [(len(values), values.sum()) for values in counts] == [
        (252, 4),
        (31_878, 3),
        (32_130, 7),
    ]


def test_visual_words_from_same_sample_are_deterministic_and_nearest():
    spec = get_descriptor_spec("lph-sift-nc")
    sample = [
        spec.extract(RegionContext(find_runs(generate_drawing(kind, seed, 400) == 0)))
        for kind in DRAWING_GENERATORS
        for seed in range(5)
    ]
    words = lph_sift.fit_vocabulary(sample)
    assert np.array_equal(words, lph_sift.fit_vocabulary(sample))
    vectors = lph_sift.unpack_descriptors(sample[0])[0]
    nearest = np.linalg.norm(vectors[:, None] - words, axis=2).argmin(axis=1)
    assert np.array_equal(lph_sift.assign_visual_words(sample[0], words).classes, nearest)
