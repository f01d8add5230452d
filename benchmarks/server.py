"""A server process for a benchmark, and the HTTP requests that benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from benchmarks.datasets import Sample

CLI_COMMAND = [sys.executable, "-m", "shapeseek"]
UPLOAD_THREADS = 4
_URL_PREFIX = "Serving at "


class Server(httpx.Client):
    def __init__(self, url: str, pid: int) -> None:
        super().__init__(base_url=url, timeout=600)
        self.pid = pid

    def request_json(self, method: str, path: str, **options: Any) -> Any:
        response = self.request(method, f"/v1/{path}", **options)
        if not response.is_success:
            raise RuntimeError(f"{method} {path} returned {response.status_code}: {response.text}")
        return response.json() if response.content else None

    def create_collection(self, name: str, profile: str) -> None:
        self.request_json("POST", "collections", json={"name": name, "profile": profile})

    def wait_until_idle(self, name: str, poll_seconds: float = 0.05) -> None:
        """Wait until collection `name` has no pending training or indexing."""
        while (collection := self.request_json("GET", f"collections/{name}"))["pending"]:
            if error := collection.get("error"):
                raise RuntimeError(f"Background work on collection {name!r} failed: {error}")
            time.sleep(poll_seconds)

    def populate_collection(
        self, name: str, profile: str, samples: Sequence[Sample], *, with_labels: bool = False
    ) -> None:
        """Create a collection of `samples`, with their indexes as ids, and wait for its model."""

        def add_sample(index: int) -> None:
            sample = samples[index]
            label = sample.label if with_labels else ""
            fields = {"id": str(index), "document": sample.source, "label": label}
            path = f"collections/{name}/images"
            self.request_json("POST", path, data=fields, files=sample.read_files())

        self.create_collection(name, profile)
        with ThreadPoolExecutor(UPLOAD_THREADS) as executor:
            list(executor.map(add_sample, range(len(samples))))
        self.wait_until_idle(name)

    def start_import(self, name: str, files: Iterable[tuple[str, bytes]]) -> str:
        """Upload `files`, pairs of path and content, as a zip archive. Return the job id."""
        with tempfile.TemporaryFile() as archive_file:
            with zipfile.ZipFile(archive_file, "w") as archive:
                for path, content in files:
                    archive.writestr(path, content)
            archive_file.seek(0)
            parts = {"archive": ("images.zip", archive_file)}
            return str(self.request_json("POST", f"collections/{name}/imports", files=parts)["id"])

    def is_job_active(self, job_id: str) -> bool:
        """Return whether the job is queued or running. Raise if it ended without success."""
        job = self.request_json("GET", f"jobs/{job_id}")
        if job["state"] not in ("queued", "running", "done"):
            raise RuntimeError(f"Job {job_id} ended as {job['state']!r}: {job.get('error')}")
        return bool(job["state"] != "done")


@contextmanager
def start_server(data_directory: Path, **variables: str) -> Iterator[Server]:
    command = [*CLI_COMMAND, "serve", "--data", str(data_directory), "--port", "0"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | variables
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stdout is not None
            line = next((line for line in process.stdout if line.startswith(_URL_PREFIX)), None)
            if line is None:
                raise RuntimeError(f"The server exited with status {process.wait()} at start-up.")
            with Server(line.removeprefix(_URL_PREFIX).strip(), process.pid) as server:
                yield server
        finally:
            process.terminate()
