"""The client's and the command line's inspection operations."""

import json
import zipfile
from contextlib import nullcontext
from types import SimpleNamespace

import httpx
import pytest
from PIL import Image
from typer.testing import CliRunner

from shapeseek.cli.commands import classify, results, versions
from shapeseek.cli.main import app
from shapeseek.client import ApiError, Collection
from shapeseek.client.connection import Connection
from tests.inspection.frames import change, make_frame, train


@pytest.fixture
def line(inspector):
    """A client whose requests go to the service with the fake encoder."""

    def forward_request(request):
        response = inspector.request(
            request.method,
            request.url.raw_path.decode(),
            content=request.read(),
            headers={"content-type": request.headers.get("content-type", "")},
        )
        return httpx.Response(
            response.status_code, headers=dict(response.headers), content=response.content
        )

    transport = httpx.MockTransport(forward_request)
    with httpx.Client(transport=transport, base_url="http://localhost") as http_client:
        yield Collection(Connection(http_client, 0, "The test service"), "c")


@pytest.fixture
def invoke_command(line, monkeypatch, tmp_path):
    client = SimpleNamespace(collection=lambda name: line)
    monkeypatch.setattr(classify, "open_query_client", lambda *_: nullcontext(client))
    for module in (results, versions):
        monkeypatch.setattr(module, "open_client", lambda *_, **__: nullcontext(client))
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_classify_batch_unreadable_image_keeps_order(line):
    frames = [make_frame(0), b"not an image", make_frame(30, 10)]
    verdicts = line.classify_batch(iter(frames), batch_size=2)
    assert [verdict.get("status") for verdict in verdicts] == ["good", None, "defective"]
    assert "error" in verdicts[1]


def test_export_results_error_keeps_existing_file(line, tmp_path):
    file = tmp_path / "results.csv"
    file.write_text("previous")
    with pytest.raises(ApiError):
        line.export_results(file, filter="{")
    assert file.read_text() == "previous"
    assert not list(tmp_path.glob("*.partial"))


def test_classify_command_reject_is_stored_exported_and_exits_with_3(invoke_command, line):
    Image.fromarray(make_frame(0)).save("good.png")
    Image.fromarray(make_frame(30, 10)).save("bad.png")
    assert invoke_command("classify", "c", "good.png", "--fail-on-reject").exit_code == 0
    assert invoke_command("classify", "c", "bad.png").exit_code == 0
    options = "--id", "sn-1", "--metadata", '{"shift": 2}', "--heatmap", "maps", "--fail-on-reject"
    assert invoke_command("classify", "c", "bad.png", *options).exit_code == 3
    assert line.image("sn-1")["metadata"]["shift"] == 2
    with Image.open("maps/bad.png.heatmap.png") as heatmap:
        assert heatmap.mode == "I;16"
    assert invoke_command("export", "c", "out.zip", "--filter", '{"shift": 2}').exit_code == 0
    with zipfile.ZipFile("out.zip") as archive:
        assert archive.namelist() == ["sn-1.png", "annotations.json"]
    drift = invoke_command("drift", "c", "--url", "http://localhost")
    assert "has classified 3" in drift.stdout


def test_versions_command_rollback_pin_and_unpin_change_active_version(invoke_command, inspector):
    def list_active_flags():
        models = json.loads(invoke_command("versions", "list", "c", "--json").stdout)
        return [model["active"] for model in models]

    change(inspector, false_reject_rate=0.05)
    newest = train(inspector)["anomaly_model"]["version"]
    invoke_command("versions", "rollback", "c")
    assert list_active_flags() == [False, True]
    invoke_command("versions", "pin", "c", str(newest))
    assert list_active_flags() == [True, False]
    assert "pinned" in invoke_command("versions", "list", "c").stdout
    invoke_command("versions", "unpin", "c")
    assert "pinned" not in invoke_command("versions", "list", "c").stdout
