"""Backup, restore and check."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest

from shapeseek.background.pending_work import run_pending_work
from shapeseek.core.errors import ConflictError, InvalidInputError
from shapeseek.core.settings import Settings
from shapeseek.services.admin.api_keys import ApiKeyRequest, create_key
from shapeseek.services.admin.backup import create_backup, restore_backup
from shapeseek.services.admin.integrity_check import check_integrity
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage import tables
from tests.clients import assert_status, run_command
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"


def ignore_progress(*_):
    pass


def populate_collection(api):
    api.create_collection("shapes")
    for index in range(14):
        api.add(
            draw_block(5 + index, 20),
            id=index,
            label="wide",
            document=f"d{index // 2}",
            metadata={"n": index},
        )
    assert_status(api.delete(f"{COLLECTION_URL}/images/13"), 204)
    api.wait_until_idle()
    return api


def read_content(api):
    images = [
        image | {"links": None}
        for image in assert_status(api.get(f"{COLLECTION_URL}/images"))["images"]
    ]
    originals = [api.get(f"{COLLECTION_URL}/originals/{image['id']}").content for image in images]
    return (
        images,
        originals,
        [(hit["id"], hit["score"]) for hit in api.search_hits(image=draw_block(9, 20))],
    )


def list_stored_files(api):
    paths = api.service.settings.data.glob("files/*/**/*")
    return sorted(path for path in paths if path.is_file())


def list_issues(api, **options):
    return list(check_integrity(api.service, ignore_progress, **options))


@pytest.mark.parametrize("direction", ["from", "into"])
def test_restore_across_databases_gives_same_content(start, database_url, tmp_path, direction):
    source = populate_collection(start(database_url=database_url if direction == "from" else None))
    _, secret = create_key(source.service, ApiKeyRequest(owner="a", role="admin"))
    key = {"Authorization": f"Bearer {secret}"}
    source.headers.update(key)
    assert create_backup(source.service, tmp_path / "backup", ignore_progress) == []
    target = {
        "data": tmp_path / "new",
        "database_url": database_url if direction == "into" else None,
    }
    empty = start(background=False, **target)
    assert (
        restore_backup(empty.service, tmp_path / "backup", ignore_progress, keep_keys=True).faults
        == []
    )
    restored = start(**target)
    assert restored.get(COLLECTION_URL).status_code == 401
    restored.headers.update(key)
    assert read_content(restored) == read_content(source)
    assert not list_issues(restored)
    restored.add(draw_block(30, 20), id="next")
    # The key of the deleted image is not reused.
    with restored.service.database.begin_read_committed() as connection:
        assert connection.execute(tables.images.select().filter_by(id="next")).one().key == 15
    with pytest.raises(ConflictError, match=r"already \w+ collections"):
        restore_backup(restored.service, tmp_path / "backup", ignore_progress)


def test_backup_with_concurrent_writes_is_consistent(api, start, tmp_path, monkeypatch):
    populate_collection(api)
    writes = [
        lambda: assert_status(
            api.send_form(f"{COLLECTION_URL}/images/1", "PUT", image=draw_block(7, 7))
        ),
        lambda: [
            assert_status(api.delete(f"{COLLECTION_URL}/images/{index}"), 204)
            for index in range(2, 12)
        ],
    ]
    open_file = api.service.files.open
    lock = threading.Lock()

    def open_after_writes(name):
        with lock:
            while writes:
                writes.pop()()
        return open_file(name)

    monkeypatch.setattr(api.service.files, "open", open_after_writes)
    assert create_backup(api.service, tmp_path / "backup", ignore_progress) == []
    restore_backup(
        start(data=tmp_path / "new", background=False).service, tmp_path / "backup", ignore_progress
    )
    restored = start(data=tmp_path / "new")
    assert read_content(restored)[:2] == read_content(api)[:2]
    assert len(list_stored_files(restored)) == 3


def test_restore_corrupt_backup_stores_nothing(sqlite_client, start, tmp_path):
    populate_collection(sqlite_client)
    list_stored_files(sqlite_client)[0].unlink()
    assert len(create_backup(sqlite_client.service, tmp_path / "backup", ignore_progress)) == 1
    with pytest.raises(ConflictError):
        create_backup(sqlite_client.service, tmp_path / "backup", ignore_progress)
    next(path for path in (tmp_path / "backup/files").rglob("*") if path.is_file()).write_bytes(
        b"corrupt"
    )
    restored = start(data=tmp_path / "new", background=False)
    for directory, expected_message in (("backup", "damaged"), ("data", "no finished backup")):
        with pytest.raises(InvalidInputError, match=expected_message):
            restore_backup(restored.service, tmp_path / directory, ignore_progress)
    assert not list_stored_files(restored)


def test_restore_over_original_files_does_not_rewrite_them(start, postgresql_url, tmp_path):
    source = populate_collection(start())
    create_backup(source.service, tmp_path / "backup", ignore_progress)
    before = {path: path.stat().st_mtime_ns for path in list_stored_files(source)}
    with StorageContext(Settings(data=tmp_path / "data", database_url=postgresql_url)) as target:
        assert restore_backup(target, tmp_path / "backup", ignore_progress).faults == []
    restored = start(database_url=postgresql_url, background=False)
    assert {path: path.stat().st_mtime_ns for path in list_stored_files(restored)} == before


def test_check_corrupt_snapshot_model_is_repaired(start):
    api = start(background=False, snapshot_regions=4)
    api.create_collection("shapes")
    for index in range(13):
        api.add(draw_block(5 + index, 20), id=index)
    run_pending_work(api.service, "c", JobProgress())
    assert api.service.get_collection("c").snapshot
    with api.service.database.begin_write() as connection:
        connection.execute(tables.models.update().values(data=b"PK\3\4 corrupt"))
    restored = start(background=False)
    assert [repaired for repaired, _ in list_issues(restored)] == [True]
    assert restored.search_ids(image=draw_block(9, 20))[0] == "4"


def test_check_missing_vectors_and_corrupt_model_are_repaired(api):
    before = read_content(populate_collection(api))
    assert not list_issues(api)
    with api.service.database.begin_write() as connection:
        connection.execute(tables.vectors.delete().filter_by(region_key=3))
        connection.execute(tables.models.update().values(data=b"PK\3\4 corrupt"))
    assert [repaired for repaired, _ in list_issues(api)] == [True, True]
    api.wait_until_idle()
    assert not list_issues(api)
    assert read_content(api) == before


def test_check_missing_corrupt_and_orphaned_files_are_reported(api):
    populate_collection(api)
    missing, corrupt, *_ = list_stored_files(api)
    orphan = missing.rename(missing.with_name("orphan"))
    os.utime(orphan, (0, 0))
    corrupt.write_bytes(b"corrupt")
    recent = missing.with_name("in-progress")
    recent.touch()
    texts = "\n".join(text for repaired, text in list_issues(api) if not repaired)
    for expected_text in ("Missing files: 1", "Orphaned files: 1", "is missing", "does not match"):
        assert texts.count(expected_text) == 1
    assert orphan.exists()
    list_issues(api, remove_strays=True)
    assert recent.exists()
    assert not orphan.exists()


def test_admin_commands_back_up_restore_and_detect_corruption(sqlite_client, tmp_path):
    populate_collection(sqlite_client)
    data, backup, restored = (tmp_path / name for name in ("data", "backup", "new"))
    assert "no installation" in run_command("backup", backup, "--data", restored, status=1).stderr
    key = run_command("keys", "create", "ada", "--collection", "c", "--data", data).stdout.strip()
    assert assert_status(sqlite_client.get("/v1/me", headers={"Authorization": f"Bearer {key}"}))
    run_command("keys", "revoke", key.split("_")[1], "--data", data)
    run_command("backup", backup, "--data", data)
    run_command("restore", backup, "--data", restored)
    key_listing = run_command("keys", "list", "--data", restored).stdout
    assert "ada" in key_listing
    assert key_listing.count("+00:00") == 2
    assert key not in key_listing
    assert "All is in order" in run_command("check", "--data", restored).stdout
    with closing(sqlite3.connect(restored / "shapeseek.db")) as database:
        [page] = database.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'images'"
        ).fetchone()
    with (restored / "shapeseek.db").open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"bad" * 100)
    result = run_command("check", "--data", restored, status=1)
    assert "database is damaged" in result.stdout + result.stderr
