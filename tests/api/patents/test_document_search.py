"""Searching by several views or by a document, and relevance feedback on documents."""

import cv2
import numpy as np
import pytest

from shapeseek.index.local_search import LocalFeatureSearch, Matches
from tests.clients import assert_problem, assert_status
from tests.images import draw_sheet, encode_pages

SEARCH_URL = "/v1/collections/c/search"
VIEW_NAMES = "front", "side"
DOCUMENT_SEEDS = {"query": 1, "copy": 1, "other": 2}


def draw_view(name, seed):
    """Random polylines have no part in common, so only equal arguments give a copy."""
    corners = np.random.default_rng([VIEW_NAMES.index(name), seed]).integers(20, 380, (16, 2))
    canvas = np.full((400, 400), 255, np.uint8)
    return cv2.polylines(canvas, [corners.astype(np.int32)], True, 0, 3)


@pytest.fixture
def client(sqlite_client):
    sqlite_client.create_collection("drawings")
    for document, seed in DOCUMENT_SEEDS.items():
        for number, name in enumerate(VIEW_NAMES, 1):
            fields = {"document": document, "metadata": {"figure": str(number)}}
            sqlite_client.add(draw_view(name, seed), id=f"{document}-{name}", **fields)
    return sqlite_client


def list_documents(hits):
    return [hit["document"] for hit in hits]


@pytest.mark.parametrize("max_thorough_page_count", [0, 8])
def test_search_with_document_pairs_each_view_with_its_copy(
    client, monkeypatch, max_thorough_page_count
):
    monkeypatch.setattr(
        "shapeseek.ranking.documents.ranker.MAX_THOROUGH_PAGE_COUNT", max_thorough_page_count
    )
    hits = client.search_hits(like="query", group_by="document")
    assert list_documents(hits) == ["copy", "other"]
    assert [hit["confirmed"] for hit in hits] == [True, False]
    assert hits[0]["score"] > 0.8
    pairs = {(pair["query"]["id"], pair["id"], pair["confirmed"]) for pair in hits[0]["pairs"]}
    assert pairs == {(f"query-{name}", f"copy-{name}", True) for name in VIEW_NAMES}
    assert {sheet["id"] for sheet in hits[0]["sheets"]} == {"copy-front", "copy-side"}
    assert "thumbnail" in hits[0]["sheets"][0]["links"]


def test_search_with_candidate_batches_returns_every_document(client, monkeypatch):
    expected = list_documents(client.search_hits(like="other", group_by="document"))
    monkeypatch.setattr(
        "shapeseek.cache.collection_index.CollectionIndex.max_exhaustive_row_count", 0
    )
    monkeypatch.setattr("shapeseek.ranking.documents.comparison.INITIAL_NEIGHBOR_COUNT", 1)
    hits = client.search_hits(like="other", group_by="document")
    assert sorted(list_documents(hits)) == sorted(expected)


def test_search_with_page_of_a_document_is_refused(client):
    detail = assert_problem(
        client.send_form(SEARCH_URL, like="other", page=1), 422, "invalid-request"
    )
    assert "is a document" in detail


def test_search_with_feedback_confirms_only_own_drawings(client):
    upload = draw_view("front", 3)
    for group_by in ("image", "document"):
        hits = client.search_hits(image=upload, like="query-front", group_by=group_by)
        assert set(list_documents(hits)) == {"copy", "other"}
        assert not any(hit["confirmed"] for hit in hits)
    assert client.search_hits(like="query-front")[0]["confirmed"]
    assert not any(hit["confirmed"] for hit in client.search_hits(like=("other", "query")))
    assert client.search_hits(image=upload, like="query-front", feedback=("", False))[0][
        "confirmed"
    ]
    response = client.send_form(SEARCH_URL, like="query", feedback=True)
    assert "no query drawing" in assert_problem(response, 422, "invalid-request")


def test_search_with_unlike_omits_the_whole_document(client):
    region = assert_status(client.get("/v1/collections/c/images/copy-front"))["regions"][0]["id"]
    for unlike in ("copy", "copy-front", region):
        assert "copy" not in list_documents(client.search_hits(like="query-side", unlike=unlike))
        assert list_documents(client.search_hits(like="query", unlike=unlike, k=1)) == ["other"]


def test_search_with_documents_cites_figures_and_citations(client):
    metadata = {
        "copy": {
            "number": "USD900001",
            "captions": ["FIG. 1 is a front view;"],
            "date": "2020-01-07",
        },
        "other": {"number": "USD900002", "citations": ["USD900001"]},
    }
    for document, fields in metadata.items():
        assert client.put(
            f"/v1/collections/c/documents/{document}", json={"metadata": fields}
        ).is_success
    response = assert_status(client.send_form(SEARCH_URL, like="query-front", facets=True))
    hit = response["hits"][0]
    assert hit["figure"] == "1"
    assert hit["figure_description"] == "a front view"
    assert hit["cited_by"] == ["other"]
    assert response["facets"]["year"][0] == {"value": "2020", "count": 1}


def test_search_with_sheet_of_two_figures_ranks_each_figure_above_other_sheets(
    sqlite_client, monkeypatch
):
    monkeypatch.setattr(LocalFeatureSearch, "find_matches", lambda *_, **__: Matches({}, False))

    def draw_figures(seed):
        first, second = (draw_view(name, seed) for name in VIEW_NAMES)
        return draw_sheet((first, 300, 400, "FIG. 1"), (second, 900, 1300, "FIG. 2"))

    sqlite_client.create_collection("drawings")
    sqlite_client.add(draw_figures(2), id="sheet")
    for name in VIEW_NAMES:
        sqlite_client.add(np.pad(draw_view(name, 1), 20, constant_values=255), id=name)
    hits = sqlite_client.search_hits(image=draw_figures(1), group_by="document")
    assert {hit["id"] for hit in hits[:2]} == set(VIEW_NAMES)
    assert {pair["query"]["figure"] for pair in hits[2]["pairs"]} == {"1", "2"}
    assert set(sqlite_client.search_ids(image=draw_figures(1))[:2]) == set(VIEW_NAMES)


def test_search_with_file_that_has_its_documents_id_ranks_documents(client):
    pages = encode_pages(*(draw_view(name, 2) for name in VIEW_NAMES))
    client.add(pages, id="patent", document="patent")
    assert len(client.search_hits(like="patent")[0]["pairs"]) == 2
    assert client.search_ids(like="patent", page=2)[0] == "other-side"
