"""Text queries. The tiny model's embeddings are random, so titles decide where order matters."""

import csv
import io

import numpy as np
import pytest

from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.services.context.embeddings import drain_embeddings
from tests.clients import assert_problem, assert_status
from tests.images import convert_to_drawing, draw_star
from tests.models import save_tiny_model

TITLES = ["Office chair", "Desk lamp", "Floor lamp", "Table lamp", "Mesh chairs", "Shoe"]


def draw_design(index):
    return convert_to_drawing(draw_star([0, 40 + 17 * index, 200 + 9 * index], 5 + index))


def add_designs(api, name="c"):
    for index, title in enumerate(TITLES):
        metadata = {"title": title, "date": f"20{10 + index}-01-01"}
        api.add(draw_design(index), name, id=title, document=f"d{index // 2}", metadata=metadata)


def search(api, **fields):
    return assert_status(api.send_form("/v1/collections/c/search", **fields))


def list_codes(response):
    return [warning["code"] for warning in response["warnings"]]


def embed_all(api, name="c"):
    drain_embeddings(api.service, api.service.get_collection(name).key)


@pytest.fixture(scope="session")
def siglip_directory(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("siglip") / "model", "siglip"))


@pytest.fixture
def client(start, model_cache, siglip_directory):
    api = start(background=False, neural_model=siglip_directory)
    api.create_collection("drawings", neural=True)
    add_designs(api)
    embed_all(api)
    return api


def test_text_search_with_titles_ranks_every_image_in_stable_pages(client):
    hits = client.search_hits(text="shoes")
    ids = [hit["id"] for hit in hits]
    scores = [hit["score"] for hit in hits]
    assert sorted(ids) == sorted(TITLES)
    assert scores == sorted(scores, reverse=True)
    assert client.search_ids(text="shoes", k=2, offset=3) == ids[3:5]
    assert len(client.search_ids(text="shoes", group_by="document")) == 3
    early_ids = client.search_ids(text="shoes", priority_date="2011-06-01")
    assert sorted(early_ids) == sorted(TITLES[:2])
    assert "Shoe" not in client.search_ids(text="shoes", unlike="Shoe")
    assert list_codes(search(client, text="shoe " * 150)) == ["truncated-text"]


def test_text_search_with_image_ranks_verified_copy_first(client):
    sheet = generate_drawing("gear", 1)
    client.add(sheet, id="sheet")
    client.add(np.pad(sheet, 8, constant_values=255), id="copy")
    embed_all(client)
    hits = client.search_hits(text="shoe", image=sheet)
    assert {hit["id"] for hit in hits[:2]} == {"sheet", "copy"}
    assert hits[1]["confirmed"]
    assert len(hits) == len(TITLES) + 2
    assert len({"sheet", "copy"} & set(client.search_ids(text="shoe", fold=True))) == 1


def test_text_search_with_pending_embedding_matches_title_and_warns(client):
    client.add(draw_design(7), id="kettle", metadata={"title": "Kettle"})
    client.add(draw_design(8), id="untitled")
    response = search(client, text="kettle")
    assert {hit["id"] for hit in response["hits"]} == {*TITLES, "kettle"}
    assert list_codes(response) == ["embeddings-pending"]


def test_text_search_in_several_collections_lists_all(client):
    client.create_collection("drawings", "other", neural=True)
    client.add(draw_design(7), "other", id="kettle")
    embed_all(client, "other")
    response = client.send_form("/v1/search", collection=("c", "other"), text="kettle")
    assert {hit["id"] for hit in assert_status(response)["hits"]} == {*TITLES, "kettle"}


def test_saved_text_search_exports_its_text_escaped(client):
    response = client.send_form("/v1/collections/c/searches", text="=<b>lamp")
    path = f"/v1/searches/{assert_status(response, 201)['id']}"
    assert "=&lt;b&gt;lamp" in client.get(f"{path}/report").text
    assert next(csv.DictReader(io.StringIO(client.get(f"{path}/csv").text)))["text"] == "'=<b>lamp"


def test_text_search_without_model_ranks_by_rare_words(start, model_cache):
    api = start(background=False)
    api.create_collection("drawings", neural=True)
    add_designs(api)
    response = search(api, text="a lamp and a CHAIR")
    ids = [hit["id"] for hit in response["hits"]]
    assert set(ids[:2]) == {"Office chair", "Mesh chairs"}
    assert set(ids[2:]) == {"Desk lamp", "Floor lamp", "Table lamp"}
    assert "model-unavailable" in list_codes(response)


@pytest.mark.parametrize(
    ("profile", "is_neural", "fields", "code"),
    [
        ("drawings", False, {"text": "chair"}, "no-text-search"),
        ("defects", True, {"text": "chair"}, "no-text-search"),
        ("drawings", True, {"text": "x" * 1001}, "invalid-request"),
        ("drawings", True, {"text": " "}, "invalid-request"),
        ("drawings", True, {"text": "chair", "descriptor": "outline"}, "invalid-request"),
    ],
)
def test_text_search_unsupported_names_text(start, model_cache, profile, is_neural, fields, code):
    api = start(background=False)
    api.create_collection(profile, neural=is_neural)
    response = api.send_form("/v1/collections/c/search", **fields)
    assert "text" in assert_problem(response, 422, code)


def test_text_search_with_only_feedback_confirms_nothing(client):
    for id in ("sheet", "copy"):
        client.add(generate_drawing("gear", 1), id=id, document=f"{id}-document")
    embed_all(client)
    hits = client.search_hits(text="shoe", like="sheet-document", feedback=True, k=20)
    assert {hit["id"] for hit in hits} == {*TITLES, "copy"}
    assert not any(hit.get("confirmed") for hit in hits)
