"""Masks with a white background, and masks whose background is ambiguous."""

import cv2
import numpy as np
import pytest
from PIL import Image

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.limits import Limits
from shapeseek.imaging.box import Box
from shapeseek.imaging.masks.decode import detect_mask_background, read_mask
from shapeseek.imaging.run_length import rasterize_runs
from shapeseek.imaging.segmentation_options import SegmentationOptions
from tests.images import draw_block, encode_image

PAGE = Box(0, 0, 64, 64)
DEFECT = draw_block(20, 30) > 0
INVERTED = 255 - draw_block(20, 30)
AMBIGUOUS = 255 - draw_block(40, 40, top=0, left=0)


def read_areas(data, **options):
    return [
        rasterize_runs(runs, PAGE) > 0
        for _, runs in read_mask(data, PAGE, Limits(), SegmentationOptions(**options))
    ]


def encode_palette(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8)).convert("P")
    image.putpalette(palette)
    return encode_image(image, "PNG")


INVERTED_MASKS = {
    "8-bit": encode_image(INVERTED, "PNG"),
    "1-bit": encode_image(~DEFECT, "TIFF"),
    "16-bit": encode_image(INVERTED.astype(np.uint16) * 257, "PNG"),
    "float": encode_image(INVERTED.astype(np.float32) / 255, "TIFF"),
    "JPEG": encode_image(INVERTED, "JPEG", quality=70),
    "anti-aliased": encode_image(cv2.GaussianBlur(INVERTED, (3, 3), 0.6), "PNG"),
    "off-white": encode_image(INVERTED // 255 * 240, "PNG"),
    "red on white": encode_image(np.dstack([INVERTED | 255, INVERTED, INVERTED]), "PNG"),
    "opaque alpha": encode_image(np.dstack([INVERTED] * 3 + [INVERTED | 255]), "PNG"),
    "palette, white first": encode_palette(DEFECT, [255, 255, 255, 0, 0, 0]),
    "palette, black first": encode_palette(~DEFECT, [0, 0, 0, 255, 255, 255]),
}


@pytest.mark.parametrize("encoding", INVERTED_MASKS)
def test_read_mask_white_background_marks_defect(encoding):
    [area] = read_areas(INVERTED_MASKS[encoding])
    assert np.array_equal(area, DEFECT)


def test_read_mask_black_scratch_across_border_marks_scratch():
    scratch = draw_block(3, 64, top=30, left=0)
    [area] = read_areas(encode_image(255 - scratch, "PNG"))
    assert np.array_equal(area, scratch > 0)


@pytest.mark.parametrize(
    "mask",
    [
        draw_block(58, 58, top=3, left=3),
        draw_block(64, 30, top=0, left=0),
        draw_block(64, 64, 64, 0, 0),
    ],
)
def test_read_mask_large_white_defect_is_not_inverted(mask):
    [area] = read_areas(encode_image(mask, "PNG"))
    assert np.array_equal(area, mask > 0)


def test_read_mask_class_index_on_border_is_not_inverted():
    [area] = read_areas(encode_image(INVERTED // 255, "PNG"))
    assert np.array_equal(area, ~DEFECT)


def test_read_mask_ambiguous_background_raises():
    with pytest.raises(InvalidInputError, match="mask_background"):
        read_areas(encode_image(AMBIGUOUS, "PNG"))


@pytest.mark.parametrize(("background", "marked_value"), [("black", 255), ("white", 0)])
def test_read_mask_explicit_background_overrides_inference(background, marked_value):
    [area] = read_areas(encode_image(AMBIGUOUS, "PNG"), mask_background=background)
    assert np.array_equal(area, marked_value == AMBIGUOUS)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_read_mask_all_white_with_white_background_is_empty(image_format):
    assert read_areas(encode_image(INVERTED | 255, image_format), mask_background="white") == []


@pytest.mark.parametrize(
    ("mask", "expected"), [(INVERTED, "white"), (255 - INVERTED, "black"), (INVERTED | 255, None)]
)
def test_detect_mask_background_returns_color(mask, expected):
    assert detect_mask_background(encode_image(mask, "PNG"), Limits()) == expected


def test_segmentation_options_default_fields_keep_serialization_for_content_hash():
    options = SegmentationOptions(outlines=[{"box": [1, 2, 3, 4], "label": "pit"}], classes={})
    expected = '{"outlines":[{"box":[1,2,3,4],"label":"pit"}],"classes":{}}'
    assert options.model_dump_json(exclude_defaults=True) == expected
