"""Frames of 10 to 14 bits in 16-bit files."""

import cv2
import numpy as np
import pytest

from shapeseek.core.limits import Limits
from shapeseek.imaging.io.decode import ImageFile
from tests.images import encode_image

RAMP = np.tile(np.arange(256), (600, 1)).T


def build_frame(bit_count):
    return np.rint(RAMP * (2**bit_count - 1) / 255).astype(np.uint16)


def decode_pixels(data):
    return ImageFile(data, Limits()).decode_page(1).pixels


@pytest.mark.parametrize("bit_count", [8, 10, 12, 14])
@pytest.mark.parametrize("hot_pixels", [np.s_[9, 9], np.s_[9:11, 9:11], np.s_[:, 9]])
def test_decode_hot_pixels_keep_gray_levels(bit_count, hot_pixels):
    frame = build_frame(bit_count)
    frame[hot_pixels] = 65535
    expected = RAMP.copy()
    expected[hot_pixels] = 255
    assert np.array_equal(decode_pixels(encode_image(frame, "PNG")), expected)


@pytest.mark.parametrize(("outlier", "expected_level"), [(3.5, 255), (-9999, 0)])
def test_decode_float_outlier_keeps_gray_levels(outlier, expected_level):
    frame = (RAMP / 255).astype(np.float32)
    frame[9, 9] = outlier
    expected = RAMP.copy()
    expected[9, 9] = expected_level
    assert np.array_equal(decode_pixels(encode_image(frame, "TIFF")), expected)


def test_decode_small_bright_defect_is_not_clipped():
    frame = build_frame(10)
    frame[9:13, 9:13] = 128 * 257
    assert decode_pixels(encode_image(frame, "PNG"))[10, 10] == 128


@pytest.mark.parametrize("extension", [".png", ".tif"])
def test_decode_10_bit_color_keeps_levels(extension):
    frame = build_frame(10)
    bgr = np.dstack([frame * 0, frame[::-1], frame])
    bgr[255, 0, 2] = 65535
    pixels = decode_pixels(cv2.imencode(extension, bgr)[1].tobytes())
    assert np.array_equal(pixels, np.dstack([RAMP, RAMP[::-1], RAMP * 0]))
