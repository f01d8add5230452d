"""Real server processes."""

import json
import shlex
import socket
import stat
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from shapeseek.cli.local_server import connect_local_server
from tests.clients import assert_problem, assert_status, build_command, run_command, start_server
from tests.images import draw_block


def test_demo_prints_hits_and_keeps_serving(tmp_path):
    with start_server(build_command("demo", "--data", tmp_path)) as (process, api, output):
        copies = [line.split()[2] for line in output.splitlines() if line.endswith(" copy")]
        assert copies == ["truss-3"]
        assert output.count("shared part") == 3  # a common base alone is not confirmed
        rows = output.partition("inspected by demo-line:\n")[2].splitlines()[1:4]
        statuses = dict(row.split()[:2] for row in rows)
        assert statuses == {"good": "good", "pit": "defective", "scratch": "defective"}
        assert api.search_hits("demo-defects", like="scratch-0")[0]["label"] == "scratch"
        process.terminate()
        assert process.wait(60) == 0


def test_search_command_beside_server_uses_its_socket_and_imports_no_heavy_library():
    # The path of `tmp_path` can be too long for a socket.
    with TemporaryDirectory() as directory:
        socket_path = Path(directory, "server.sock")
        socket_path.touch()  # as a killed server leaves it
        command = build_command("serve", "--data", directory)
        with start_server(command, SHAPESEEK_API_KEY="k", SHAPESEEK_WORKERS="1") as (_, api, _):
            assert stat.S_IMODE(socket_path.stat().st_mode) == 0o600
            assert_problem(api.get("/v1/collections"), 401, "key-needed")
            api.headers["Authorization"] = "Bearer k"
            api.create_collection("shapes")
            assert_status(
                api.send_form("/v1/collections/c/images", image=draw_block(9, 9), id="a"), 201
            )
            assert_status(
                api.send_form("/v1/collections/c/images", image=draw_block(9, 20), id="b"), 201
            )
            arguments = "search", "c", "--like", "a", "--json"
            local = run_command(*arguments, "--data", directory, PYTHONPROFILEIMPORTTIME="1")
            remote = run_command(
                *arguments,
                "--url",
                api.base_url,
                PYTHONPROFILEIMPORTTIME="1",
                SHAPESEEK_API_KEY="k",
            )
        assert not socket_path.exists()
    for result in (local, remote):
        assert "b" in [hit["id"] for hit in json.loads(result.stdout)["hits"]]
        modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert "httpx" in modules
        assert modules & {"numpy", "numba", "PIL", "rich", "sqlalchemy"} == set()
    assert "links" not in json.loads(local.stdout)["hits"][0]


def test_connect_local_server_with_stale_socket_returns_none():
    with TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{directory}/server.sock")
        assert connect_local_server(Path(directory)) is None


def test_serve_without_key_rejects_public_address(tmp_path):
    result = run_command("serve", "--data", tmp_path, "--host", "0.0.0.0", status=1)
    assert "SHAPESEEK_API_KEY" in result.stderr
    assert "Traceback" not in result.stderr


def test_dockerfile_command_serves_and_passes_health_check(tmp_path):
    text = (Path(__file__).parents[2] / "Dockerfile").read_text().replace("\\\n", " ")
    instructions = [line.split(" ", 1) for line in text.splitlines() if line[:1].isupper()]
    settings = dict(
        pair.split("=")
        for instruction, arguments in instructions
        if instruction == "ENV"
        for pair in shlex.split(arguments)
    )
    last_arguments = dict(instructions)
    assert last_arguments["USER"] not in ("root", "0")
    assert settings["SHAPESEEK_HOST"] == "0.0.0.0"
    settings |= {
        "SHAPESEEK_DATA": str(tmp_path),
        "SHAPESEEK_API_KEY": "k",
        "SHAPESEEK_HOST": "127.0.0.1",
    }
    settings.pop("NUMBA_CACHE_DIR", None)
    with start_server(build_command(*json.loads(last_arguments["CMD"])[1:]), **settings) as (
        _,
        api,
        _,
    ):
        assert_problem(api.get("/v1/collections"), 401, "key-needed")
        assert_status(api.get("/v1/collections", headers={"Authorization": "Bearer k"}))
        _, *check = json.loads(last_arguments["HEALTHCHECK"].partition("CMD")[2])
        port = {"SHAPESEEK_PORT": str(api.base_url.port)}
        subprocess.run([build_command()[0], *check], env=port, check=True)
