"""`shapeseek models`, and importing with and without a model."""

import pytest
from typer.testing import CliRunner

from shapeseek.cli.main import app
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.inference.model_source import DINOV2_SMALL, SIGLIP2_BASE
from tests.clients import assert_status
from tests.models import save_tiny_model

pytestmark = pytest.mark.usefixtures("model_cache")


def invoke_command(*arguments, **environment):
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment)


@pytest.fixture
def import_arguments(tmp_path):
    (tmp_path / "gear.png").write_bytes(encode_png(generate_drawing("gear", 0, 300)))
    return "import", "c", tmp_path / "gear.png", "--data", tmp_path / "data"


def test_download_installs_a_directory_and_list_shows_it(tmp_path):
    model = save_tiny_model(tmp_path, seed=21)
    assert "not installed" in invoke_command("models", "list", SHAPESEEK_NEURAL_MODEL=model).stdout
    assert invoke_command("models", "download", model).exit_code == 0
    listing = invoke_command("models", "list", SHAPESEEK_NEURAL_MODEL=model).stdout
    assert model in listing
    assert "not installed" not in listing


def test_download_offline_names_each_model_and_fails():
    result = invoke_command("models", "download")
    assert result.exit_code == 1
    assert f"{SIGLIP2_BASE} is unavailable" in result.stderr
    assert f"{DINOV2_SMALL} is unavailable" in result.stderr


def test_import_offline_stores_the_images_and_warns(import_arguments, start):
    result = invoke_command(*import_arguments, "--neural", SHAPESEEK_WORKERS="1")
    assert result.exit_code == 0
    assert "shapeseek models download" in result.stderr
    collection = assert_status(start(background=False).get("/v1/collections/c"))
    assert collection["images"] == 1
    assert collection["pending"] == 0
    assert [warning["code"] for warning in collection["warnings"]] == ["model-unavailable"]


def test_import_with_no_neural_overrides_the_default(import_arguments, start):
    environment = {"SHAPESEEK_NEURAL": "true", "SHAPESEEK_WORKERS": "1"}
    assert invoke_command(*import_arguments, "--no-neural", **environment).exit_code == 0
    assert not assert_status(start(background=False).get("/v1/collections/c"))["neural"]


def test_import_with_other_neural_than_the_collection_is_rejected(import_arguments, start):
    start(background=False).create_collection("drawings", neural=False)
    result = invoke_command(*import_arguments, "--neural", SHAPESEEK_WORKERS="1")
    assert result.exception.code == "other-descriptors"
