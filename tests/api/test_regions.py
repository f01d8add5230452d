"""Whole patents, masks and annotations over HTTP."""

import numpy as np
import pytest

from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from tests.clients import assert_problem
from tests.images import draw_block, draw_sheet, encode_pages

GEAR = generate_drawing("gear", 1, 600)
TRUSS = generate_drawing("truss", 1, 700)
TEXT_PAGE = draw_sheet(prose=50)
TWO_FIGURES = draw_sheet((GEAR, 500, 300, "FIG. 1"), (TRUSS, 450, 1150, "FIG. 2"))
BAR_RLE = {"size": [64, 64], "counts": [70, 30, 3996]}
SURFACE = generate_defect("pit", 1, 64)[0]


def get_region_fields(image, *fields):
    return [tuple(region[field] for field in fields) for region in image["regions"]]


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
def test_add_whole_patent_stores_figures_and_skips_text_pages(sqlite_client, format):
    sqlite_client.create_collection("drawings")
    front = draw_sheet((GEAR, 500, 1300, None), prose=26)
    patent = encode_pages(
        front, TEXT_PAGE, TWO_FIGURES, draw_sheet(header=False), TEXT_PAGE, TEXT_PAGE, format=format
    )
    image = sqlite_client.add(patent, id="all")
    assert get_region_fields(image, "page", "kind") == [
        (1, "figure"),
        (3, "sheet"),
        (3, "figure"),
        (3, "figure"),
    ]
    assert image["regions"][1]["box"] == [0, 0, 1700, 2200]
    reasons = {page["page"]: page["reason"] for page in image["skipped"]}
    assert reasons == {2: "text", 4: "blank", 5: "text", 6: "text"}
    [hit] = sqlite_client.search_hits(image=TRUSS)
    assert hit["page"] == 3
    assert hit["box"][1] > 1150
    with_options = sqlite_client.add(patent, id="named", pages="2,3", split=False)
    assert get_region_fields(with_options, "page", "kind") == [(2, "text"), (3, "sheet")]


def test_add_file_without_drawings_stores_its_text_pages(sqlite_client):
    sqlite_client.create_collection("drawings")
    assert get_region_fields(sqlite_client.add(TEXT_PAGE), "page") == [(1,)]
    assert get_region_fields(sqlite_client.add(encode_pages(TEXT_PAGE, TEXT_PAGE)), "page") == [
        (1,),
        (2,),
    ]


def test_search_by_descriptor_compares_whole_sheets_unless_box_is_given(sqlite_client):
    sqlite_client.create_collection("drawings")
    whole, _, truss = (region["id"] for region in sqlite_client.add(TWO_FIGURES, id="a")["regions"])
    search_fields = {"descriptor": "lph-8dnc", "group_by": "region"}
    assert [hit["region"] for hit in sqlite_client.search_hits(image=TRUSS, **search_fields)] == [
        whole
    ]
    assert (
        sqlite_client.search_hits(image=TWO_FIGURES, box=[450, 1150, 700, 700], **search_fields)[0][
            "region"
        ]
        == truss
    )


def test_add_class_index_mask_stores_region_per_class_or_component(sqlite_client):
    sqlite_client.create_collection("defects")
    mask = (
        draw_block(1, 1) // 255
        + draw_block(2, 60, top=40, left=2) // 255 * 3
        + draw_block(4, 4, left=20) // 255
    )
    by_class = [("1", [5, 5, 19, 4]), ("3", [2, 40, 60, 2])]
    assert get_region_fields(sqlite_client.add(SURFACE, mask=mask), "label", "box") == by_class
    with_options = sqlite_client.add(SURFACE, mask=mask, pieces=True, classes={"3": "scratch"})
    assert get_region_fields(with_options, "label", "box") == [
        ("1", [5, 5, 1, 1]),
        ("1", [20, 5, 4, 4]),
        ("scratch", [2, 40, 60, 2]),
    ]
    binary_mask_image = sqlite_client.add(SURFACE, mask=np.minimum(mask, 1), label="any")
    assert get_region_fields(binary_mask_image, "label", "box") == [("any", [2, 5, 60, 37])]
    assert sqlite_client.search_hits(image=SURFACE, mask=draw_block(1, 1), group_by="region")[0][
        "box"
    ] == [5, 5, 1, 1]


def test_add_image_with_annotations_stores_their_regions(sqlite_client):
    sqlite_client.create_collection("defects")
    square = [5, 5, 15, 5, 15, 15, 5, 15]
    for form, box in (({"polygon": square}, [5, 5, 10, 10]), ({"rle": BAR_RLE}, [1, 6, 1, 30])):
        assert get_region_fields(sqlite_client.add(SURFACE, **form), "box") == [(box,)]
        assert sqlite_client.search_hits(image=SURFACE, **form)[0]["box"] == box
    annotated_image = sqlite_client.add(
        SURFACE, outlines=[{"box": [1, 2, 3, 4], "label": "a"}, {"polygon": square}], label="b"
    )
    assert get_region_fields(annotated_image, "label", "box") == [
        ("a", [1, 2, 3, 4]),
        ("b", [5, 5, 10, 10]),
    ]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"polygon": [99, 99, 120, 99, 99, 120]}, "empty-mask"),
        ({"polygon": [1, 2, 3]}, "invalid-request"),
        ({"rle": BAR_RLE | {"counts": [9]}}, "invalid-rle"),
        ({"rle": BAR_RLE, "mask": draw_block(3, 3)}, "invalid-request"),
    ],
)
def test_add_image_with_invalid_annotation_is_refused(sqlite_client, fields, code):
    sqlite_client.create_collection("defects")
    response = sqlite_client.send_form("/v1/collections/c/images", image=SURFACE, **fields)
    assert_problem(response, 422, code)
