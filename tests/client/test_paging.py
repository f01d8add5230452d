"""The client's iterators, while rows change between pages."""

import pytest

from tests.images import draw_block

IMAGE_IDS = ["a", "b", "c", "d", "e"]


@pytest.fixture
def collection(client, monkeypatch):
    monkeypatch.setattr("shapeseek.client.paging.PAGE_SIZE", 2)
    collection = client.create_collection("paging", "shapes")
    for index, id in enumerate(IMAGE_IDS):
        collection.add(draw_block(9, 9 + index), id=id)
    yield collection
    collection.delete()


def test_regions_relabelled_during_iteration_are_all_visited(collection):
    visited_ids = []
    for region in collection.regions({"label": None}):
        collection.relabel([region["id"]], "gear")
        visited_ids.append(region["image"])
    assert visited_ids == IMAGE_IDS


def test_images_deleted_during_iteration_are_all_visited(collection):
    visited_ids = []
    for image in collection.images():
        collection.delete_image(image["id"])
        visited_ids.append(image["id"])
    assert visited_ids == IMAGE_IDS


def test_images_replaced_during_iteration_are_visited_once(collection):
    visited_ids = []
    for image in collection.images():
        collection.add(draw_block(20, 30), id=image["id"], replace=True)
        visited_ids.append(image["id"])
    assert visited_ids == IMAGE_IDS


def test_saved_searches_deleted_during_iteration_are_all_visited(client, monkeypatch):
    monkeypatch.setattr("shapeseek.client.paging.PAGE_SIZE", 2)
    collection = client.create_collection("saved", "shapes")
    collection.add(draw_block(9, 9))
    for _ in range(5):
        collection.search(draw_block(9, 9)).save("Title")
    visited_ids = set()
    for summary in client.saved_searches():
        client.saved_search(summary["id"]).delete()
        visited_ids.add(summary["id"])
    assert len(visited_ids) == 5
