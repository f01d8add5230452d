"""The contract that every vector descriptor in the registry must meet."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from shapeseek.features import compute_descriptor
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry import DESCRIPTORS, get_descriptor_spec
from shapeseek.imaging.run_length import find_runs
from shapeseek.imaging.synthetic import generate_drawing
from tests.images import draw_star, generate_blobs, parse_ascii_art

VECTOR_NAMES = [name for name, descriptor in DESCRIPTORS.items() if descriptor.is_vector]
TRANSFORMABLE_NAMES = [name for name in VECTOR_NAMES if DESCRIPTORS[name].transform_vector]
VISUALIZABLE_NAMES = [name for name in VECTOR_NAMES if DESCRIPTORS[name].visualize]
EDGE_CASES = {
    "blank": np.zeros((9, 9), bool),
    "dot": parse_ascii_art("... .#. ..."),
    "one pixel": parse_ascii_art("#"),
    "full": np.ones((20, 70), bool),
    "line on the border": parse_ascii_art("##### ..... ....."),
    "checkerboard": np.indices((40, 40)).sum(axis=0) % 2 == 0,
    "drawing": generate_drawing("gear", 1, 300) == 0,
}


def describe_colored_mask(name, mask, color):
    image = np.where(mask[..., None], color, 255).astype(np.uint8)
    return compute_descriptor(name, mask, image)


def visualize_mask(name, mask):
    region = RegionContext(find_runs(mask))
    return DESCRIPTORS[name].visualize(region, get_descriptor_spec(name).params)


@pytest.mark.parametrize("name", VECTOR_NAMES)
@pytest.mark.parametrize("case", EDGE_CASES)
def test_descriptor_on_edge_case_is_finite_deterministic_and_pure(name, case):
    mask = EDGE_CASES[case].copy()
    rgb = np.random.default_rng(0).integers(0, 256, (*mask.shape, 3), np.uint8)
    gray = rgb[..., 0].copy()
    original_rgb = rgb.copy()
    for image in (None, rgb, gray):
        vector = compute_descriptor(name, mask, image)
        assert vector.shape == (get_descriptor_spec(name).length,)
        assert np.isfinite(vector).all()
        assert np.array_equal(vector, compute_descriptor(name, mask, image))
    assert np.array_equal(mask, EDGE_CASES[case])
    assert np.array_equal(rgb, original_rgb)
    assert np.array_equal(gray, original_rgb[..., 0])


@pytest.mark.parametrize("name", VECTOR_NAMES)
@settings(max_examples=15)
@given(generate_blobs(), strategies.integers(0, 70), strategies.integers(0, 70))
def test_descriptor_after_translation_is_unchanged(name, mask, row_offset, column_offset):
    translated = np.pad(mask, ((row_offset, 3), (column_offset, 1)))
    assert np.array_equal(compute_descriptor(name, translated), compute_descriptor(name, mask))


@pytest.mark.parametrize("name", VECTOR_NAMES)
def test_descriptor_of_other_drawing_is_farther_than_perturbed_copy(name):
    gear = generate_drawing("gear", 1, 400) == 0
    perturbed_gear = gear.copy()
    perturbed_gear[:, 200] = perturbed_gear[:, 201]
    truss = generate_drawing("truss", 1, 400) == 0
    query = describe_colored_mask(name, gear, [200, 0, 0])
    copy = describe_colored_mask(name, perturbed_gear, [198, 0, 0])
    other = describe_colored_mask(name, truss, [0, 0, 200])
    other_distance = np.linalg.norm(query - other)
    assert other_distance > 0.01 * np.linalg.norm(query)
    assert other_distance > 2 * np.linalg.norm(query - copy)


@pytest.mark.parametrize("name", TRANSFORMABLE_NAMES)
@pytest.mark.parametrize("is_reflected", [False, True])
@pytest.mark.parametrize("quarter_rotations", range(4))
def test_transform_vector_for_symmetry_equals_descriptor_of_transformed_mask(
    name, is_reflected, quarter_rotations
):
    mask = draw_star((0, 100, 240), 5)
    transformed = np.rot90(mask[:, ::-1] if is_reflected else mask, quarter_rotations)
    vector = compute_descriptor(name, mask)
    predicted = DESCRIPTORS[name].transform_vector(vector, 2 * quarter_rotations, is_reflected)
    assert predicted == pytest.approx(compute_descriptor(name, transformed), abs=1e-6)


@pytest.mark.parametrize("name", VISUALIZABLE_NAMES)
@pytest.mark.parametrize("case", EDGE_CASES)
def test_visualize_on_edge_case_returns_rgb_image(name, case):
    image = visualize_mask(name, EDGE_CASES[case])
    assert image.dtype == np.uint8
    assert image.shape[2] == 3


@pytest.mark.parametrize("name", VISUALIZABLE_NAMES)
def test_visualize_on_drawing_uses_color(name):
    image = visualize_mask(name, EDGE_CASES["drawing"])
    assert (image[..., 0] != image[..., 2]).any()
