"""The client, against a real server."""

import io
import json
import subprocess
import sys
import zipfile
from datetime import date

import numpy as np
import pytest
from PIL import Image

from shapeseek.api.forms.search import QueryInputsForm, SearchForm
from shapeseek.client import ApiError, Client, Example, Item, PartlyAddedError, ShapeSeekError
from shapeseek.client.image_encoding import read_image_bytes
from shapeseek.client.options import SearchOptions
from shapeseek.imaging.io.encode import encode_png
from tests.clients import run_command
from tests.images import draw_block


def test_client_import_loads_no_server_library():
    code = "import sys, shapeseek.client; print(*{name.split('.')[0] for name in sys.modules})"
    loaded_packages = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    server_libraries = {
        "numpy",
        "PIL",
        "cv2",
        "numba",
        "faiss",
        "sqlalchemy",
        "pydantic",
        "starlette",
    }
    assert "httpx" in loaded_packages
    assert not loaded_packages & server_libraries


def test_search_options_match_server_form():
    expected_names = SearchForm.model_fields.keys() - QueryInputsForm.model_fields.keys()
    assert SearchOptions.__optional_keys__ == expected_names


@pytest.mark.parametrize(
    ("shape", "dtype", "upper_bound"),
    [
        ((5, 7), bool, 2),
        ((5, 7, 1), np.uint8, 256),
        ((5, 7), ">u2", 65536),
        ((5, 7), np.int64, 4),
        ((5, 7), np.int32, 4096),
        ((5, 7), np.float64, 10**6),
        ((5, 7, 3), np.uint8, 256),
        ((5, 7, 4), np.int64, 256),
    ],
)
def test_array_encoding_is_lossless(shape, dtype, upper_bound):
    pixels = np.random.default_rng(0).integers(0, upper_bound, shape).astype(dtype)[::-1]
    assert np.array_equal(Image.open(io.BytesIO(read_image_bytes(pixels))), pixels.squeeze())


@pytest.mark.parametrize(
    "pixels",
    [np.ones(4), np.ones((0, 4)), np.ones((4, 4, 3)), np.full((4, 4), -1), np.full((4, 4, 3), 256)],
)
def test_array_encoding_rejects_invalid_array(pixels):
    with pytest.raises(ShapeSeekError, match="is not an image"):
        read_image_bytes(pixels)


def test_add_many_stops_at_missing_collection(client):
    items = (draw_block(10, 10 + n % 40) for n in range(1000))
    with pytest.raises(ApiError, match="no collection"):
        client.collection("none").add_many(items)
    assert len(list(items)) > 900


def test_request_with_wrong_key_raises_401(client):
    with Client(key="wrong") as other_client, pytest.raises(ApiError) as raised:
        other_client.collections()
    assert raised.value.status == 401


def test_search_command_with_server_applies_filter(client, tmp_path):
    client.create_collection("cli", "shapes").add(draw_block(10, 50), id="bar", label="long")
    (tmp_path / "a.png").write_bytes(encode_png(draw_block(12, 50)))
    arguments = "search", "cli", tmp_path / "a.png", "--box", "0,0,60,60", "--json", "--filter"
    assert json.loads(run_command(*arguments, '{"label": "long"}').stdout)["hits"][0]["id"] == "bar"
    assert "has the field 'lable'" in run_command(*arguments, '{"lable": 1}', status=1).stderr


def test_client_with_wrong_argument_type_names_it(client):
    collection = client.collection("any")
    with pytest.raises(ShapeSeekError, match="A list cannot be sent"):
        collection.search(["a.png", "b.png"])
    with pytest.raises(ShapeSeekError, match="one path, 'frames'"):
        collection.add_many("frames")


def test_add_with_mask_background_overrides_inferred_polarity(client):
    collection = client.create_collection("polarity", "defects")
    mask = np.full((40, 40), 255, np.uint8)
    mask[5:15, 10:30] = 0
    black, white = collection.add_many(
        [Item(mask, mask=mask, mask_background=color) for color in ("black", "white")]
    )
    assert black["regions"][0]["box"] == [0, 0, 40, 40]
    assert white["regions"][0]["box"] == [10, 5, 20, 10]


def test_add_many_with_invalid_items_stores_others_in_order(client, tmp_path):
    collection = client.create_collection("many", "shapes")
    (tmp_path / "a.png").write_bytes(encode_png(draw_block(10, 30)))
    items = [
        Item(draw_block(10 + n, 20), id=f"a/{n}?", metadata={"n": np.int64(n)}) for n in range(9)
    ]
    items += [
        b"not an image",
        str(tmp_path / "a.png"),
        tmp_path / "none.png",
        encode_png(draw_block(9, 9)),
    ]
    progress_calls = []
    with pytest.raises(PartlyAddedError, match="11 were added and 2 failed") as raised:
        collection.add_many(
            items, threads=2, progress=lambda *counts: progress_calls.append(counts)
        )
    assert [image["id"] for image in raised.value.images[:9]] == [f"a/{n}?" for n in range(9)]
    error_types = {index: type(error) for index, error in raised.value.failures.items()}
    assert error_types == {9: ApiError, 11: FileNotFoundError}
    assert progress_calls == [(done, 13) for done in range(1, 14)]
    assert len(collection.add_many(iter(items[:3]))) == 3
    assert collection.info()["images"] == 11
    assert [image["id"] for image in collection.images({"n": 4})] == ["a/4?"]


def test_image_with_reserved_characters_in_id_is_replaced_and_deleted(client):
    collection = client.create_collection("replaced", "shapes")
    collection.add(draw_block(10, 20), id="a/4?")
    image = collection.add(draw_block(40, 40), id="a/4?", replace=True)
    assert image["regions"][0]["box"][2:] == [40, 40]
    collection.delete_image("a/4?")
    with pytest.raises(ApiError) as raised:
        collection.image("a/4?")
    assert raised.value.status == 404
    assert raised.value.code == "no-such-image"


def test_delete_image_with_parent_path_id_is_rejected(client):
    with pytest.raises(ShapeSeekError, match="not a valid name or id"):
        client.collection("any").delete_image("..")


MARKUP = "<script>{0}</script>"
CROPPED_BAR = Example(draw_block(50, 50), box=[5, 5, 50, 10])


@pytest.fixture
def shapes(client):
    collection = client.create_collection("shapes", "shapes")
    collection.put_document(MARKUP, {"date": date(2001, 2, 3)})
    collection.add(draw_block(10, 50), id=MARKUP, document=MARKUP, label=MARKUP)
    collection.add(draw_block(40, 40), id="square", metadata={"date": date(2020, 1, 1)})
    yield collection
    collection.delete()


def test_create_collection_with_exist_ok_rejects_other_profile(client, shapes):
    with pytest.raises(ApiError, match="exists"):
        client.create_collection("shapes", "drawings", exist_ok=True)


def test_search_by_image_box_or_id_ranks_matching_shape_first(shapes):
    assert [hit["id"] for hit in shapes.search(draw_block(30, 30))] == ["square", MARKUP]
    assert shapes.search(draw_block(50, 50), box=np.array([5, 5, 50, 10]))[0]["id"] == MARKUP
    assert [hit["id"] for hit in shapes.search(like="square")] == [MARKUP]


def test_hits_html_embeds_thumbnails_and_escapes_text(shapes):
    hits = shapes.search(draw_block(12, 50), CROPPED_BAR, priority_date=date(2010, 1, 1))
    html = hits._repr_html_()
    assert html.count("data:image/png;base64,iVBOR") == 1
    assert "<script" not in html
    assert html.count("&lt;script&gt;{0}") == 3


def test_saved_search_with_non_ascii_user_round_trips(shapes):
    with Client(user="Prüferin %41") as client:
        hits = client.collection("shapes").search(draw_block(12, 50), CROPPED_BAR)
        saved = hits.save("Bars")
        saved.change(marks={hits[0]["region"]: {"relevant": True}})
        summaries = client.saved_searches("shapes")
        assert [(summary["title"], summary["relevant"]) for summary in summaries] == [("Bars", 1)]
        record = client.saved_search(saved.id).record
        assert [example["box"] for example in record["examples"]] == [None, [5, 5, 50, 10]]
        assert record["user"] == "Prüferin %41"
        saved.delete()
        assert not list(client.saved_searches())


def test_job_wait_returns_result_or_raises_failure(client, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("bar/a.png", encode_png(draw_block(10, 50)))
    collection = client.collection("imported")
    job = collection.import_archive(tmp_path / "a.zip", {"profile": "shapes"})
    assert job.wait()["added"] == 1
    assert [entry["file"] for entry in job.report()] == ["bar/a.png"]
    assert collection.start("maps", {"side": 3}).wait()["side"] == 3
    with pytest.raises(ShapeSeekError, match="ended as failed"):
        collection.start("evaluations").wait()
    collection.delete()
    assert "imported" not in [info["name"] for info in client.collections()]
