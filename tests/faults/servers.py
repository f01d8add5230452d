"""Server processes for fault injection, each with its own directories and log file."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.clients import HttpClient, assert_problem, wait_until

REPOSITORY_ROOT = Path(__file__).parents[2]
RESTARTER_MODULE = "tests.faults.restarter"
START_TIMEOUT_SECONDS = 600  # the first start compiles the kernels
REQUEST_TIMEOUT_SECONDS = 30
MAX_PROCESS_BYTES = 2**30
MAX_PAGE_PIXELS = 4_000_000


def get_rejection_code(response):
    """Return the code of a 429 or 503 response, which must be well-formed. Otherwise None."""
    if response.status_code not in (429, 503):
        return None
    code = response.json()["code"]
    assert assert_problem(response, response.status_code, code)
    assert int(response.headers["retry-after"]) > 0
    return code


class Server:
    def __init__(self, popen, data_directory, log_path):
        self.data_directory = data_directory
        self.url = None
        self._popen = popen
        self._process = psutil.Process(popen.pid)
        self._log_path = log_path
        self._start_count = 0

    def read_log(self):
        return self._log_path.read_text(errors="replace")

    def list_logged_errors(self):
        return re.findall(r'.*(?:"level":"error"|Traceback).*', self.read_log())

    def wait_for_start(self):
        """Wait until the log announces a new start, and set `url` from it."""
        urls = wait_until(
            self._list_announced_urls,
            lambda urls: len(urls) > self._start_count,
            START_TIMEOUT_SECONDS,
        )
        self._start_count = len(urls)
        self.url = urls[-1]

    def _list_announced_urls(self):
        assert self._popen.poll() is None, self.read_log()
        return re.findall(r"Serving at (http://[^/]+)/", self.read_log())

    def create_client(self, timeout=120):
        # There is no TLS here, and loading the certificates is most of the cost of a client.
        return HttpClient(base_url=self.url, timeout=timeout, verify=False)

    def list_processes(self):
        return [self._process, *self._process.children(recursive=True)]

    def list_workers(self):
        """Return the workers, without their supervisor and multiprocessing's resource tracker."""
        workers = []
        for child in self._process.children(recursive=True):
            with suppress(psutil.Error):
                if "--multiprocessing-fork" in child.cmdline() and not child.children():
                    workers.append(child)
        return workers

    def get_supervised_process(self):
        """Return the current server under `RESTARTER_MODULE`. It leads its process group."""
        [process] = self._process.children()
        return process

    def measure_resident_bytes(self):
        total_bytes = 0
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                total_bytes += process.memory_info().rss
        return total_bytes


def kill_process_group(leader):
    os.killpg(leader.pid, signal.SIGKILL)


@contextmanager
def run_server(directory, module="shapeseek", **settings):
    """Run `serve` with one worker. `directory` holds its data, temporary files and log.

    A setting of None keeps the product's default.
    """
    settings = {"data": directory / "data", "port": 0, "workers": 1} | settings
    temporary_directory = directory / "tmp"
    temporary_directory.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "TMPDIR": str(temporary_directory)}
    for name, value in settings.items():
        if value is not None:
            environment[f"SHAPESEEK_{name.upper()}"] = str(value)
    command = [sys.executable, "-m", module, "serve"]
    log_path = directory / "log"
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(
            command, stdout=log_file, stderr=log_file, env=environment, cwd=REPOSITORY_ROOT
        ) as popen,
    ):
        server = Server(popen, settings["data"], log_path)
        try:
            server.wait_for_start()
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in server.list_processes():
                    process.kill()


@contextmanager
def run_limited_server(directory):
    """Run a server with limits on the memory of a process, and the pixels and time of a page."""
    with run_server(
        directory, max_pixels=MAX_PAGE_PIXELS, page_seconds=REQUEST_TIMEOUT_SECONDS
    ) as server:
        for process in server.list_processes():
            process.rlimit(psutil.RLIMIT_DATA, (MAX_PROCESS_BYTES, MAX_PROCESS_BYTES))
        yield server
