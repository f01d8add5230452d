"""Missing and corrupt originals are never served, and adding the file again repairs them."""

import pytest

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from tests.clients import assert_problem, assert_status

COLLECTION_URL = "/v1/collections/c"
FRAME, MASK = map(encode_png, generate_defect("pit", 1))
FIELDS = {"document": "d", "label": "pit", "metadata": {"line": 3}}


def list_stored_files(api):
    paths = (api.service.settings.data / "files").glob("*/**/*")
    return [path for path in paths if path.is_file()]


def find_stored_file(api, content):
    [path] = [path for path in list_stored_files(api) if path.read_bytes() == content]
    return path


def flip_last_bit(path):
    """The last byte is in a PNG's end marker, so the file still decodes."""
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def delete_file(path):
    path.unlink()


@pytest.mark.parametrize(
    ("route", "content"),
    [("originals", FRAME), ("thumbnails", FRAME), ("masks", MASK)],
    ids=["originals", "thumbnails", "masks"],
)
def test_get_corrupt_file_is_refused(sqlite_client, route, content):
    sqlite_client.create_collection("defects")
    sqlite_client.add(FRAME, id="a", mask=MASK)
    flip_last_bit(find_stored_file(sqlite_client, content))
    assert_problem(sqlite_client.get(f"{COLLECTION_URL}/{route}/a"), 404, "file-corrupt")


def test_search_by_corrupt_original_is_refused(sqlite_client):
    sqlite_client.create_collection("defects")
    sqlite_client.add(FRAME, id="a")
    flip_last_bit(find_stored_file(sqlite_client, FRAME))
    assert_problem(
        sqlite_client.send_form(f"{COLLECTION_URL}/search", like="a", box=[5, 5, 50, 50]),
        404,
        "file-corrupt",
    )


@pytest.mark.parametrize("corrupt_file", [flip_last_bit, delete_file])
@pytest.mark.parametrize("content", [FRAME, MASK], ids=["original", "mask"])
def test_add_same_files_repairs_damage_and_keeps_everything_else(
    sqlite_client, corrupt_file, content
):
    sqlite_client.create_collection("defects")
    [region] = sqlite_client.add(FRAME, id="a", mask=MASK, **FIELDS)["regions"]
    assert_status(
        sqlite_client.patch(f"{COLLECTION_URL}/regions/{region['id']}", json={"label": "stain"})
    )
    expected = sqlite_client.service.get_collection("c").revision
    corrupt_file(find_stored_file(sqlite_client, content))
    image = assert_status(
        sqlite_client.send_form(f"{COLLECTION_URL}/images", image=FRAME, id="a", mask=MASK)
    )
    assert {name: image[name] for name in FIELDS} == FIELDS
    assert image["regions"][0]["label"] == "stain"
    assert sqlite_client.get(f"{COLLECTION_URL}/originals/a").content == FRAME
    assert sqlite_client.get(f"{COLLECTION_URL}/masks/a").content == MASK
    assert len(list_stored_files(sqlite_client)) == 2
    assert sqlite_client.service.get_collection("c").revision == expected


@pytest.mark.parametrize(
    "annotation", [{"mask": MASK}, {"outlines": [{"box": [5, 5, 20, 9]}]}], ids=["mask", "outlines"]
)
def test_put_file_alone_repairs_annotated_image_and_keeps_annotation(api, annotation):
    api.create_collection("defects")
    [region] = api.add(FRAME, id="a", **annotation, **FIELDS)["regions"]
    delete_file(find_stored_file(api, FRAME))
    image = assert_status(api.send_form(f"{COLLECTION_URL}/images/a", "PUT", image=FRAME))
    assert {name: image[name] for name in FIELDS} == FIELDS
    assert [stored_region["id"] for stored_region in image["regions"]] == [region["id"]]
    assert api.get(f"{COLLECTION_URL}/originals/a").content == FRAME


def test_add_other_file_under_id_of_missing_original_is_a_conflict(sqlite_client):
    sqlite_client.create_collection("defects")
    sqlite_client.add(FRAME, id="a")
    delete_file(find_stored_file(sqlite_client, FRAME))
    other = FRAME[:-1] + b"\0"
    assert_problem(
        sqlite_client.send_form(f"{COLLECTION_URL}/images", image=other, id="a"), 409, "id-taken"
    )


def test_get_original_with_every_segmentation_option_passes_verification(api):
    api.create_collection("defects")
    metadata = {"é": [1e-7, 1e21, 2.0, 2**63, None, "\u2028\0"], "a": {}}
    outlines = [
        {"polygon": [1e-7, 0.1, 90.5, 3, 50, 70], "metadata": metadata},
        {"box": [1.5, 2, 30, 40], "label": "划痕"},
    ]
    api.add(FRAME, id="a", outlines=outlines, classes={"2": "pit"}, pages=[1], pieces=True)
    assert api.get(f"{COLLECTION_URL}/originals/a").content == FRAME
