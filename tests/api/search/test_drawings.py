"""The default ranking of drawings."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_drawing
from tests.clients import assert_problem, assert_status
from tests.images import draw_sheet, encode_image, encode_pages

COLLECTION_URL = "/v1/collections/c"
TRUSS, GEAR, CHART = (generate_drawing(kind, 1, 700) for kind in ("truss", "gear", "flowchart"))


def rotate_image(pixels, degrees):
    image = Image.fromarray(pixels).rotate(degrees, Image.BICUBIC, expand=True, fillcolor=255)
    return np.asarray(image)


def add_numerals(pixels, seed):
    image = Image.fromarray(pixels).copy()  # `fromarray` shares the memory of `pixels`
    random = np.random.default_rng(seed)
    for position in random.uniform(20, 640, (14, 2)):
        ImageDraw.Draw(image).text(
            tuple(position), str(random.integers(100, 999)), 0, ImageFont.load_default(22)
        )
    return np.asarray(image)


@pytest.fixture
def populated_client(sqlite_client):
    sqlite_client.create_collection("drawings")
    for kind in DRAWING_GENERATORS:
        for seed in range(4):
            sqlite_client.add(
                add_numerals(generate_drawing(kind, seed, 700), seed),
                id=f"{kind}{seed}",
                label=kind,
            )
    sqlite_client.wait_until_idle()
    return sqlite_client


def test_search_with_transformed_copy_confirms_the_original(populated_client):
    copies = {
        "rotated": rotate_image(TRUSS, 143),
        "reflected": TRUSS[:, ::-1].copy(),
        "redrawn larger with thicker lines": generate_drawing("truss", 1, 1500, line_width=12),
        "with other numerals": add_numerals(TRUSS, 99),
        "screenshot": encode_image(
            cv2.resize(TRUSS, (330, 330), interpolation=cv2.INTER_AREA), "JPEG", quality=60
        ),
        "part": TRUSS[:, :380].copy(),
    }
    for case, copy in copies.items():
        first = populated_client.search_hits(image=copy)[0]
        assert first["id"] == "truss1", case
        assert first["confirmed"], case
        assert first["score"] >= 0.6, case


def test_search_with_similar_drawings_confirms_no_whole_copy(populated_client):
    hits = populated_client.search_hits(image=generate_drawing("bottle", 50, 700), k=16)
    assert [hit["label"] for hit in hits[:3]] == ["bottle"] * 3
    for hit in hits:
        if hit["id"] == "bottle1" and hit["confirmed"]:
            # Its cap, neck, base and three of its four bands coincide with the query's.
            assert hit["match"]["partial"]
        else:
            assert not hit["confirmed"], hit["id"]
            assert hit["score"] <= 0.5, hit["id"]
    assert sum(hits[5]["shares"].values()) == pytest.approx(1, abs=0.01)
    assert [
        hit["id"]
        for offset in (0, 8)
        for hit in populated_client.search_hits(
            image=generate_drawing("bottle", 50, 700), k=8, offset=offset
        )
    ] == [hit["id"] for hit in hits]


def test_search_with_part_of_first_image_returns_its_box(start):
    api = start(background=False)
    api.create_collection("drawings")
    api.add(draw_sheet((GEAR, 500, 300, "FIG. 1"), (TRUSS, 450, 1150, "FIG. 2")), id="a")
    regions = assert_status(api.get(f"{COLLECTION_URL}/images/a"))["regions"]
    [hit] = api.search_hits(image=TRUSS, box=[0, 0, 380, 700])
    x, y, width, height = hit["box"]
    assert hit["region"] == regions[2]["id"]
    assert hit["confirmed"]
    assert (x, x + width) == pytest.approx((regions[2]["box"][0], 830), abs=25)
    assert (y, y + height) == pytest.approx(
        (regions[2]["box"][1], sum(regions[2]["box"][1::2])), abs=45
    )
    api.add(TRUSS, id="b")
    for query in ({"like": regions[2]["id"]}, {"like": "a", "box": [450, 1150, 400, 700]}):
        assert next(hit for hit in api.search_hits(**query) if hit["id"] == "b")["confirmed"]


def test_compare_with_only_shared_text_confirms_nothing(sqlite_client):
    first, second = (
        draw_sheet((add_numerals(figure, 1), 500, 600, "FIG. 1")) for figure in (GEAR, TRUSS)
    )
    comparison = assert_status(sqlite_client.send_form("/v1/compare", image=(first, second)))
    assert not comparison["confirmed"]
    assert comparison["score"] <= 0.5


@pytest.mark.parametrize(("degrees", "is_reflected"), [(0, False), (30, False), (200, True)])
def test_compare_with_transformed_copy_reports_the_transform(sqlite_client, degrees, is_reflected):
    larger = generate_drawing("flowchart", 1, 1050)
    other = rotate_image(larger[:, ::-1].copy() if is_reflected else larger, degrees)
    match = assert_status(sqlite_client.send_form("/v1/compare", image=(CHART, other)))["match"]
    assert match["mirrored"] == is_reflected
    assert match["scale"] == pytest.approx(1.5, abs=0.02)
    assert (match["turn"] - degrees + 180) % 360 == pytest.approx(180, abs=1)
    points = np.array(match["points"])
    mapped = np.column_stack([points[:, :2], np.ones(len(points))]) @ np.transpose(match["matrix"])
    assert len(points) > 20
    assert np.median(np.linalg.norm(mapped - points[:, 2:], axis=1)) < 4
    assert_problem(sqlite_client.send_form("/v1/compare", image=CHART), 422, "invalid-request")


def test_search_with_several_views_ranks_documents_by_matched_views(sqlite_client):
    sqlite_client.create_collection("drawings")
    sqlite_client.add(TRUSS, document="one view")
    for view in (TRUSS, GEAR):
        sqlite_client.add(rotate_image(view, 20), document="two views")
    sqlite_client.add(generate_drawing("bottle", 1, 700), document="none")
    for query in ((TRUSS, GEAR, CHART), encode_pages(TRUSS, GEAR, CHART)):
        hits = sqlite_client.search_hits(image=query, group_by="document")
        assert [hit["document"] for hit in hits] == ["two views", "one view", "none"]
        assert hits[0]["score"] >= 0.6
        assert hits[1]["score"] >= 0.6
        assert hits[2]["score"] < 0.6


def test_search_with_priority_date_or_fold_filters_and_collapses_copies(api):
    api.create_collection("drawings")
    dates = {
        "query": "2020-01-31",
        "sibling": None,
        "early": "2020-01-31",
        "late": "2020-02-01",
        "undated": None,
        "garbled": "soon",
    }
    for index, (image_id, date) in enumerate(dates.items()):
        document = "query-document" if image_id in ("query", "sibling") else image_id
        api.add(
            rotate_image(TRUSS, 10 * index), id=image_id, document=document, metadata={"date": date}
        )
    api.add(GEAR, id="gear", metadata={"date": "2001-01-01"})
    hits = api.search_hits(like="query", own_document=False, priority_date="2020-01-31")
    undated_flags = {hit["id"]: hit["undated"] for hit in hits}
    assert undated_flags == {"early": False, "undated": True, "garbled": True, "gear": False}
    assert_problem(
        api.send_form(f"{COLLECTION_URL}/search", like="query", priority_date="31/1/2020"),
        422,
        "invalid-request",
    )
    collapsed_hits = api.search_hits(image=TRUSS, fold=True)
    assert [len(hit["also_in"]) for hit in collapsed_hits] == [5, 0]
    job = api.wait_for_job(assert_status(api.post(f"{COLLECTION_URL}/duplicates"), 202))
    assert [{page["id"] for page in group} for group in job["result"]["groups"]] == [set(dates)]


def test_search_with_more_copies_than_initial_candidates_confirms_all(sqlite_client, monkeypatch):
    monkeypatch.setattr("shapeseek.index.local_search.INITIAL_CANDIDATE_COUNT", 4)
    sqlite_client.create_collection("drawings")
    for document in range(20):
        sqlite_client.add(TRUSS, document=document)
    hits = sqlite_client.search_hits(image=TRUSS[:, :400].copy(), k=50)
    assert [hit["confirmed"] for hit in hits] == [True] * 20


def test_search_across_collections_merges_hits(sqlite_client):
    for name, image, metadata in (("a", GEAR, {"year": 1}), ("b", TRUSS, {})):
        sqlite_client.create_collection("drawings", name)
        sqlite_client.add(image, name, id=name, metadata=metadata)
    sqlite_client.add(rotate_image(TRUSS, 30), "a", id="copy")
    fields = {"collection": ("a", "b"), "like": "b"}
    hits = assert_status(sqlite_client.send_form("/v1/search", **fields))["hits"]
    assert [(hit["collection"], hit["id"], hit["confirmed"]) for hit in hits] == [
        ("a", "copy", True),
        ("a", "a", False),
    ]
    assert [
        hit["id"]
        for hit in assert_status(
            sqlite_client.send_form("/v1/search", **fields, filter={"year": 1})
        )["hits"]
    ] == ["a"]
    assert_problem(
        sqlite_client.send_form("/v1/search", **fields, filter={"yaer": 1}), 422, "unknown-field"
    )
    sqlite_client.create_collection("shapes", "s")
    assert_problem(
        sqlite_client.send_form("/v1/search", collection=("a", "s"), like="a"),
        422,
        "unlike-collections",
    )


def test_search_with_drawing_without_keypoints_ranks_identical_image_first(sqlite_client):
    sqlite_client.create_collection("drawings")
    dot, line = np.full((2, 40, 400), 255, np.uint8)
    dot[20, 20] = line[20, 20:380] = 0
    images = {"dot": dot, "line": line, "gear": GEAR}
    for image_id, image in images.items():
        sqlite_client.add(image, id=image_id)
    for image_id in ("dot", "line"):
        first, *others = sqlite_client.search_hits(image=images[image_id])
        assert first["id"] == image_id
        assert len(others) == 2
        assert first["score"] > others[0]["score"]
