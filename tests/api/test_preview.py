"""Previews of uploads, and the fields that a filter can name."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from tests.clients import assert_problem, assert_status
from tests.images import draw_block, draw_sheet, encode_pages

COLLECTION_URL = "/v1/collections/c"
GEAR = generate_drawing("gear", 1, 600)
TRUSS = generate_drawing("truss", 1, 600)


def decode_data_url(url):
    return Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,"))))


def test_preview_of_patent_matches_added_regions_and_stores_nothing(sqlite_client):
    sqlite_client.create_collection("drawings")
    figures = draw_sheet((GEAR, 200, 300, "FIG. 1"), (TRUSS, 800, 1200, "FIG. 2"))
    file = encode_pages(
        draw_sheet(prose=45), figures, np.full((300, 200), 255, np.uint8), format="PDF"
    )
    preview = assert_status(
        sqlite_client.send_form("/v1/preview", image=file, collection="c", size=400)
    )
    assert not list(sqlite_client.service.files.list_files())
    assert preview["pages"] == 3
    assert preview["media_type"] == "application/pdf"
    text, drawing, blank = preview["shown"]
    assert [region["kind"] for region in text["regions"]] == ["text"]
    assert blank["regions"] == []
    assert [region["box"] for region in drawing["regions"]] == [
        region["box"] for region in sqlite_client.add(file)["regions"]
    ]
    assert [region["whole"] for region in drawing["regions"]] == [True, False, False]
    assert drawing["regions"][0]["box"] == [0, 0, drawing["width"], drawing["height"]]
    page_image = decode_data_url(drawing["picture"])
    assert page_image.height == 400
    assert page_image.getextrema()[0] < 100


def test_preview_of_defect_includes_its_contour(sqlite_client):
    pixels, mask = generate_defect("stain", 1)
    rows, columns = np.nonzero(mask)
    for fields, kind in (({}, "found"), ({"mask": mask}, "defect")):
        [page] = assert_status(
            sqlite_client.send_form("/v1/preview", image=pixels, profile="defects", **fields)
        )["shown"]
        assert page["regions"][0]["kind"] == kind
        ring = np.reshape(page["regions"][0]["outline"][0], (-1, 2))
        assert ring.mean(axis=0) == pytest.approx([columns.mean(), rows.mean()], abs=10)


@pytest.fixture(scope="module")
def long_file():
    return encode_pages(*[255 - draw_block(20, 30)] * 40)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, [1, 2, 3, 4, 5, 6, 7, 8]), ({"pages": "38-45, 2"}, [2, 38, 39, 40])],
)
def test_preview_of_long_file_returns_requested_pages(sqlite_client, long_file, fields, expected):
    preview = assert_status(sqlite_client.send_form("/v1/preview", image=long_file, **fields))
    assert [page["page"] for page in preview["shown"]] == expected


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        *(
            ({"pages": pages}, 422, "invalid-request")
            for pages in ("1-33", "1-9999999", "0", "3-2", "x", "1,", b"1")
        ),
        ({"pages": "41"}, 422, "no-such-page"),
        ({"size": 4096}, 413, "too-large"),
        ({"collection": "none"}, 404, "no-such-collection"),
    ],
)
def test_preview_with_invalid_field_is_refused(sqlite_client, long_file, fields, status, code):
    assert_problem(sqlite_client.send_form("/v1/preview", image=long_file, **fields), status, code)


def test_list_fields_returns_names_and_counts_that_filters_match(sqlite_client):
    sqlite_client.create_collection("shapes")
    assert assert_status(sqlite_client.get(f"{COLLECTION_URL}/fields")) == {"fields": []}
    for index in range(4):
        metadata = {
            "date": f"2020-01-0{index + 1}",
            "class": ["a", f"b{index // 3}"],
            "label": index,
        }
        sqlite_client.add(
            draw_block(10 + index, 20),
            id=str(index),
            label="bar",
            metadata=metadata | {f"only{index}": True},
        )
    assert_status(sqlite_client.delete(f"{COLLECTION_URL}/images/0"), 204)
    fields = {
        field.pop("name"): field
        for field in assert_status(sqlite_client.get(f"{COLLECTION_URL}/fields?values=2"))["fields"]
    }
    assert fields["class"] == {
        "type": "text",
        "regions": 3,
        "distinct": 3,
        "values": [{"value": "a", "count": 3}, {"value": "b0", "count": 2}],
    }
    types = [fields[name]["type"] for name in ("date", "metadata.label", "label", "only1")]
    assert types == ["date", "number", "text", "boolean"]
    assert "only0" not in fields
    for name, field in fields.items():
        value, count = field["values"][0].values()
        assert len(sqlite_client.search_hits(image=draw_block(9, 9), filter={name: value})) == count
