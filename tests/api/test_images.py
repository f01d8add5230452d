"""Collections, documents, images and regions over HTTP, on each database."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from shapeseek.storage.tables import SCHEMA
from tests.clients import assert_problem, assert_status
from tests.images import draw_block, encode_pages

COLLECTION_URL = "/v1/collections/c"


def read_data_directory(api):
    return b"".join(
        path.read_bytes() for path in api.service.settings.data.rglob("*") if path.is_file()
    )


def list_stored_files(api):
    return [path for path in (api.service.settings.data / "files").glob("*/**/*") if path.is_file()]


def test_delete_collection_with_images_removes_files_and_frees_name(api):
    assert api.create_collection("shapes")["pending"] == 0
    duplicate_response = api.post("/v1/collections", json={"name": "c", "profile": "shapes"})
    assert_problem(duplicate_response, 409, "collection-exists")
    api.add(draw_block(9, 9), document="d")
    collection = assert_status(api.get(COLLECTION_URL))
    assert collection["documents"] == 1
    assert collection["images"] == 1
    assert collection["regions"] == 1
    assert assert_status(api.get("/v1/collections"))["collections"] == [collection]
    assert_status(api.delete(COLLECTION_URL), 204)
    assert_problem(api.get(COLLECTION_URL), 404, "no-such-collection")
    assert not list_stored_files(api)
    api.create_collection("shapes")
    assert api.search_hits(image=draw_block(9, 9)) == []


def test_add_image_again_is_duplicate_only_with_same_content_and_id_or_document(api):
    api.create_collection("shapes")
    first = api.add(draw_block(9, 20), id="a", document="one")
    assert first["regions"][0]["box"] == [5, 5, 20, 9]
    for fields in ({"id": "a"}, {"document": "one"}):
        duplicate = assert_status(
            api.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 20), **fields)
        )
        assert duplicate["id"] == "a"
        assert duplicate["regions"] == first["regions"]
    assert_problem(
        api.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 21), id="a"), 409, "id-taken"
    )
    other = api.add(draw_block(9, 20), document="two")  # two patents may hold identical files
    assert (
        assert_status(
            api.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 20), document="two")
        )["id"]
        == other["id"]
    )
    assert len(list_stored_files(api)) == 2


def test_add_identical_images_concurrently_stores_one(api):
    api.create_collection("shapes")
    with ThreadPoolExecutor(6) as executor:
        responses = executor.map(
            lambda _: api.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 9)), range(6)
        )
        assert sorted(response.status_code for response in responses) == [200] * 5 + [201]
    assert len(list_stored_files(api)) == 1


def test_put_other_content_replaces_regions_and_file(api):
    api.create_collection("shapes")
    assert_status(
        api.send_form(f"{COLLECTION_URL}/images/x/y z", "PUT", image=draw_block(9, 9), label="old"),
        201,
    )
    assert api.search_ids(image=draw_block(9, 9)) == ["x/y z"]
    replacement = assert_status(
        api.send_form(f"{COLLECTION_URL}/images/x/y z", "PUT", image=draw_block(9, 30))
    )
    [hit] = api.search_hits(image=draw_block(9, 9))
    assert replacement["label"] == "old"
    assert hit["box"] == [5, 5, 30, 9]
    assert len(list_stored_files(api)) == 1


def test_change_inherited_metadata_applies_to_next_search(api):
    api.create_collection("shapes")
    assert_status(
        api.put(f"{COLLECTION_URL}/documents/d", json={"metadata": {"year": 2020, "by": "x"}}), 201
    )
    region = api.add(draw_block(9, 9), id="a", document="d", label="l", metadata={"by": "y"})[
        "regions"
    ][0]
    assert region["metadata"] == {"year": 2020, "by": "y"}
    assert api.search_ids(image=draw_block(9, 9), filter={"year": 2020}) == ["a"]
    assert_status(api.patch(f"{COLLECTION_URL}/documents/d", json={"metadata": {"year": 2021}}))
    assert api.search_ids(image=draw_block(9, 9), filter={"year": 2020}) == []
    assert_status(api.patch(f"{COLLECTION_URL}/images/a", json={"metadata": {"by": None}}))
    assert_status(api.patch(f"{COLLECTION_URL}/regions/{region['id']}", json={"label": "own"}))
    [hit] = api.search_hits(image=draw_block(9, 9), filter={"label": "own"})
    assert hit["region"] == region["id"]
    assert hit["metadata"] == {"year": 2021, "by": "x"}
    moved = assert_status(api.patch(f"{COLLECTION_URL}/images/a", json={"document": "e"}))
    assert moved["label"] == "l"
    assert moved["metadata"] == {}
    assert assert_status(api.get(f"{COLLECTION_URL}/documents/e"))["images"] == ["a"]


def test_list_routes_with_filter_offset_and_limit_return_that_page(api):
    api.create_collection("shapes")
    for index in range(5):
        api.add(
            draw_block(9, 9 + index),
            id=f"i{index}",
            document=f"d{index // 2}",
            label="odd" if index % 2 else "even",
        )
    page = assert_status(
        api.get(
            f"{COLLECTION_URL}/images",
            params={"filter": '{"label":"even"}', "offset": 1, "limit": 1},
        )
    )
    assert [image["id"] for image in page["images"]] == ["i2"]
    assert page["total"] == 3
    assert [
        region["image"]
        for region in assert_status(api.get(f"{COLLECTION_URL}/regions?offset=3"))["regions"]
    ] == ["i3", "i4"]
    documents = assert_status(api.get(f"{COLLECTION_URL}/documents?limit=2"))
    assert [document["id"] for document in documents["documents"]] == ["d0", "d1"]
    assert documents["total"] == 3
    assert "limt" in assert_problem(
        api.get(f"{COLLECTION_URL}/images?limt=2"), 422, "invalid-request"
    )


@pytest.mark.parametrize("route", ["images", "regions", "documents"])
def test_list_after_cursor_is_not_shifted_by_deleted_rows(api, route):
    api.create_collection("shapes")
    for index in range(4):
        api.add(draw_block(9, 9 + index), document=f"d{index}")
    expected_ids = [row["id"] for row in assert_status(api.get(f"{COLLECTION_URL}/{route}"))[route]]
    first_page = assert_status(api.get(f"{COLLECTION_URL}/{route}?limit=2"))
    for index in range(2):
        assert_status(api.delete(f"{COLLECTION_URL}/documents/d{index}"), 204)
    last_page = assert_status(
        api.get(f"{COLLECTION_URL}/{route}?limit=2&after={first_page['next']}")
    )
    assert [row["id"] for row in last_page[route]] == expected_ids[2:]
    assert last_page["next"] is None


def is_in_database(api, text):
    """Whether any column of any row contains `text`. PostgreSQL's files are not in `data`."""
    with api.service.database.begin_snapshot_read() as connection:
        return any(
            text in repr(row)
            for table in SCHEMA.tables.values()
            for row in connection.execute(table.select())
        )


@pytest.mark.parametrize("path", ["images/a", "documents/d"])
def test_delete_image_or_document_removes_it_from_results_database_and_disk(api, path):
    api.create_collection("defects")
    pixels, mask = generate_defect("pit", 1)
    api.add(pixels, mask=mask, id="a", document="d", metadata={"note": "most-secret-note"})
    api.add(generate_defect("pit", 2)[0], id="b")
    assert encode_png(pixels) in read_data_directory(api)
    assert is_in_database(api, "most-secret-note")
    assert len(api.search_ids(image=pixels)) == 2
    assert_status(api.delete(f"{COLLECTION_URL}/{path}"), 204)
    assert api.search_ids(image=pixels) == ["b"]
    assert_problem(api.get(f"{COLLECTION_URL}/images/a"), 404, "no-such-image")
    assert assert_status(api.get(COLLECTION_URL))["regions"] == 1
    assert len(list_stored_files(api)) == 1
    assert encode_png(pixels) not in read_data_directory(api)
    assert not is_in_database(api, "most-secret-note")
    if api.service.database.is_embedded:
        assert b"most-secret-note" not in read_data_directory(api)


def test_delete_region_succeeds_unless_it_is_the_last(api):
    api.create_collection("shapes")
    first, second = api.add(encode_pages(draw_block(9, 9), draw_block(9, 30)))["regions"]
    assert_status(api.delete(f"{COLLECTION_URL}/regions/{first['id']}"), 204)
    assert [hit["page"] for hit in api.search_hits(image=draw_block(9, 9), group_by="region")] == [
        2
    ]
    assert_problem(api.delete(f"{COLLECTION_URL}/regions/{second['id']}"), 409, "last-region")


def test_image_links_with_reserved_characters_in_id_serve_original_and_thumbnail(sqlite_client):
    sqlite_client.create_collection("drawings")
    original = encode_png(generate_drawing("gear", 1, 2000, line_width=1))
    links = sqlite_client.add(original, id="a b/c?")["links"]
    assert sqlite_client.get(links["original"]).content == original
    thumbnail = np.asarray(Image.open(io.BytesIO(sqlite_client.get(links["thumbnail"]).content)))
    assert thumbnail.shape == (320, 320)
    assert np.mean(thumbnail < 128) > 0.01  # the hairlines are still there
    assert_problem(sqlite_client.get(f"{COLLECTION_URL}/masks/a b%2Fc%3F"), 404, "no-mask")
    assert_problem(
        sqlite_client.get(links["original"].replace("originals", "thumbnails") + "&page=2"),
        422,
        "no-such-page",
    )


FRAME, MASK = generate_defect("pit", 1)


@pytest.mark.parametrize(
    ("profile", "fields", "status", "code", "expected_text"),
    [
        ("drawings", {"image": b"hello"}, 415, "not-a-picture", "not an image"),
        ("drawings", {"image": encode_png(FRAME)[:5000]}, 422, "damaged-file", "truncated"),
        ("drawings", {"image": np.full((50, 50), 255, np.uint8)}, 422, "blank-page", "blank"),
        ("shapes", {"image": np.zeros((50, 50), np.uint8)}, 422, "blank-page", "blank"),
        ("shapes", {"image": FRAME, "mask": MASK * 0}, 422, "empty-mask", "empty"),
        ("defects", {"image": FRAME, "mask": MASK[:50]}, 422, "mask-size", "200 x 50"),
        ("defects", {"image": FRAME, "mask": b"hello"}, 415, "not-a-picture", "Mask"),
        ("defects", {"image": FRAME, "lable": "x"}, 422, "invalid-request", "lable"),
        ("defects", {"image": FRAME, "metadata": "{"}, 422, "invalid-request", "not JSON"),
        ("defects", {"image": FRAME, "metadata": [1]}, 422, "invalid-request", "metadata"),
        ("defects", {"image": FRAME, "id": "a\0"}, 422, "invalid-request", "control"),
        ("defects", {"image": FRAME, "id": ("a", "b")}, 422, "invalid-request", "twice"),
        ("defects", {"image": FRAME, "box": "900,0,5,5"}, 422, "box-outside", "200 x 200"),
        ("defects", {"image": FRAME, "pages": "2"}, 422, "no-such-page", "no page 2"),
        ("defects", {"image": "picture.png"}, 422, "invalid-request", "no URL or path"),
        ("defects", {"image": b""}, 422, "invalid-request", "empty"),
        ("defects", {"label": "x"}, 422, "invalid-request", "image"),
    ],
)
def test_add_invalid_input_names_the_problem_and_stores_nothing(
    sqlite_client, profile, fields, status, code, expected_text
):
    sqlite_client.create_collection(profile)
    assert expected_text in assert_problem(
        sqlite_client.send_form(f"{COLLECTION_URL}/images", document="d", **fields), status, code
    )
    assert assert_status(sqlite_client.get(COLLECTION_URL))["images"] == 0
    assert assert_status(sqlite_client.get(COLLECTION_URL))["documents"] == 0
    assert not list_stored_files(sqlite_client)


def test_search_with_large_query_image_writes_nothing_to_disk(sqlite_client, monkeypatch):
    monkeypatch.setattr("tempfile.SpooledTemporaryFile.rollover", lambda _: pytest.fail("spooled"))
    sqlite_client.create_collection("defects")
    sqlite_client.add(FRAME)
    query = encode_png(np.random.default_rng(0).integers(0, 256, (1500, 1500), np.uint8))
    assert sqlite_client.search_ids(image=query)
    assert query[5000:5040] not in read_data_directory(sqlite_client)
