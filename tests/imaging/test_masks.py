import cv2
import numpy as np
import pytest
from PIL import Image

from shapeseek.core.limits import Limits
from shapeseek.imaging.box import Box
from shapeseek.imaging.masks.decode import read_mask
from shapeseek.imaging.masks.rasterization import rasterize_annotation
from shapeseek.imaging.run_length import rasterize_runs
from shapeseek.imaging.segmentation_options import RegionAnnotation
from tests.images import draw_block, encode_image, parse_ascii_art

PAGE = Box(0, 0, 64, 64)
WHITE = draw_block(20, 30)
MASK = WHITE > 0
CLASSES = WHITE // 255 + 3 * (draw_block(2, 60, top=40, left=2) // 255)


def read_areas(data):
    return {value: rasterize_runs(runs, PAGE) for value, runs in read_mask(data, PAGE, Limits())}


def encode_palette(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8)).convert("P")
    image.putpalette(palette)
    return encode_image(image, "PNG")


def encode_transparent_layer(*color):
    return encode_image(np.dstack([np.full((64, 64, 3), color, np.uint8), WHITE]), "PNG")


ENCODED_MASKS = {
    "0/1": encode_image(WHITE // 255, "PNG"),
    "0/255": encode_image(WHITE, "BMP"),
    "0/240": encode_image(WHITE // 255 * 240, "PNG"),
    "1-bit": encode_image(MASK, "TIFF"),
    "16-bit": encode_image(WHITE.astype(np.uint16) * 257, "PNG"),
    "anti-aliased": encode_image(cv2.GaussianBlur(WHITE, (3, 3), 0.6), "PNG"),
    "JPEG": encode_image(WHITE, "JPEG", quality=70),
    "JPEG saved as PNG": encode_image(
        cv2.imdecode(cv2.imencode(".jpg", WHITE, [1, 75])[1], 0), "PNG"
    ),
    "palette": encode_palette(MASK, [0, 0, 0, 128, 0, 0]),
    "palette with white first": encode_palette(~MASK, [255, 255, 255, 0, 0, 0]),
    "red on black": encode_image(np.dstack([WHITE, WHITE * 0, WHITE * 0]), "PNG"),
    "black on transparent": encode_transparent_layer(0, 0, 0),
    "red on transparent": encode_transparent_layer(255, 0, 0),
    "opaque alpha": encode_image(np.dstack([WHITE] * 3 + [WHITE * 0 + 255]), "PNG"),
}


@pytest.mark.parametrize("form", ENCODED_MASKS)
def test_read_mask_any_encoding_gives_same_area(form):
    [(value, mask_area)] = read_areas(ENCODED_MASKS[form]).items()
    assert value in (None, 1)
    assert np.array_equal(mask_area, MASK)


@pytest.mark.parametrize(
    ("data", "values"),
    [
        (encode_image(CLASSES, "PNG"), [1, 3]),
        (encode_image(CLASSES * 85, "PNG"), [85, 255]),
        (encode_palette(CLASSES, [0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0, 128]), [1, 3]),
        (encode_palette(CLASSES + draw_block(1, 30, top=4), [0, 0, 0, *[9, 99, 0] * 255]), [1, 3]),
    ],
)
def test_read_mask_class_values_give_one_area_per_class(data, values):
    areas = read_areas(data)
    assert list(areas) == values
    assert [area.sum() for area in areas.values()] == [600, 120]


@pytest.mark.parametrize(
    "form",
    [
        {"polygon": [5, 5, 35, 5, 35, 25, 5, 25]},
        {"polygon": [[5.2, 4.9], [35, 5], [35, 25], [5, 25]]},
        {"polygon": [[5, 5, 25, 5, 25, 25, 5, 25], [15, 5, 35, 5, 35, 25, 15, 25]]},
        {"polygon": [n / 64 for n in (5, 5, 35, 5, 35, 25, 5, 25)], "relative": True},
        {"box": [5, 5, 30, 20]},
        {"rle": {"size": [64, 64], "counts": [325, *[20, 44] * 29, 20, 1895]}},
        {"rle": {"size": [64, 64], "counts": "U:d0\\1" + "0" * 57 + "ki1"}},
    ],
)
def test_rasterize_annotation_any_shape_type_gives_same_area(form):
    assert np.array_equal(
        rasterize_runs(rasterize_annotation(RegionAnnotation(**form), PAGE), PAGE), MASK
    )


@pytest.mark.parametrize(
    ("polygon", "expected"),
    [
        ([-9, -9, 13.4, -9, -9, 13.4], "#### ###. ##.."),
        ([0, 1.2, 3.5, 1.2], ".... #### ...."),
        ([2, 0], "..#. .... ...."),
    ],
    ids=["triangle", "line", "point"],
)
def test_rasterize_annotation_polygon_covers_expected_pixels(polygon, expected):
    page = Box(0, 0, 4, 3)
    runs = rasterize_annotation(RegionAnnotation(polygon=polygon), page)
    assert np.array_equal(rasterize_runs(runs, page), parse_ascii_art(expected))
