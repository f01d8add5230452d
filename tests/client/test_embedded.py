"""What is specific to `Client(path=...)`: its processes, its imports and its arguments."""

import asyncio
import multiprocessing
import subprocess
import sys

import pytest

from shapeseek.client import Client, ShapeSeekError
from tests.images import draw_block

# It has no main guard, and never closes its second client. Every collection gets a snapshot.
UNGUARDED_SCRIPT = """
import sys
import numpy as np
from shapeseek.client import Client

print("started", flush=True)
pixels = np.pad(np.full((10, 30), 255, np.uint8), 5)
with Client(path="data", settings={"workers": 1, "snapshot_regions": 1}) as client:
    collection = client.create_collection("c", "shapes")
    collection.add(pixels, id="bar")
    collection.settle()
    jobs = client.call("GET", "/v1/collections/c/jobs")["jobs"]
    print(*{job["kind"] for job in jobs})
client = Client(path="data", settings={"workers": 1})
print(client.collection("c").search(pixels)[0]["id"])
client.collections()
"""


def test_script_without_main_guard_runs_once_and_exits_cleanly(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert process.stderr == ""
    assert process.stdout.split() == ["started", "snapshot", "bar"]
    assert process.returncode == 0


def test_query_path_imports_neither_fastapi_nor_scheduler():
    code = "import sys, shapeseek.embedded.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fastapi" not in modules
    assert "shapeseek.background.scheduler" not in modules


def test_client_in_event_loop_beside_server_shares_data_and_stops_workers(client, data_directory):
    client.create_collection("shared", "shapes").add(draw_block(10, 50), id="remote")
    initial_processes = set(multiprocessing.active_children())

    async def run_notebook_cell():
        with Client(path=data_directory, settings={"workers": 1}) as embedded_client:
            collection = embedded_client.collection("shared")
            collection.add(draw_block(12, 50), id="embedded")
            return collection.search(like="embedded")

    assert [hit["id"] for hit in asyncio.run(run_notebook_cell())] == ["remote"]
    assert client.collection("shared").search(like="remote")[0]["id"] == "embedded"
    assert set(multiprocessing.active_children()) <= initial_processes


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"path": "data", "url": "localhost"}, "`path` cannot be combined"),
        ({"settings": {"workers": 1}}, "only with `path`"),
        ({"path": "data", "settings": {"wokers": 1}}, "wokers"),
    ],
)
def test_client_with_invalid_arguments_creates_nothing(
    arguments, expected_message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ShapeSeekError, match=expected_message):
        Client(**arguments)
    assert not list(tmp_path.iterdir())
