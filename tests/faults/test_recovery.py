"""Each injected fault gives a clear error or none, and the service recovers automatically."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from shapeseek.imaging.synthetic import generate_defect
from tests.clients import assert_problem, assert_status, wait_until
from tests.faults.servers import (
    RESTARTER_MODULE,
    get_rejection_code,
    kill_process_group,
    run_server,
)
from tests.faults.write_log import CONNECTION_LOST, WriteLog, search_all_regions
from tests.images import encode_image
from tests.importers.file_trees import create_zip
from tests.sizes import get_size, print_report

MIB = 2**20
# Each amount makes a different step of a write the first to fail.
FREE_BYTE_COUNTS = 0, 12 * 1024, 24 * 1024, 36 * 1024
SHUTDOWN_MODES = "fast", "immediate"
SNAPSHOT_REBUILD_WARNING = "will be rebuilt"


def assert_writes_succeed(write_log):
    with write_log.run_traffic():
        pass  # the block is entered only after writes have been acknowledged
    write_log.verify_stored_state()


@pytest.fixture
def small_disk(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", mount_point])
    if mount.returncode != 0:
        pytest.skip("no permission to mount a tmpfs")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)


def fill_disk(mount_point, free_bytes):
    """Write a file that leaves only `free_bytes` available, and return its path."""
    filler_path = mount_point / "filler"
    with filler_path.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(MIB))
    os.truncate(filler_path, filler_path.stat().st_size - free_bytes)
    return filler_path


def assert_import_waits_for_disk_space(api, mount_point):
    _, mask = generate_defect("pit", 0, 40)
    archive = create_zip({"a.bmp": encode_image(np.pad(mask, 700), "BMP")})  # 2 MiB when extracted
    filler_path = fill_disk(mount_point, free_bytes=MIB)
    api.create_collection("shapes", "existing")

    response = api.send_form("/v1/collections/new/imports", archive=archive)
    assert_problem(response, 503, "storage-full")

    job = assert_status(api.send_form("/v1/collections/existing/imports", archive=archive), 202)
    job_error = wait_until(lambda: assert_status(api.get(f"/v1/jobs/{job['id']}"))["error"])
    assert "no disk space" in job_error
    filler_path.unlink()
    assert api.wait_for_job(job)["result"] == {"added": 1}


def test_server_with_full_disk_rejects_writes_and_recovers(tmp_path, small_disk):
    with run_server(tmp_path, data=small_disk / "data") as server, server.create_client() as api:
        write_log = WriteLog(server)
        for iteration in range(get_size(quick=4, full=40)):
            free_bytes = FREE_BYTE_COUNTS[iteration % len(FREE_BYTE_COUNTS)]
            with write_log.run_traffic(until_failure=True):
                filler_path = fill_disk(small_disk, free_bytes)
            assert_status(search_all_regions(api))
            assert_status(api.get("/healthz"))
            write_log.verify_stored_state()
            filler_path.unlink()
        assert_writes_succeed(write_log)
        assert_import_waits_for_disk_space(api, small_disk)
        assert server.list_logged_errors() == []

    event_counts = write_log.count_events()
    print_report("Full disk", event_counts)
    assert write_log.get_rejection_codes() - {"database-unavailable"} == {"storage-full"}
    assert event_counts[CONNECTION_LOST] == 0


class PostgresqlCluster:
    """A PostgreSQL server that one test may stop and start."""

    def __init__(self, pg_ctl_path, directory):
        self._pg_ctl_path = pg_ctl_path
        self._directory = directory
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"

    def initialize(self):
        if self._user:
            shutil.chown(self._directory, self._user)
        self._run_pg_ctl("initdb", "-o", "-U postgres -A trust -E UTF8 --no-locale --no-sync")

    def start(self):
        options = f"-p {self._port} -k {self._directory} -c listen_addresses=127.0.0.1"
        self._run_pg_ctl("start", "-l", "log", "-o", options)

    def stop(self, mode, *, check=True):
        self._run_pg_ctl("stop", "-m", mode, check=check)

    def _run_pg_ctl(self, *arguments, check=True):
        command = [self._pg_ctl_path, "--silent", "-D", self._directory, *arguments]
        subprocess.run(command, user=self._user, cwd=self._directory, check=check)


@pytest.fixture
def postgresql_cluster():
    debian_paths = Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")
    pg_ctl_path = shutil.which("pg_ctl") or max(debian_paths, default=None)
    if not pg_ctl_path:
        pytest.skip("PostgreSQL's pg_ctl is not installed")
    with tempfile.TemporaryDirectory() as directory:
        cluster = PostgresqlCluster(pg_ctl_path, directory)
        cluster.initialize()
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop("immediate", check=False)


def test_server_after_database_restart_reconnects(tmp_path, postgresql_cluster):
    with (
        run_server(tmp_path, database_url=postgresql_cluster.url) as server,
        server.create_client() as api,
    ):
        write_log = WriteLog(server)
        for iteration in range(get_size(quick=2, full=20)):
            with write_log.run_traffic(until_failure=True):
                postgresql_cluster.stop(SHUTDOWN_MODES[iteration % len(SHUTDOWN_MODES)])
            assert_problem(search_all_regions(api), 503, "database-unavailable")
            wait_until(lambda: get_rejection_code(api.get("/healthz")) == "database-unavailable")
            assert_status(api.get("/livez"))
            postgresql_cluster.start()
            wait_until(lambda: api.get("/healthz").is_success)
            write_log.verify_stored_state()
        assert_writes_succeed(write_log)
        api.wait_until_idle()  # the background scheduler has also reconnected
        assert server.list_logged_errors() == []

    event_counts = write_log.count_events()
    print_report("PostgreSQL restarts", event_counts)
    assert write_log.get_rejection_codes() == {"database-unavailable"}
    assert event_counts[CONNECTION_LOST] == 0


def kill_worker_and_wait_for_replacement(server):
    [worker] = server.list_workers()
    worker.send_signal(signal.SIGKILL)
    wait_until(server.list_workers, lambda workers: workers not in ([], [worker]))


def test_server_with_killed_worker_replaces_it_and_fails_no_request(tmp_path):
    kill_count = get_size(quick=2, full=20)
    with run_server(tmp_path) as server:
        write_log = WriteLog(server)
        for _ in range(kill_count):
            with write_log.run_traffic():
                kill_worker_and_wait_for_replacement(server)
            write_log.verify_stored_state()
        assert server.read_log().count("Replacing a worker") == kill_count
        assert server.list_logged_errors() == []

    event_counts = write_log.count_events()
    print_report(f"{kill_count} killed workers", event_counts)
    assert write_log.get_rejection_codes() == set()
    assert event_counts[CONNECTION_LOST] == 0


def flip_middle_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def truncate_to_half(path):
    os.truncate(path, path.stat().st_size // 2)


FILE_CORRUPTIONS = [truncate_to_half, Path.unlink, flip_middle_bit]


def list_snapshot_paths(server):
    return set(server.data_directory.glob("files/*/snapshots/*"))


def get_ranking(api):
    hits = assert_status(search_all_regions(api))["hits"]
    return [(hit["region"], hit["score"]) for hit in hits]


def test_server_with_corrupt_snapshot_rebuilds_it_and_keeps_ranking(tmp_path):
    image_count = 6
    corruption_count = get_size(quick=2, full=len(FILE_CORRUPTIONS))
    with run_server(tmp_path, RESTARTER_MODULE, snapshot_regions=image_count) as server:
        with server.create_client() as api:
            api.create_collection("defects")
            for seed in range(image_count):
                image, mask = generate_defect("pit", seed, 48)
                api.add(image, mask=mask)
            api.wait_until_idle()
            expected = [(region_id, pytest.approx(score)) for region_id, score in get_ranking(api)]
        assert len(expected) == image_count

        for corrupt_file in FILE_CORRUPTIONS[:corruption_count]:
            corrupt_paths = list_snapshot_paths(server)
            warning_count = server.read_log().count(SNAPSHOT_REBUILD_WARNING)
            for path in corrupt_paths:
                corrupt_file(path)
            with server.create_client() as api:
                assert get_ranking(api) == expected  # the running server maps a private copy

            kill_process_group(server.get_supervised_process())
            server.wait_for_start()
            with server.create_client() as api:
                assert get_ranking(api) == expected
                assert server.read_log().count(SNAPSHOT_REBUILD_WARNING) > warning_count
                api.wait_until_idle()
                assert list_snapshot_paths(server) - corrupt_paths
                assert get_ranking(api) == expected
        assert server.list_logged_errors() == []
