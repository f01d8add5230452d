"""The model input and the pooling of the neural descriptor, with a stub encoder."""

import cv2
import numpy as np
import pytest

from shapeseek.features.neural.embedding import compute_embedding
from shapeseek.features.neural.model_input import ModelInput, NeuralParams
from shapeseek.features.neural.photograph import is_photograph, segment_object
from shapeseek.features.neural.preprocessing import create_model_input, shares_page_input
from shapeseek.features.neural.sketch_correction import CORRECTION_PATH, correct_sketch_style
from shapeseek.features.region_context import RegionContext
from shapeseek.imaging.box import Box
from shapeseek.imaging.run_length import find_runs
from shapeseek.imaging.synthetic import generate_defect, generate_drawing

DRAWING_PARAMS = NeuralParams(input_kind="drawing")


class StubEncoder:
    """The token of patch i is the i-th basis vector, so a pooled vector shows the weights."""

    def encode(self, image, grid_shape, patch_indices=None, depths=(1.0,)):
        tokens = np.eye(grid_shape[0] * grid_shape[1], 768, dtype=np.float32)
        self.tokens = tokens if patch_indices is None else tokens[patch_indices]
        return np.full(768, 3, np.float32), [self.tokens]


def create_drawing_input(mask, **options):
    return create_model_input(RegionContext(find_runs(mask), **options), DRAWING_PARAMS)


def generate_photograph():
    """Return a red disk on a noisy green background, and the disk's mask."""
    mask = cv2.circle(np.zeros((300, 400), np.uint8), (220, 140), 80, 1, cv2.FILLED) > 0
    colors = np.where(mask[..., None], (150, 20, 30), (90, 190, 110))
    noise = np.random.default_rng(0).normal(0, 6, colors.shape)
    return (colors + noise).clip(0, 255).astype(np.uint8), mask


@pytest.mark.parametrize("shape", [(28, 42), (28, 42, 3)])
def test_model_input_packed_unpacks_losslessly(shape):
    rng = np.random.default_rng(0)
    original = ModelInput(rng.integers(0, 256, shape, "u1"), rng.integers(0, 256, (2, 3), "u1"))
    unpacked = ModelInput.unpack(original.pack())
    np.testing.assert_array_equal(unpacked.image, original.image)
    np.testing.assert_array_equal(unpacked.coverage, original.coverage)


def test_create_model_input_sideways_drawing_is_upright():
    mask = generate_drawing("bottle", 0, 400) == 0
    sideways = create_drawing_input(np.rot90(mask, -1).copy(), quarter_rotations=1)
    np.testing.assert_array_equal(sideways.image, create_drawing_input(mask).image)


def test_create_model_input_faint_drawing_has_full_contrast():
    mask = generate_drawing("gear", 0, 400) == 0
    page = np.where(mask, 200, 255).astype(np.uint8)
    assert create_drawing_input(mask, gray_page=page).image.min() == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 1)])
def test_create_model_input_degenerate_region_on_gray_page_has_the_model_size(shape):
    page = np.random.default_rng(0).integers(0, 200, shape, "u1")
    assert create_drawing_input(np.ones(shape, bool), gray_page=page).image.shape == (224, 224)


def test_create_model_input_photograph_has_a_white_background():
    photograph, _ = generate_photograph()
    gray = cv2.cvtColor(photograph, cv2.COLOR_RGB2GRAY)
    image = create_drawing_input(gray > 0, gray_page=gray, color_page=photograph).image
    assert image[:25, :25].min() == 255
    assert image[112, :12].min() < 100  # the disk's outline, enlarged to the input's border


@pytest.mark.parametrize(
    ("page_side", "is_partial_figure", "expected"),
    [(512, True, True), (2500, True, False), (512, False, False)],
)
def test_shares_page_input_only_figures_of_small_pages_share(
    page_side, is_partial_figure, expected
):
    region = RegionContext(find_runs(np.ones((5, 5), bool)), is_partial_figure=is_partial_figure)
    assert shares_page_input(region, Box(0, 0, page_side, page_side)) == expected


def test_is_photograph_object_on_colored_background_is_true():
    assert is_photograph(cv2.cvtColor(generate_photograph()[0], cv2.COLOR_RGB2GRAY))


def test_is_photograph_drawing_on_unevenly_lit_paper_is_false():
    page = generate_drawing("gear", 0, 600) * np.linspace(0.5, 0.9, 600)
    assert not is_photograph(page.astype(np.uint8))


def test_is_photograph_hatching_that_reaches_the_border_is_false():
    page = np.full((600, 600), 255, np.uint8)
    page[:400, ::3] = 0
    assert not is_photograph(page)


def test_segment_object_disk_on_noisy_background_returns_the_disk():
    photograph, expected = generate_photograph()
    mask = segment_object(photograph)
    assert (mask & expected).sum() / (mask | expected).sum() > 0.9


@pytest.mark.parametrize("is_siglip2_base", [False, True])
def test_compute_embedding_drawing_has_two_unit_halves(is_siglip2_base):
    params = NeuralParams(width=768, is_siglip2_base=is_siglip2_base)
    packed = create_drawing_input(generate_drawing("truss", 0, 400) == 0).pack()
    encoder = StubEncoder()
    vector = np.frombuffer(compute_embedding(encoder, packed, params), "<f2").astype(float)
    assert len(vector) == params.length
    assert np.linalg.norm(vector.reshape(2, -1), axis=1) == pytest.approx(1, abs=1e-3)
    assert (len(encoder.tokens) < 196) == is_siglip2_base


def test_compute_embedding_defect_pools_only_the_covered_patches():
    params = NeuralParams(width=768, input_kind="surface")
    image, mask = generate_defect("pit", 0)
    model_input = create_model_input(RegionContext(find_runs(mask > 0), image), params)
    vector = np.frombuffer(compute_embedding(StubEncoder(), model_input.pack(), params), "<f2")
    assert np.flatnonzero(vector > 1e-3).tolist() == np.flatnonzero(model_input.coverage).tolist()


def test_correct_sketch_style_ignores_the_roughness_of_a_sketch_and_keeps_a_drawing():
    with np.load(CORRECTION_PATH) as arrays:
        drawing = arrays["drawing_mean"]
        offset = arrays["sketch_offset"]
    np.testing.assert_array_equal(correct_sketch_style(drawing), drawing)
    rougher = correct_sketch_style(drawing + 2 * offset)
    np.testing.assert_allclose(rougher, correct_sketch_style(drawing + offset), atol=1e-5)
