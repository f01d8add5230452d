"""Converted graphs compute what the published architectures do."""

import numpy as np
import onnx
import pytest

from shapeseek.inference import conversion
from shapeseek.inference.encoders import ImageEncoder, TextEncoder
from tests.models import GRID_SIDE, PATCH_SIZE, TEXT_LENGTH, WIDTH, ReferenceModel, save_tiny_model

IMAGE_SIDE = GRID_SIDE * PATCH_SIZE
IMAGE = np.random.default_rng(0).integers(0, 256, (IMAGE_SIDE, IMAGE_SIDE, 3), np.uint8)
GRID_SHAPE = GRID_SIDE, GRID_SIDE


def convert_tiny_model(directory, model_type, precision):
    save_tiny_model(directory / "source", model_type)
    conversion.convert_files(directory / "source", directory, precision)
    return ReferenceModel(directory / "source")


def list_weight_codes(directory):
    tensors = map(
        onnx.numpy_helper.to_array, onnx.load(directory / "vision.onnx").graph.initializer
    )
    return [tensor for tensor in tensors if tensor.dtype == np.int8]


@pytest.mark.parametrize("model_type", ["dinov2", "dinov2_with_registers", "vit", "deit", "siglip"])
def test_image_encoder_in_float32_equals_reference(tmp_path, model_type):
    expected_summary, expected_patches = convert_tiny_model(
        tmp_path, model_type, "float32"
    ).encode_image(IMAGE)
    features = ImageEncoder(tmp_path, 1).encode(IMAGE, GRID_SHAPE)
    np.testing.assert_allclose(features.summary, expected_summary, atol=1e-4)
    np.testing.assert_allclose(features.patch_features[0], expected_patches, atol=1e-4)


def test_text_encoder_in_float32_equals_reference(tmp_path):
    expected = convert_tiny_model(tmp_path, "siglip", "float32").encode_words(["gear", "truss"])
    np.testing.assert_allclose(TextEncoder(tmp_path, 1).encode("Gear truss"), expected, atol=1e-3)


def test_text_encoder_truncates_only_text_over_its_length(tmp_path):
    convert_tiny_model(tmp_path, "siglip", "float32")
    encoder = TextEncoder(tmp_path, 1)
    longest_text = "gear " * TEXT_LENGTH
    assert not encoder.feeder.is_truncated(longest_text)
    assert encoder.feeder.is_truncated(longest_text + "truss")
    np.testing.assert_array_equal(
        encoder.encode(longest_text + "truss"), encoder.encode(longest_text)
    )


@pytest.mark.parametrize("model_type", ["dinov2", "siglip"])
def test_image_encoder_in_int8_is_close_to_reference(tmp_path, model_type):
    _, expected_patches = convert_tiny_model(tmp_path, model_type, "int8").encode_image(IMAGE)
    [patches] = ImageEncoder(tmp_path, 1).encode(IMAGE, GRID_SHAPE).patch_features
    relative_error = np.linalg.norm(patches - expected_patches) / np.linalg.norm(expected_patches)
    assert 1e-4 < relative_error < 0.03


def test_quantized_weights_cannot_saturate_on_avx2(tmp_path):
    convert_tiny_model(tmp_path, "dinov2", "int8")
    max_code = max(int(np.abs(codes).max()) for codes in list_weight_codes(tmp_path))
    assert 2 * 255 * max_code <= np.iinfo(np.int16).max


def test_conversion_keeps_float32_if_int8_changes_output(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "MIN_QUANTIZED_COSINE", 1.1)
    convert_tiny_model(tmp_path, "dinov2", "int8")
    assert not list_weight_codes(tmp_path)


def test_image_encoder_takes_any_grid_and_patch_subset(tmp_path):
    convert_tiny_model(tmp_path, "dinov2", "float32")
    features = ImageEncoder(tmp_path, 1).encode(IMAGE[..., 0], (3, 7), np.arange(5), (0.3, 1))
    first_block, last_block = features.patch_features
    assert first_block.shape == (5, WIDTH)
    assert not np.allclose(first_block, last_block, atol=0.01)
