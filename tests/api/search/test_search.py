"""Search and describe over HTTP."""

import numpy as np
import pytest

from shapeseek.features.registry import DESCRIPTORS
from shapeseek.imaging.synthetic import (
    DEFECT_CLASSES,
    DRAWING_GENERATORS,
    generate_defect,
    generate_drawing,
)
from tests.clients import assert_problem, assert_status
from tests.images import convert_to_drawing, draw_block, draw_star, encode_pages

SEARCH = "/v1/collections/c/search"


def add_blocks(api):
    """Blocks 10 high, whose widths are their ids."""
    api.create_collection("shapes", descriptors=["cch"])
    for n, width in enumerate((10, 14, 20, 28, 40, 56)):
        api.add(draw_block(10, width), id=width, document=f"d{n // 2}", metadata={"odd": n % 2})


@pytest.mark.parametrize("metric", ["l1", "l2"])
@pytest.mark.parametrize("descriptor", ["ccm1", "lph-8dc"])
def test_search_with_descriptor_ranks_by_vector_distance(api, descriptor, metric):
    api.create_collection("drawings", descriptors=[descriptor])
    images = {
        f"{kind}{n}": generate_drawing(kind, n, 400)
        for kind in DRAWING_GENERATORS
        for n in range(2)
    }
    vectors = {}
    for id, image in images.items():
        api.add(image, id=id)
        vectors[id] = np.array(api.describe(image, descriptor, collection="c")[0]["vector"])
    expected_distances = {
        id: np.linalg.norm(v - vectors["gear0"], int(metric[1])) for id, v in vectors.items()
    }
    hits = api.search_hits(image=images["gear0"], descriptor=descriptor, metric=metric)
    assert {hit["id"]: hit["distance"] for hit in hits} == pytest.approx(
        expected_distances, abs=1e-5
    )
    assert [hit["distance"] for hit in hits] == sorted(hit["distance"] for hit in hits)
    assert hits[0]["score"] == 1 > hits[1]["score"] >= hits[-1]["score"] > 0
    stored = api.search_ids(like="gear0", descriptor=descriptor, metric=metric)
    assert stored == [hit["id"] for hit in hits[1:]]


def test_search_with_paging_grouping_or_filter_selects_hits(api):
    add_blocks(api)
    assert api.search_ids(like=10) == ["14", "20", "28", "40", "56"]
    assert api.search_ids(like=10, k=2, offset=2) == ["28", "40"]
    assert api.search_ids(like=10, offset=9) == []
    assert api.search_ids(like=10, group_by="document") == ["14", "20", "40"]
    assert api.search_ids(like=10, group_by="odd") == ["14", "20"]
    assert api.search_ids(like=10, k=2, filter={"odd": 1}) == ["14", "28"]
    assert [
        hit["id"] for hit in assert_status(api.post(f"{SEARCH}?k=1", data={"like": "10"}))["hits"]
    ] == ["14"]


def test_search_with_several_examples_ranks_by_nearest(sqlite_client):
    add_blocks(sqlite_client)
    assert set(sqlite_client.search_ids(like=(10, 56), k=2)) == {"14", "40"}
    assert sqlite_client.search_ids(like=14)[:2] == ["20", "10"]
    assert sqlite_client.search_ids(like=14, unlike=28)[:2] == ["10", "20"]


def test_search_with_ties_orders_by_content(sqlite_client):
    def list_hit_offsets(name, lefts):
        sqlite_client.create_collection("shapes", name, descriptors=["cch"])
        for n, left in enumerate(lefts):
            sqlite_client.add(draw_block(9, 9, left=left), name, id=n)
        paged = [
            sqlite_client.search_hits(name, image=draw_block(9, 9), k=3, offset=offset)
            for offset in range(0, 30, 3)
        ]
        return [hit["box"][0] for page in paged for hit in page]

    first = list_hit_offsets("one", range(30))
    assert first == list_hit_offsets("two", range(29, -1, -1))
    assert sorted(first) == list(range(30)) != first


def test_search_with_page_box_or_mask_crops_matching_example(sqlite_client):
    add_blocks(sqlite_client)
    two_pages = encode_pages(draw_block(10, 14), draw_block(10, 40))
    assert sqlite_client.search_ids(image=two_pages, page=2, k=1) == ["40"]
    assert sqlite_client.search_ids(like=56, box=[5, 5, 20, 10], k=1) == ["20"]
    assert sqlite_client.search_ids(image=draw_block(10, 56), mask=draw_block(10, 28), k=1) == [
        "28"
    ]
    assert set(
        sqlite_client.search_ids(image=two_pages, like=56, page=1, box=("", "5,5,28,10"), k=2)
    ) == {"14", "28"}
    region = sqlite_client.add(two_pages, id="two")["regions"][1]["id"]
    assert sqlite_client.search_ids(like="two", page=2, k=1) == ["40"]
    hits = sqlite_client.search_hits(like=region, group_by="region")  # only that region is left out
    assert [hit["page"] for hit in hits if hit["id"] == "two"] == [1]
    assert_problem(
        sqlite_client.send_form(SEARCH, image=two_pages, box="0,0,9,9"), 422, "which-page"
    )


def test_search_defects_by_default_returns_same_class(sqlite_client):
    sqlite_client.create_collection("defects")
    for kind in DEFECT_CLASSES:
        for seed in range(4):
            image, mask = generate_defect(kind, seed)
            sqlite_client.add(image, mask=mask, label=kind)
    for kind in DEFECT_CLASSES:
        image, mask = generate_defect(kind, 9)
        assert sqlite_client.search_hits(image=image, mask=mask)[0]["label"] == kind


def test_describe_known_shapes_returns_exact_vectors(sqlite_client):
    assert {
        row["name"] for row in assert_status(sqlite_client.get("/v1/descriptors"))["descriptors"]
    } == set(DESCRIPTORS)
    [region] = sqlite_client.describe(draw_block(3, 4), "cch", params={"normalize": False})
    assert region["page"] == 1
    assert region["box"] == [5, 5, 4, 3]
    assert region["vector"] == [3, 0, 2, 0, 3, 0, 2, 0]
    soft = draw_block(3, 4) | draw_block(5, 6, top=4, left=4) // 3  # an anti-aliased rim
    assert sqlite_client.describe(draw_block(0, 0), "cch", mask=soft)[0]["box"] == [5, 5, 4, 3]
    tee = sqlite_client.describe(convert_to_drawing(draw_star((0, 90, 180), 5)), "lph-4dnc")[0][
        "vector"
    ]
    assert np.flatnonzero(tee).tolist() == [1, 4, 6, 7]


@pytest.mark.parametrize(
    ("fields", "status", "code", "expected_text"),
    [
        ({"like": "nothing"}, 404, "no-such-image", "nothing"),
        ({"k": 3}, 422, "invalid-request", "an `image`, a `like` or `text`"),
        ({"unlike": 10}, 422, "invalid-request", "an `image`, a `like` or `text`"),
        ({"like": 10, "k": 1001}, 422, "invalid-request", "k:"),
        ({"like": 10, "metric": "cosine"}, 422, "invalid-request", "metric"),
        ({"like": 10, "descriptor": "ccm9"}, 422, "unknown-descriptor", "ccm9"),
        ({"like": 10, "descriptor": "ccm1"}, 422, "descriptor-not-stored", "only cch"),
        ({"like": 10, "group_by": "lot"}, 422, "unknown-field", "lot"),
        ({"like": 10, "filter": {"od": 1}}, 422, "unknown-field", "od"),
        ({"like": 10, "page": (1, 1)}, 422, "invalid-request", "narrow"),
        ({"like": 10, "page": 2}, 422, "no-such-page", "page 2"),
        ({"like": 10, "box": "1,2,3"}, 422, "invalid-request", "four numbers"),
        ({"like": 10, "top_k": 3}, 422, "invalid-request", "top_k"),
    ],
)
def test_search_with_invalid_field_names_it(sqlite_client, fields, status, code, expected_text):
    add_blocks(sqlite_client)
    assert expected_text in assert_problem(sqlite_client.send_form(SEARCH, **fields), status, code)


def test_request_with_invalid_params_or_body_is_rejected(sqlite_client):
    response = sqlite_client.send_form(
        "/v1/describe", image=draw_block(3, 3), descriptor="ccm1", params={"d": 1}
    )
    assert "params.d" in assert_problem(response, 422, "invalid-request")
    assert_problem(sqlite_client.post(SEARCH, json={"like": "a"}), 422, "invalid-form")
    broken = sqlite_client.post(
        SEARCH, content=b"x", headers={"content-type": "multipart/form-data; boundary=b"}
    )
    assert_problem(broken, 422, "invalid-form")
    assert_problem(sqlite_client.get("/v2"), 404, "not-found")
    new = {"name": "c", "profile": "shapes", "unknown_field": 1}
    assert "unknown_field" in assert_problem(
        sqlite_client.post("/v1/collections", json=new), 422, "invalid-request"
    )
