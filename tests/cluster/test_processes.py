"""Two replicas and a worker, as real processes on PostgreSQL and SeaweedFS."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx

from shapeseek.core.settings import Settings
from shapeseek.imaging.io.encode import encode_png
from shapeseek.storage.files.factory import open_file_store
from tests.clients import assert_problem, assert_status, build_command, start_server, wait_until
from tests.images import draw_block
from tests.importers.file_trees import create_zip

API_KEY = "a-long-key-for-the-tests"


@contextmanager
def start_worker(directory, environment):
    command = build_command("worker", "--data", directory)
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def encode_block(index):
    return encode_png(draw_block(2 + index % 50, 2 + index // 50))


def test_cluster_with_killed_worker_stays_consistent_and_finishes_import(
    tmp_path, postgresql_url, files_url
):
    environment = {
        "SHAPESEEK_DATABASE_URL": postgresql_url,
        "SHAPESEEK_FILES_URL": files_url,
        "SHAPESEEK_API_KEY": API_KEY,
        "SHAPESEEK_JOBS": "false",
        "SHAPESEEK_WORKERS": "1",
        "SHAPESEEK_SNAPSHOT_REGIONS": "100",
    }
    files = open_file_store(Settings(files_url=files_url))
    with ExitStack() as stack, ThreadPoolExecutor(4) as executor:

        def start_replica(name):
            command = build_command("serve", "--data", tmp_path / name)
            _, api, _ = stack.enter_context(start_server(command, **environment))
            api.headers["Authorization"] = f"Bearer {API_KEY}"
            return api

        first, second = executor.map(start_replica, "ab")  # they race to create the tables
        first.create_collection("shapes", descriptors=["cch"])
        list(executor.map(lambda index: assert_read_after_write(index, first, second), range(40)))
        assert sorted(map(int, first.search_ids(image=encode_block(0), k=100))) == list(
            range(0, 40, 2)
        )
        assert len(list(files.list_files())) == 20
        assert_link_opens_on_other_replica(first, second)

        archive = create_zip({f"{index}.png": encode_block(index) for index in range(100, 250)})
        job = assert_status(first.send_form("/v1/collections/c/imports", archive=archive), 202)

        def get_job():
            return assert_status(second.get(f"/v1/jobs/{job['id']}"))

        with start_worker(tmp_path / "killed", environment) as killed:
            assert get_job()["state"] == "queued"  # the replicas run no jobs
            wait_until(lambda: len(second.search_ids(image=encode_block(0), k=100)) > 25)
            killed.kill()
        assert get_job()["state"] == "running"
        with start_worker(tmp_path / "successor", environment) as successor:
            finished_job = second.wait_for_job(job)
            assert finished_job["state"] == "done"
            assert finished_job["result"]["repeat"] > 0
            assert finished_job["result"]["repeat"] + finished_job["result"]["added"] == 150
            wait_until(lambda: any("/snapshots/" in name for name, _ in files.list_files()))
            for api in (first, second):
                assert api.wait_until_idle()["images"] == 170
                assert len(api.search_ids(image=encode_block(0), k=1000)) == 170
            assert_read_after_write(41, first, second)
            successor.terminate()
            assert successor.wait(60) == 0

        assert_status(second.delete("/v1/collections/c"), 204)
        assert_problem(first.get("/v1/collections/c"), 404, "no-such-collection")
        assert not list(files.list_files())
    assert not list(tmp_path.glob("*/files"))


def assert_read_after_write(index, *replicas):
    """Write to one replica and immediately read from the other. An odd `index` is then deleted."""
    writer, reader = replicas if index % 4 < 2 else reversed(replicas)
    writer.add(encode_block(index), id=index)
    assert str(index) in reader.search_ids(image=encode_block(index), k=1000)
    assert reader.get(f"/v1/collections/c/originals/{index}").content == encode_block(index)
    assert_status(reader.patch(f"/v1/collections/c/images/{index}", json={"label": f"l{index}"}))
    assert writer.search_ids(image=encode_block(0), filter={"label": f"l{index}"}) == [str(index)]
    if index % 2:
        assert_status(writer.delete(f"/v1/collections/c/images/{index}"), 204)
        assert str(index) not in reader.search_ids(image=encode_block(index), k=1000)


def assert_link_opens_on_other_replica(first, second):
    [hit] = first.search_hits(image=encode_block(0), filter={"id": "4"})
    link = second.base_url.join(httpx.URL(hit["links"]["original"]).raw_path.decode())
    assert httpx.get(link, trust_env=False).content == encode_block(4)
    assert httpx.get(link.copy_with(query=None), trust_env=False).status_code == 401
