"""The limit on nested metadata, and stored rows that exceed it."""

import pytest

from shapeseek.storage import tables
from tests.clients import assert_problem, assert_status
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"
DEPTH_LIMIT = 32


def build_metadata(depth):
    value = 1
    for level in range(depth - 1):
        value = [value] if level % 2 else {"a": value}
    return {"a": value}


def test_add_metadata_at_depth_limit_is_stored(sqlite_client):
    sqlite_client.create_collection("shapes")
    metadata = build_metadata(DEPTH_LIMIT)
    assert sqlite_client.add(draw_block(9, 9), metadata=metadata)["metadata"] == metadata


@pytest.mark.parametrize("depth", [DEPTH_LIMIT + 1, 250, 400])
def test_write_metadata_past_depth_limit_is_refused(sqlite_client, depth):
    sqlite_client.create_collection("shapes")
    [region] = sqlite_client.add(draw_block(9, 9), id="a")["regions"]
    body = {"metadata": build_metadata(depth)}
    responses = [
        sqlite_client.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 20), **body),
        sqlite_client.send_form(
            f"{COLLECTION_URL}/images",
            image=draw_block(9, 20),
            outlines=[{"box": [5, 5, 9, 9], **body}],
        ),
        sqlite_client.patch(f"{COLLECTION_URL}/images/a", json=body),
        sqlite_client.patch(f"{COLLECTION_URL}/regions/{region['id']}", json=body),
        sqlite_client.put(f"{COLLECTION_URL}/documents/d", json=body),
    ]
    for response in responses:
        assert "32 levels" in assert_problem(response, 422, "invalid-request")


def test_read_rows_stored_past_depth_limit_succeeds(api):
    api.create_collection("shapes")
    api.add(draw_block(9, 9), id="a", document="d")
    metadata = build_metadata(253)
    with api.service.database.begin_write() as connection:
        connection.execute(tables.documents.update().values(metadata=metadata))
        connection.execute(tables.images.update().values(metadata=metadata))
    assert (
        assert_status(api.patch(f"{COLLECTION_URL}/images/a", json={"label": "gear"}))["metadata"]
        == metadata
    )
    for route in ("images", "regions", "documents"):
        assert assert_status(api.get(f"{COLLECTION_URL}/{route}"))[route][0]["metadata"] == metadata
    assert api.search_hits(image=draw_block(9, 9))[0]["metadata"] == metadata
    assert_status(api.get(f"{COLLECTION_URL}/fields"))
    assert_status(api.send_form(f"{COLLECTION_URL}/searches", image=draw_block(9, 9)), 201)
    assert (
        api.wait_for_job(assert_status(api.post(f"{COLLECTION_URL}/maps"), 202))["state"] == "done"
    )
