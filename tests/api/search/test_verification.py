"""What geometric verification confirms, and what it reports about a pair."""

import gc
import tracemalloc

import cv2
import numpy as np
import pypdfium2
import pytest

from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_drawing
from shapeseek.ranking.query import QueryInput
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.search import execute_search, prepare_search
from tests.clients import assert_status
from tests.images import draw_sheet, encode_image, encode_pages

COLLECTION_URL = "/v1/collections/c"
BORDERS = {
    "square": lambda canvas: cv2.rectangle(canvas, (60, 60), (540, 540), 0, 3),
    "double": lambda canvas: cv2.rectangle(
        cv2.rectangle(canvas, (60, 60), (540, 540), 0, 3), (30, 30), (570, 570), 0, 3
    ),
}


def create_canvas(height=600, width=600):
    return np.full((height, width), 255, np.uint8)


def draw_polyline(seed, low=110, high=490, corner_count=24):
    corners = np.random.default_rng(seed).integers(low, high, (1, corner_count, 2), np.int32)
    return cv2.polylines(create_canvas(), corners, True, 0, 2)


def draw_dense_strokes():
    """More lines than the stored ridge points can represent."""
    canvas = create_canvas(1500, 1500)
    random = np.random.default_rng(0)
    for start in random.integers(60, 1440, (1500, 2)):
        end = start + random.integers(-60, 60, 2)
        cv2.line(canvas, start.tolist(), end.tolist(), 0, 2)
    return canvas


def compare_images(api, query, stored):
    return assert_status(api.send_form("/v1/compare", image=(query, stored)))


def search_stored_image(api, query, stored):
    api.create_collection("drawings")
    api.add(stored)
    return api.search_hits(image=query)[0]


def get_matches(hits):
    return {hit["region"]: hit["match"] for hit in hits if hit["confirmed"]}


def render_page(path, page_number, dpi):
    with pypdfium2.PdfDocument(path) as document:
        bitmap = document[page_number - 1].render(scale=dpi / 72, grayscale=True)
        return encode_image(bitmap.to_pil(), "PNG")


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("content", [(110, 490, 24), (260, 340, 5)], ids=["large", "small"])
def test_search_with_only_a_shared_border_confirms_nothing(sqlite_client, border, content):
    query, stored = (BORDERS[border](draw_polyline(seed, *content)) for seed in (1, 2))
    hit = search_stored_image(sqlite_client, query, stored)
    assert not hit["confirmed"]
    assert hit["score"] <= 0.5


@pytest.mark.parametrize("content", [create_canvas(), draw_polyline(1)], ids=["empty", "filled"])
def test_search_with_identical_bordered_drawing_confirms_a_copy(sqlite_client, content):
    image = BORDERS["square"](content.copy())
    assert not search_stored_image(sqlite_client, image, image)["match"]["partial"]


def test_search_with_identical_dense_page_reports_full_cover(sqlite_client):
    image = draw_dense_strokes()
    assert search_stored_image(sqlite_client, image, image)["match"]["cover"] > 0.9


def test_search_with_half_of_dense_page_stored_reports_shared_part(sqlite_client):
    image = draw_dense_strokes()
    assert search_stored_image(sqlite_client, image, image[:, :750].copy())["match"]["partial"]


def test_search_with_shared_border_and_caption_confirms_nothing(sqlite_client):
    query, stored = (
        cv2.putText(BORDERS["square"](draw_polyline(seed, 110, 440)), "FIG. 1", (250, 500), 0, 1, 0)
        for seed in (1, 2)
    )
    assert not search_stored_image(sqlite_client, query, stored)["confirmed"]


def test_search_with_similar_design_reports_shared_part(sqlite_client):
    query = generate_drawing("truss", 3, 1200, line_width=5)
    hit = search_stored_image(sqlite_client, query, generate_drawing("truss", 7))
    assert hit["match"]["partial"]


@pytest.mark.parametrize("is_reflected", [False, True])
def test_search_with_stretched_copy_reports_full_cover(sqlite_client, is_reflected):
    stored = draw_polyline(1)
    query = cv2.resize(np.fliplr(stored) if is_reflected else stored, (600, 690))
    assert search_stored_image(sqlite_client, query, stored)["match"]["cover"] > 0.9


def test_match_with_other_images_or_a_filter_is_unchanged(sqlite_client):
    sqlite_client.create_collection("drawings")
    sqlite_client.add(generate_drawing("gear", 1, 700), id="target", label="target")
    query = generate_drawing("gear", 1, 900, line_width=6)[:, :520].copy()
    expected = sqlite_client.search_hits(image=query)[0]["match"]
    for kind in DRAWING_GENERATORS:
        for seed in range(2, 5):
            sqlite_client.add(generate_drawing(kind, seed, 700), label=kind)
    for options in ({}, {"filter": {"label": "target"}}):
        hits = {hit["id"]: hit for hit in sqlite_client.search_hits(image=query, **options)}
        assert hits["target"]["match"] == expected


def test_like_with_stored_page_gives_the_matches_of_its_upload(sqlite_client):
    sqlite_client.create_collection("drawings")
    document = encode_pages(generate_drawing("gear", 1, 700), generate_drawing("truss", 1, 700))
    sqlite_client.add(document, id="query")
    sqlite_client.add(generate_drawing("truss", 1, 1000, line_width=6)[:, :600].copy(), id="part")
    uploaded = sqlite_client.search_hits(image=document, page=2)
    expected = get_matches(hit for hit in uploaded if hit["id"] != "query")
    assert len(expected) == 1
    assert get_matches(sqlite_client.search_hits(like="query", page=2)) == expected


def test_like_with_missing_original_warns_and_uses_stored_features(sqlite_client, tmp_path):
    sqlite_client.create_collection("drawings")
    for image_id in ("query", "copy"):
        sqlite_client.add(generate_drawing("gear", 1, 700), id=image_id, document=image_id)
    for path in (tmp_path / "data" / "files").glob("*/*/*"):
        path.unlink()
    query = prepare_search(sqlite_client.service, "c", [QueryInput("query")], SearchOptions())
    assert [warning["code"] for warning in query.examples[0].warnings] == ["original-unavailable"]
    assert sqlite_client.search_hits(like="query")[0]["confirmed"]


def test_fold_and_duplicates_with_partly_shared_designs_join_only_copies(sqlite_client):
    sqlite_client.create_collection("drawings")
    shared = draw_polyline(1, corner_count=30)
    first, second = (np.hstack([shared, draw_polyline(seed, corner_count=9)]) for seed in (2, 3))
    sqlite_client.add(first, id="first")
    sqlite_client.add(np.rot90(first).copy(), id="copy")
    sqlite_client.add(second, id="second")
    job = sqlite_client.wait_for_job(
        assert_status(sqlite_client.post(f"{COLLECTION_URL}/duplicates"), 202)
    )
    groups = [{page["id"] for page in group} for group in job["result"]["groups"]]
    assert groups == [{"first", "copy"}]
    hits = sqlite_client.search_hits(image=first, fold=True)
    assert [len(hit["also_in"]) for hit in hits] == [1, 0]
    assert hits[1]["confirmed"]


def test_search_with_many_query_pages_holds_little_memory_per_page(sqlite_client):
    sqlite_client.create_collection("drawings")
    for seed in range(8):
        sqlite_client.add(draw_polyline(seed))
    sqlite_client.wait_until_idle()

    def measure_peak_bytes(page_count):
        document = encode_pages(*(draw_polyline(seed) for seed in range(page_count)))
        query = prepare_search(sqlite_client.service, "c", [QueryInput(document)], SearchOptions())
        execute_search(sqlite_client.service, query, SearchOptions())  # compiles the kernels
        gc.collect()
        tracemalloc.start()
        try:
            execute_search(sqlite_client.service, query, SearchOptions())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    bytes_per_page = (measure_peak_bytes(12) - measure_peak_bytes(2)) / 10
    assert bytes_per_page < 100_000


def test_query_with_text_and_blank_pages_warns_about_each(sqlite_client):
    figure = draw_sheet((generate_drawing("gear", 1, 700), 500, 600, "FIG. 1"))
    document = encode_pages(draw_sheet(prose=45), figure, create_canvas(), draw_sheet(prose=40))
    text_warning, blank_warning = compare_images(sqlite_client, document, figure)["warnings"]
    assert text_warning["code"] == "skipped-pages"
    assert text_warning["detail"].endswith("text and no drawing: 1, 4.")
    assert blank_warning["detail"].endswith("blank: 3.")


def test_search_with_more_copies_than_it_verifies_warns(sqlite_client, monkeypatch):
    monkeypatch.setattr("shapeseek.index.local_search.INITIAL_CANDIDATE_COUNT", 4)
    monkeypatch.setattr("shapeseek.index.local_search.MAX_CANDIDATE_COUNT", 4)
    sqlite_client.create_collection("drawings")
    image = draw_polyline(1)
    for number in range(6):
        sqlite_client.add(image, document=number)
    collection, ranker, examples, _ = prepare_search(
        sqlite_client.service, "c", [QueryInput(encode_image(image, "PNG"))], SearchOptions()
    )
    with sqlite_client.service.index_cache.acquire_for_read(
        collection, ranker.index_specs
    ) as collection_index:
        ranked = ranker.rank(collection_index, examples, collection_index.catalog.live_mask, 10)
    assert [warning["code"] for warning in ranked.warnings] == ["truncated-results"]


@pytest.mark.parametrize(
    ("name", "page", "dpi"), [("USD799126", 6, 300), ("US20160266645A1", 8, 150)]
)
def test_search_with_rendered_patent_page_confirms_a_whole_copy(
    sqlite_client, real_data, name, page, dpi
):
    path = real_data / "documents" / f"{name}.pdf"
    sqlite_client.create_collection("drawings")
    sqlite_client.add(path.read_bytes(), pages=page)
    assert not sqlite_client.search_hits(image=render_page(path, page, dpi))[0]["match"]["partial"]


def test_search_with_design_that_shares_a_rectangle_confirms_nothing(sqlite_client, real_data):
    sqlite_client.create_collection("drawings")
    for grant in ("USD0928323", "USD0913943"):
        [path] = real_data.glob(f"uspto-grants/{grant}-*/*-D00003.TIF")
        sqlite_client.add(path.read_bytes())
    query = (real_data / "documents" / "USD907923.pdf").read_bytes()
    assert get_matches(sqlite_client.search_hits(image=query, page=9)) == {}


@pytest.mark.parametrize(
    "names",
    [
        ("EP2850716B1_p013", "US8963494B2_p003"),
        ("US20160266645A1_p007", "US20190196595A1_p007"),
    ],
    ids=["stretched", "halftone"],
)
def test_fold_with_sheet_of_two_publications_joins_them(sqlite_client, real_data, names):
    sqlite_client.create_collection("drawings")
    directory = real_data / "retrieval" / "office-pages" / "images"
    images = [next(directory.glob(f"{name}.*")).read_bytes() for name in names]
    for image in images:
        sqlite_client.add(image)
    hits = sqlite_client.search_hits(image=images[0], fold=True)
    assert len(hits[0]["also_in"]) == 1


def test_like_with_patent_page_confirms_its_translation(sqlite_client, real_data):
    sqlite_client.create_collection("drawings")
    for name, page in (("US8963494B2", 2), ("CN104321947A", 12)):
        document = (real_data / "documents" / f"{name}.pdf").read_bytes()
        sqlite_client.add(document, id=name, pages=page)
    hit = sqlite_client.search_hits(like="US8963494B2", page=2)[0]
    assert hit["id"] == "CN104321947A"
    assert hit["confirmed"]
