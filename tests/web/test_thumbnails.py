import io

import numpy as np
import pytest
from PIL import Image

from shapeseek.core.limits import Limits
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.imaging.thumbnails import render_thumbnail
from tests.clients import assert_status

THUMBNAIL_URL = "/v1/collections/c/thumbnails/a"


def render_pixels(pixels, size=200):
    thumbnail = render_thumbnail(encode_png(pixels), Limits(), 1, None, size, True)
    return np.asarray(Image.open(io.BytesIO(thumbnail.png)))


@pytest.mark.parametrize("background", [255, 200])
def test_thumbnail_hairline_beside_solid_black_stays_visible(background):
    sheet = np.full((2001, 1500), background, np.uint8)
    sheet[np.arange(100, 2000, 200)] = sheet[:60, :60] = 0
    thumbnail = render_pixels(sheet)
    assert thumbnail.shape == (200, 150)
    assert np.sum(thumbnail[:, 100] < 190) >= 10
    assert np.median(thumbnail) == 255


@pytest.mark.parametrize("shape", [(1, 5000), (5000, 3), (1, 1)])
def test_thumbnail_extreme_aspect_ratio_fits_size(shape):
    assert max(render_pixels(np.zeros(shape, np.uint8)).shape) == min(max(shape), 200)


def test_thumbnail_route_with_box_reports_covered_box(sqlite_client):
    sqlite_client.create_collection("drawings")
    sqlite_client.add(generate_drawing("gear", 1), id="a")
    response = sqlite_client.get(THUMBNAIL_URL, params={"box": "800,100,400,60"})
    assert response.headers["shapeseek-box"] == "784,84,116,92"


def test_thumbnail_route_replaced_image_changes_etag(sqlite_client):
    sqlite_client.create_collection("drawings")
    sqlite_client.add(generate_drawing("gear", 1), id="a")
    conditional_headers = {"If-None-Match": sqlite_client.get(THUMBNAIL_URL).headers["etag"]}
    assert sqlite_client.get(THUMBNAIL_URL, headers=conditional_headers).status_code == 304
    assert_status(
        sqlite_client.send_form(
            "/v1/collections/c/images/a", "PUT", image=generate_drawing("gear", 2)
        )
    )
    assert sqlite_client.get(THUMBNAIL_URL, headers=conditional_headers).status_code == 200
