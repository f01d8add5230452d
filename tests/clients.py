"""Helpers that call the API, in process or over HTTP, and that run the command line."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import numpy as np
from fastapi.testclient import TestClient

from shapeseek.imaging.io.encode import encode_png

POLL_INTERVAL_SECONDS = 0.02
READY_MESSAGE = "Serving at "


def build_form_parts(**fields):
    """Return multipart fields. A tuple gives one part for each of its values."""
    parts = []
    for name, field in fields.items():
        values = field if isinstance(field, tuple) else [field]
        parts += [(name, _encode_form_value(value)) for value in values]
    return parts


def _encode_form_value(value):
    """Return the file name and content of a part. Only arrays and bytes are sent as files."""
    if isinstance(value, np.ndarray):
        return "upload", encode_png(value)
    if isinstance(value, bytes):
        return "upload", value
    if isinstance(value, dict | list | bool):
        return None, json.dumps(value)
    return None, str(value)


class ApiHelpers:
    def send_form(self, path, method="POST", **fields):
        return self.request(method, path, files=build_form_parts(**fields))

    def create_collection(self, profile, name="c", **options):
        body = {"name": name, "profile": profile, **options}
        return assert_status(self.post("/v1/collections", json=body), 201)

    def add(self, image, name="c", **fields):
        response = self.send_form(f"/v1/collections/{name}/images", image=image, **fields)
        return assert_status(response, 201)

    def search_hits(self, name="c", **fields):
        response = self.send_form(f"/v1/collections/{name}/search", **fields)
        return assert_status(response)["hits"]

    def search_ids(self, name="c", **fields):
        return [hit["id"] for hit in self.search_hits(name, **fields)]

    def describe(self, image, descriptor, **fields):
        response = self.send_form("/v1/describe", image=image, descriptor=descriptor, **fields)
        return assert_status(response)["regions"]

    def wait_until_idle(self, name="c"):
        """Return the collection once its `pending` is 0."""
        return wait_until(
            lambda: assert_status(self.get(f"/v1/collections/{name}")),
            lambda collection: not collection["pending"],
        )

    def wait_for_job(self, job):
        """Return the job once it is in a final state."""
        return wait_until(
            lambda: assert_status(self.get(f"/v1/jobs/{job['id']}")),
            lambda current_job: current_job["state"] not in ("queued", "running"),
        )


class InProcessClient(ApiHelpers, TestClient):
    pass


class HttpClient(ApiHelpers, httpx.Client):
    pass


def assert_status(response, status=200):
    """Assert the status code, and return the JSON body if there is one."""
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def assert_problem(response, status, code):
    """Assert that `response` is a problem document with these values, and return its `detail`."""
    problem = assert_status(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status, problem
    assert problem["code"] == code, problem
    assert problem["advice"], problem
    return problem["detail"]


def wait_until(get_value, predicate=bool, timeout_seconds=90):
    """Poll `get_value`, and return its first result that satisfies `predicate`."""
    deadline = time.monotonic() + timeout_seconds
    while not predicate(value := get_value()):
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s with {value!r}"
        time.sleep(POLL_INTERVAL_SECONDS)
    return value


def build_command(*arguments):
    return [sys.executable, "-m", "shapeseek", *map(str, arguments)]


def run_command(*arguments, status=0, **environment):
    """Run the command line, assert its exit `status`, and return the completed process."""
    process = subprocess.run(
        build_command(*arguments),
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=300,
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process


@contextmanager
def start_server(command, cwd=None, **environment):
    """Yield a server's process, a client for it, and its output until it was ready."""
    environment = os.environ | {"SHAPESEEK_PORT": "0", "PYTHONUNBUFFERED": "1"} | environment
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment, cwd=cwd, start_new_session=True
    ) as process:
        try:
            output = ""
            while READY_MESSAGE not in output:
                line = process.stdout.readline()
                assert line, f"The server exited before it was ready. Its output: {output}"
                output += line
            url = output.rpartition(READY_MESSAGE)[2].strip().rstrip("/")
            with HttpClient(base_url=url.replace("0.0.0.0", "127.0.0.1"), timeout=120) as client:
                yield process, client, output
        finally:
            process.terminate()
