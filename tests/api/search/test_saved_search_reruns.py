"""Saving the hits that a user saw, and running a saved search again."""

import csv
import io

import pytest

from shapeseek.imaging.synthetic import generate_drawing
from tests.clients import assert_problem, assert_status

COLLECTION_URL = "/v1/collections/c"


def draw_gear(seed):
    return generate_drawing("gear", seed, 300)


@pytest.fixture
def client(sqlite_client):
    sqlite_client.create_collection("drawings")
    for seed, id in enumerate(("query", "kept", "deleted")):
        fields = {"document": f"{id}-document", "metadata": {"date": "2010-01-05", "figure": "2"}}
        sqlite_client.add(draw_gear(seed), id=id, **fields)
    return sqlite_client


def save_search(client, **fields):
    return assert_status(client.send_form(f"{COLLECTION_URL}/searches", **fields), 201)


def rerun_search(client, saved, **fields):
    return assert_status(client.send_form(f"/v1/searches/{saved['id']}/rerun", **fields))


@pytest.mark.parametrize("like", ["query", "query-document"])
def test_rerun_with_deleted_example_lists_new_kept_and_gone_hits(client, like):
    saved = save_search(client, like=like, group_by="document")
    for id in ("query", "deleted"):
        assert client.delete(f"{COLLECTION_URL}/images/{id}").is_success
    client.add(draw_gear(0), id="added")
    result = rerun_search(client, saved)
    assert [(hit["id"], hit["status"]) for hit in result["hits"]] == [
        ("added", "new"),
        ("kept", "kept"),
    ]
    assert result["hits"][0]["confirmed"]
    assert [(hit["id"], hit["gone"]) for hit in result["gone"]] == [("deleted", True)]
    assert [warning["code"] for warning in result["warnings"]] == ["example-deleted"]
    added = rerun_search(client, saved, added_only=True)
    assert [hit["id"] for hit in added["hits"]] == ["added"]
    assert added["gone"] == []


def test_save_with_receipt_records_the_hits_that_were_returned(client):
    fields = {"image": (draw_gear(5), draw_gear(5)), "k": 5}
    response = client.send_form(f"{COLLECTION_URL}/search", with_receipt=True, **fields)
    seen = assert_status(response)
    client.add(draw_gear(5), id="added")
    saved = save_search(client, receipt=seen["receipt"], **fields)
    assert [(hit["id"], hit["score"]) for hit in saved["hits"]] == [
        (hit["id"], hit["score"]) for hit in seen["hits"]
    ]
    assert [hit["id"] for hit in rerun_search(client, saved, added_only=True)["hits"]] == ["added"]
    for changes in ({"k": 4}, {"image": draw_gear(6)}, {"receipt": seen["receipt"][:-8]}):
        invalid_fields = fields | {"receipt": seen["receipt"]} | changes
        response = client.send_form(f"{COLLECTION_URL}/searches", **invalid_fields)
        assert_problem(response, 422, "invalid-receipt")


def test_exports_with_document_query_have_the_query_filter_and_cutoff(client):
    options = {"filter": {"page": 1}, "priority_date": "2019-03-01", "group_by": "document"}
    saved = save_search(client, like="query-document", **options)
    text = client.get(f"/v1/searches/{saved['id']}/csv").content.decode("utf-8-sig")
    row = next(csv.DictReader(io.StringIO(text)))
    assert row["query"] == "like document query-document"
    assert row["filter"] == '{"page":1}'
    assert row["priority_date"] == "2019-03-01"
    assert row["figure"] == "2"
    assert row["pairs"].startswith("query, FIG. 2, page 1 resembles")
    report = client.get(f"/v1/searches/{saved['id']}/report").text
    assert "page is 1" in report
    assert row["pairs"] in report


def test_change_with_stale_version_is_refused(client):
    url = f"/v1/searches/{save_search(client, like='query')['id']}"
    assert assert_status(client.patch(url, json={"notes": "first", "version": 0}))["version"] == 1
    assert_problem(client.patch(url, json={"notes": "second", "version": 0}), 409, "stale-version")
    assert assert_status(client.get(url))["notes"] == "first"
