"""Imports as jobs and from the command line: failures, limits, cancelling and resuming."""

import json
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

from shapeseek.importers.discovery import build_import_plan
from shapeseek.services.collections.image_storage import store_images
from shapeseek.services.imports.archive_job import run_archive_import_job
from shapeseek.services.jobs.management import cancel_job
from shapeseek.services.jobs.runner import JobProgress, run_job
from tests.clients import (
    assert_problem,
    assert_status,
    build_command,
    run_command,
    start_server,
    wait_until,
)
from tests.images import draw_block
from tests.importers.file_trees import create_tar, create_zip, import_files, write_files

IMPORTS_URL = "/v1/collections/c/imports"
MANY_IMAGES = {f"{index}.png": draw_block(2 + index % 50, 2 + index // 50) for index in range(400)}


def list_uploads(api):
    return list(api.service.settings.data.glob("files/*/imports/*"))


def test_import_job_invalid_files_fail_individually(api, tmp_path):
    files = {
        "good.png": draw_block(9, 9),
        "bad.png": b"not an image",
        "blank.png": draw_block(0, 0),
    }
    files |= {
        "notes.md": "# Notes",
        "../outside.png": draw_block(9, 9),
        "/absolute.png": draw_block(9, 9),
    }
    report, images = import_files(api, files, create_tar, profile="shapes")
    assert list(images) == ["good.png"]
    outcomes = dict.fromkeys(files, "failed") | {"good.png": "added", "notes.md": "ignored"}
    assert {file: line["outcome"] for file, line in report.items()} == outcomes
    assert not list(tmp_path.rglob("outside.png"))
    assert wait_until(lambda: not list_uploads(api))


@pytest.mark.parametrize(("is_handed_off", "expected_count"), [(True, 1), (False, 2)])
def test_import_job_for_new_collection_reuses_unpacked_archive(
    start, monkeypatch, is_handed_off, expected_count
):
    plans = []

    def record_plan(*arguments):
        plans.append(build_import_plan(*arguments))
        return plans[-1]

    monkeypatch.setattr("shapeseek.services.imports.archive_job.build_import_plan", record_plan)
    api = start()
    if not is_handed_off:  # as when the job starts late, or in another process
        monkeypatch.setattr(api.service.job_handoffs, "take_value", lambda *_: None)
    _, images = import_files(api, {"a.png": draw_block(9, 9)}, profile="shapes")
    monkeypatch.undo()
    assert list(images) == ["a.png"]
    assert len(plans) == expected_count


def test_import_job_manifest_path_outside_archive_is_not_read(sqlite_client, tmp_path):
    write_files(tmp_path, {"private.png": draw_block(9, 9)})
    table = f"file\n{tmp_path}/private.png\n../private.png\na.png"
    report, images = import_files(
        sqlite_client, {"manifest.csv": table, "a.png": draw_block(9, 20)}
    )
    assert list(images) == ["a.png"]
    assert "no file" in report["manifest.csv line 2"]["detail"]


@pytest.mark.parametrize("pack", [create_zip, create_tar])
def test_import_route_oversized_or_invalid_archive_is_refused(start, pack):
    api = start(max_archive_bytes=100_000, max_archive_files=3)
    assert "expands" in assert_problem(
        api.send_form(IMPORTS_URL, archive=pack({"a": bytes(200_000)})), 413, "too-large"
    )
    assert "files" in assert_problem(
        api.send_form(IMPORTS_URL, archive=pack(dict.fromkeys("abcd", b""))), 413, "too-large"
    )
    assert_problem(api.send_form(IMPORTS_URL, archive=pack(MANY_IMAGES)[:60]), 422, "damaged-file")
    assert_problem(api.send_form(IMPORTS_URL, archive=b"hello"), 415, "not-an-archive")
    assert_problem(api.send_form(IMPORTS_URL, archive="/some/path.zip"), 422, "invalid-request")
    assert assert_status(api.get("/v1/collections"))["collections"] == []


def run_import_job(api, job):
    run_job(api.service, job["id"], {"import": run_archive_import_job}, JobProgress())


def list_stored_ids(api):
    return {
        image["id"]
        for image in assert_status(api.get("/v1/collections/c/images?limit=1000"))["images"]
    }


def list_reported_files(api, job):
    return {
        line["file"]
        for line in assert_status(api.get(f"/v1/jobs/{job['id']}/report?limit=1000"))["files"]
    }


def call_after_first_commit(monkeypatch, callback):
    """Commits are serialized, and `callback` runs after the first, before it is reported."""
    lock = threading.Lock()
    callbacks = [callback]

    def store_and_call(*arguments):
        with lock:
            outcomes = store_images(*arguments)
            if callbacks:
                callbacks.pop()()
            return outcomes

    monkeypatch.setattr("shapeseek.services.imports.batch_ingestion.store_images", store_and_call)
    monkeypatch.setattr("shapeseek.services.imports.batch_ingestion._pop_until", take_one_item)


def take_one_item(queue, deadline):
    with suppress(IndexError):
        yield queue.popleft()


def test_import_job_when_cancelled_stops_and_reports_every_stored_image(start, monkeypatch):
    api = start(background=False)
    job = assert_status(
        api.send_form(IMPORTS_URL, archive=create_zip(MANY_IMAGES), profile="shapes"), 202
    )
    assert assert_status(api.get("/v1/collections/c"))["pending"]
    call_after_first_commit(monkeypatch, lambda: cancel_job(api.service, job["id"]))
    run_import_job(api, job)
    stored_ids = list_stored_ids(api)
    assert 0 < len(stored_ids) <= 6  # at most one commit for each thread was in progress
    assert list_reported_files(api, job) == stored_ids
    assert assert_status(api.get(f"/v1/jobs/{job['id']}"))["state"] == "cancelled"
    assert not list_uploads(api)


def test_import_job_when_resumed_and_cancelled_keeps_earlier_report_lines(start, monkeypatch):
    api = start(background=False)
    job = assert_status(
        api.send_form(IMPORTS_URL, archive=create_zip(MANY_IMAGES), profile="shapes"), 202
    )
    progress = JobProgress()
    call_after_first_commit(monkeypatch, progress.stop.set)
    run_job(api.service, job["id"], {"import": run_archive_import_job}, progress)
    assert assert_status(api.get(f"/v1/jobs/{job['id']}"))["total"] == len(MANY_IMAGES)
    progress = JobProgress()
    progress.stop.set()
    run_job(api.service, job["id"], {"import": run_archive_import_job}, progress)
    assert_status(api.delete(f"/v1/jobs/{job['id']}"))
    assert list_stored_ids(api)
    assert list_reported_files(api, job) == list_stored_ids(api)


def test_import_command_when_interrupted_reports_every_stored_image(sqlite_client, tmp_path):
    files = {f"{copy}/{name}": image for copy in "ab" for name, image in MANY_IMAGES.items()}
    directory = write_files(tmp_path / "in", files)
    report = tmp_path / "report.jsonl"
    arguments = (
        "import",
        "c",
        directory,
        "--report",
        report,
        "--data",
        sqlite_client.service.settings.data,
    )
    with subprocess.Popen(build_command(*arguments), preexec_fn=restore_sigint) as process:
        wait_until(lambda: sqlite_client.get("/v1/collections/c").json().get("images"))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    reported = {json.loads(line)["file"] for line in report.read_text().splitlines()}
    assert reported == list_stored_ids(sqlite_client)


def restore_sigint():
    """A shell starts background jobs with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


DATASET = {
    "test/pit/a.png": draw_block(9, 9),
    "ground_truth/pit/a_mask.png": draw_block(9, 9),
    "train/good/b.png": draw_block(9, 20),
}


def test_import_route_with_dry_run_describes_files_and_stores_nothing(sqlite_client):
    preview = assert_status(
        sqlite_client.send_form(IMPORTS_URL, archive=create_zip(DATASET), dry_run=True)
    )
    assert preview["profile"] == "defects"
    assert preview["new_collection"]
    assert "Labels from directories: pit (1), good (1)." in preview["inferred"]
    assert {line["file"]: line["detail"] for line in preview["files"]} == {
        "test/pit/a.png": "label 'pit', mask 'ground_truth/pit/a_mask.png'",
        "train/good/b.png": "label 'good', stored whole",
    }
    assert assert_status(sqlite_client.get("/v1/collections"))["collections"] == []
    assert not list_uploads(sqlite_client)


def test_import_route_with_dry_run_leaves_an_existing_collection_empty(sqlite_client):
    sqlite_client.create_collection("defects", good_label="ok")
    preview = assert_status(
        sqlite_client.send_form(IMPORTS_URL, archive=create_zip(DATASET), dry_run=True)
    )
    assert preview["files"][-1]["detail"] == "label 'ok', stored whole"
    assert assert_status(sqlite_client.get("/v1/collections/c/jobs"))["jobs"] == []
    assert not list_stored_ids(sqlite_client)


def test_import_command_with_dry_run_creates_no_data_directory(tmp_path):
    directory = write_files(tmp_path / "in", DATASET)
    output = run_command("import", "c", directory, "--dry-run", "--data", tmp_path / "data").stdout
    assert "would be created with the profile defects" in output
    assert "ground_truth/pit/a_mask.png for test/pit/a.png" in output
    assert not (tmp_path / "data").exists()


def test_import_command_after_kill_resumes(sqlite_client, tmp_path):
    data = sqlite_client.service.settings.data
    directory = write_files(tmp_path / "in", MANY_IMAGES)
    with subprocess.Popen(build_command("import", "c", directory, "--data", data)) as process:
        wait_until(lambda: sqlite_client.get("/v1/collections/c").json().get("images", 0) >= 20)
        process.kill()
    stored_count = assert_status(sqlite_client.get("/v1/collections/c"))["images"]
    assert (
        run_command("import", "c", directory, "--data", data).stdout
        == f"c: {400 - stored_count} added, {stored_count} there already\n"
    )
    assert len(sqlite_client.search_ids(image=draw_block(9, 9), k=1000)) == 400


def test_import_command_local_and_remote_give_same_output(tmp_path):
    files = {
        "wide/a.png": draw_block(9, 40),
        "tall/\x1b[31m.png": b"bad",
        "tall/b.png": draw_block(40, 9),
        "private.txt": "x",
    }
    directory = write_files(tmp_path / "in", files)
    report = tmp_path / "report.jsonl"
    with start_server(build_command("serve", "--data", tmp_path / "served")) as (_, api, _):
        for target_options in (("--data", tmp_path / "local"), ("--url", api.base_url)):
            preview = run_command(
                "import", "c", directory, "--dry-run", "--format", "images", *target_options
            )
            assert "would be created" in preview.stdout
            result = run_command(
                "import", "c", directory, "--report", report, *target_options, status=1
            )
            assert result.stdout.splitlines() == [
                "Created collection c with the profile shapes.",
                "c: 2 added, 1 failed, 1 ignored",
            ]
            assert "tall/?[31m.png" in result.stderr
            assert len(report.read_text().splitlines()) == 4
            table = run_command(
                "search", "c", directory / "tall/b.png", *target_options
            ).stdout.splitlines()
            assert table[1].split()[2] == "tall/b.png"
            hits = json.loads(
                run_command("search", "c", "--like", "tall/b.png", "--json", *target_options).stdout
            )["hits"]
            assert [hit["label"] for hit in hits] == ["wide"]
            assert (
                "no collection 'd'"
                in run_command("search", "d", "--like", "a", *target_options, status=1).stderr
            )


def test_import_job_duplicate_ids_are_stored_once(api):
    """The duplicates are in one commit, or in two concurrent commits."""
    rows = [f"{index}.png,{index % 2}" for index in range(12)]
    files = {f"{index}.png": draw_block(5 + index, 9) for index in range(12)}
    report, images = import_files(api, files | {"manifest.csv": "\n".join(["file,id", *rows])})
    assert sorted(images) == ["0", "1"]
    outcomes = [line["outcome"] for file, line in report.items() if file in files]
    assert outcomes.count("added") == 2
    assert outcomes.count("failed") == 10
    stored = api.service.settings.data.glob("files/*/?/*")
    assert len(list(stored)) == 2
