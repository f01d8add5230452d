"""Commands on a server and on its data directory."""

import json
import re

import pytest
from typer.testing import CliRunner

from shapeseek.cli.main import app
from shapeseek.client import Item
from shapeseek.core.errors import ShapeSeekError
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from tests.images import draw_block


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def shapes(client):
    collection = client.create_collection("bars", "shapes")
    for index, id in enumerate("abcd"):
        collection.add(draw_block(10 + 8 * index, 50), id=id, document=f"part-{index // 2}")
    collection.settle()
    yield collection
    collection.delete()


def test_collections_with_data_option_matches_server(shapes, data_directory, monkeypatch):
    remote_output = invoke_command("collections")
    assert re.search("^bars +shapes +2 +4 ", remote_output, re.MULTILINE)
    monkeypatch.delenv("SHAPESEEK_API_KEY")
    with pytest.raises(ShapeSeekError, match="SHAPESEEK_API_KEY"):
        invoke_command("collections")
    assert invoke_command("collections", "--data", data_directory) == remote_output


def test_classify_with_data_option_matches_server(client, data_directory, tmp_path, monkeypatch):
    collection = client.create_collection("commands", "defects")
    labels = "pit", "scratch"
    for label in labels:
        collection.add_many(Item(generate_defect(label, seed)[0], label=label) for seed in range(4))
        (tmp_path / label).write_bytes(encode_png(generate_defect(label, 2)[0]))
    collection.settle()
    monkeypatch.chdir(tmp_path)
    output = invoke_command("classify", "commands", *labels)
    assert [line.split(",")[0] for line in output.splitlines()] == ["pit: pit", "scratch: scratch"]
    assert json.loads(invoke_command("classify", "commands", "pit", "--json"))["file"] == "pit"
    assert invoke_command("classify", "commands", *labels, "--data", data_directory) == output


def test_search_with_options_matches_client(shapes):
    output = invoke_command(
        "search", "bars", "--like", "a", "--unlike", "d", "--exact", "--offset", 1
    )
    rows = [line.split() for line in output.splitlines()[1:]]
    expected_hits = shapes.search(like="a", unlike="d", exact=True)
    assert [(row[0], row[2]) for row in rows] == [("2", expected_hits[1]["id"])]


def test_search_with_no_own_document_excludes_its_images(shapes):
    output = invoke_command("search", "bars", "--like", "a", "--no-own-document", "--json")
    assert {hit["id"] for hit in json.loads(output)["hits"]} == {"c", "d"}


def test_delete_removes_images_and_documents(shapes, data_directory):
    assert invoke_command("delete", "bars", "a") == "Deleted image a.\n"
    invoke_command("delete", "bars", "part-1", "--documents", "--data", data_directory)
    assert [image["id"] for image in shapes.images()] == ["b"]


@pytest.mark.parametrize(
    "command", ["search c --like a", "evaluate c", "tune c", "collections", "delete c a"]
)
def test_command_without_installation_fails_and_creates_nothing(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ShapeSeekError, match="shapeseek-data holds no installation"):
        invoke_command(*command.split())
    assert not list(tmp_path.iterdir())


def test_command_with_data_and_url_is_rejected(tmp_path):
    with pytest.raises(ShapeSeekError, match="cannot be combined"):
        invoke_command("collections", "--data", tmp_path, "--url", "localhost")
