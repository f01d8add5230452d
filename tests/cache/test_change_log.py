"""Processes side by side, and changes of descriptors."""

from dataclasses import replace

from shapeseek.cache import collection_index
from shapeseek.features.registry import DESCRIPTORS
from shapeseek.profiles import descriptor_config
from shapeseek.services.search import search
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.images import find_image
from shapeseek.storage.repositories.pending_deletions import insert_pending_deletion
from shapeseek.storage.repositories.regions import get_regions_by_key
from shapeseek.storage.repositories.rows import delete_rows
from tests.clients import assert_problem, assert_status, wait_until
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"


def test_search_after_write_by_other_process_sees_it(start, database_url, monkeypatch):
    monkeypatch.setattr(collection_index, "_BATCH_SIZE", 2)  # forces reclaiming of deleted rows
    first_client, second_client = (
        start(database_url=database_url, background=False) for _ in range(2)
    )
    first_client.create_collection("shapes", descriptors=["cch"])
    for index in range(10):
        first_client.add(draw_block(9, 9 + index), id=index)
        if index:
            assert_status(second_client.delete(f"{COLLECTION_URL}/images/{index - 1}"), 204)
        assert (
            first_client.search_ids(image=draw_block(9, 9))
            == second_client.search_ids(image=draw_block(9, 9))
            == [str(index)]
        )


def test_search_during_recompute_uses_stored_descriptors(start, database_url):
    idle = start(database_url=database_url, background=False)
    idle.create_collection("shapes", descriptors=["cch"])
    region = idle.add(draw_block(9, 9), id="before")["regions"][0]
    descriptor = {"name": "ccm1", "params": {"displacements": [3]}}
    assert assert_status(idle.patch(COLLECTION_URL, json={"descriptors": [descriptor]}))["pending"]
    idle.add(draw_block(9, 30), id="during")
    assert idle.search_ids(like="before", descriptor="cch") == ["during"]
    assert_problem(
        idle.send_form(f"{COLLECTION_URL}/search", like="before", descriptor="ccm1"),
        503,
        "recomputing",
    )

    assert start(database_url=database_url).wait_until_idle()["descriptors"][0]["length"] == 64
    hits = idle.search_hits(image=draw_block(9, 9), descriptor="ccm1")
    assert len(hits) == 2
    assert hits[0]["region"] == region["id"]
    assert hits[0]["distance"] == 0
    assert_problem(
        idle.send_form(f"{COLLECTION_URL}/search", like="before", descriptor="cch"),
        422,
        "descriptor-not-stored",
    )


def test_search_with_outdated_vectors_waits_for_recompute(start, database_url):
    old = start(database_url=database_url, background=False)
    old.create_collection("shapes", descriptors=["cch"])
    old.add(draw_block(9, 9), id="a")
    with old.service.database.begin_write() as connection:
        collection = collections.get_collection(connection, "c")
        spec = replace(
            descriptor_config.get_descriptor_config(collection).current["cch"],
            descriptor=replace(DESCRIPTORS["cch"], version=0),
        )
        settings = collection.settings | {"descriptors": descriptor_config.serialize_specs([spec])}
        collections.set_settings(connection, collection, settings)
        connection.execute(tables.vectors.update().values(signature=spec.signature, data=bytes(32)))
    assert_problem(
        old.send_form(f"{COLLECTION_URL}/search", image=draw_block(9, 9)), 503, "recomputing"
    )
    new = start(database_url=database_url)
    new.wait_until_idle()
    assert new.search_hits(image=draw_block(9, 9))[0]["distance"] == 0


def test_start_after_crash_during_delete_removes_files(start, monkeypatch):
    monkeypatch.setattr(
        "shapeseek.storage.repositories.pending_deletions._TAKEOVER_DELAY_SECONDS", 0
    )
    crashed_client = start(background=False)
    crashed_client.create_collection("shapes")
    crashed_client.add(draw_block(9, 9), id="a")
    with crashed_client.service.database.begin_write() as connection:
        image = find_image(connection, 1, "a")
        delete_rows(connection, tables.images, [image.key])
        insert_pending_deletion(connection, [image.file])
    file = crashed_client.service.settings.data / "files" / image.file
    assert file.exists()
    start()
    assert wait_until(lambda: not file.exists())


def test_search_with_concurrently_replaced_hit_returns_new_version(api, monkeypatch):
    api.create_collection("shapes", descriptors=["cch"])
    api.add(draw_block(9, 9), id="a", label="old")
    writes = [
        lambda: assert_status(
            api.send_form(f"{COLLECTION_URL}/images/a", "PUT", image=draw_block(9, 10), label="new")
        )
    ]
    original_get_regions = get_regions_by_key

    def write_then_get_regions(*arguments):
        while writes:
            writes.pop()()
        return original_get_regions(*arguments)

    monkeypatch.setattr(search, "get_regions_by_key", write_then_get_regions)
    assert [hit["label"] for hit in api.search_hits(image=draw_block(9, 9))] == ["new"]
