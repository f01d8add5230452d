"""Migration from a data directory to PostgreSQL and S3."""

from unittest.mock import Mock

import pytest

from shapeseek.core.errors import ConflictError, UnavailableError
from shapeseek.core.settings import Settings
from shapeseek.services.admin.storage_migration import migrate_storage
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.files.base import read_file
from shapeseek.storage.files.s3 import S3FileStore
from shapeseek.storage.repositories import collections
from tests.clients import assert_status, run_command
from tests.images import draw_block


@pytest.fixture
def source(start):
    api = start(background=False)
    api.create_collection("defects", descriptors=["cch"])
    for index in range(4):
        image = draw_block(10, 10 + 8 * index)
        metadata = {"coil": "é", "width": 1e22 / 3 * index}
        api.add(image, mask=image, id=index, document="d", metadata=metadata)
    assert_status(api.delete("/v1/collections/c/images/3"), 204)
    return api


@pytest.fixture
def target(tmp_path, workers, postgresql_url, files_url):
    settings = Settings(data=tmp_path / "new", database_url=postgresql_url, files_url=files_url)
    with ServiceContext(settings, workers) as service:
        yield service


def run_migration(source, target):
    return migrate_storage(source.service, target, lambda done_count, total: None)


def test_move_command_copies_rows_and_files(postgresql_url, files_url, source, start):
    arguments = "move", "--data", source.service.settings.data
    assert (
        "SHAPESEEK_FILES_URL"
        in run_command(*arguments, status=1, SHAPESEEK_DATABASE_URL=postgresql_url).stderr
    )
    result = run_command(
        *arguments, SHAPESEEK_DATABASE_URL=postgresql_url, SHAPESEEK_FILES_URL=files_url
    )
    assert "verified" in result.stdout
    migrated = start(database_url=postgresql_url, files_url=files_url)
    assert migrated.search_hits(like=0) == source.search_hits(like=0)
    for path in ("originals/1", "masks/1"):
        expected, actual = (api.get(f"/v1/collections/c/{path}") for api in (source, migrated))
        assert actual.status_code == 200
        assert actual.content == expected.content
    migrated.add(draw_block(9, 9), mask=draw_block(9, 9), id="later")  # needs the key sequences
    assert sorted(migrated.search_ids(like=0)) == ["1", "2", "later"]


def test_move_after_interruption_can_be_repeated(source, target, monkeypatch):
    def put_one(store, files, put=S3FileStore.put):
        if list(target.files.list_files()):
            raise UnavailableError("files-unavailable", "", "")
        put(store, files)

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        for constant in ("_THREAD_COUNT", "_BATCH_SIZE"):
            patch.setattr(f"shapeseek.storage.files.file_copy.{constant}", 1)
        patch.setattr(S3FileStore, "put", put_one)
        run_migration(source, target)
    assert run_migration(source, target) == []
    assert run_migration(source, target) == []
    assert len(list(target.files.list_files())) == 6


def test_move_verifies_copies_and_opens_each_file_once(source, target, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="differs from"):
        put = S3FileStore.put
        patch.setattr(
            S3FileStore, "put", lambda store, files: put(store, dict.fromkeys(files, b"truncated"))
        )
        run_migration(source, target)
    open_spy = Mock(wraps=source.service.files.open)
    monkeypatch.setattr(source.service.files, "open", open_spy)
    assert run_migration(source, target) == []
    assert open_spy.call_count == 6


def test_second_move_repairs_files_and_reports_table_differences(source, target):
    run_migration(source, target)
    name, _ = next(target.files.list_files())
    target.files.put({name: b"other"})
    assert run_migration(source, target) == []
    assert read_file(target.files, name) == read_file(source.service.files, name)
    for service in (source.service, target):
        service.files.delete(name)
    [message] = run_migration(source, target)
    assert message.endswith("is missing.")
    with target.database.begin_write() as connection:
        connection.exec_driver_sql("UPDATE vectors SET data = 'other'")
    with pytest.raises(ConflictError, match="The table vectors"):
        run_migration(source, target)


def test_move_with_running_server_or_used_target_is_refused(source, target):
    with source.service.acquire_server_lock(), pytest.raises(ConflictError, match="Another server"):
        run_migration(source, target)
    target.files.put({"foreign/file": b""})
    with pytest.raises(ConflictError, match="other files"):
        run_migration(source, target)
    with target.database.begin_write() as connection:
        collections.create_collection(connection, "foreign", "shapes", {})
    with pytest.raises(ConflictError, match=r"already \w+ collections"):
        run_migration(source, target)
    assert [name for name, _ in target.files.list_files()] == ["foreign/file"]


def test_move_with_corrupt_original_reports_it(source, target):
    next(source.service.settings.data.glob("files/*/?/*")).write_bytes(b"corrupt")
    [message] = run_migration(source, target)
    assert message.endswith("in collection 'c' is corrupt.")


def test_second_move_with_corrupt_source_keeps_intact_target(source, target):
    run_migration(source, target)
    name, _ = next(target.files.list_files())
    expected = read_file(target.files, name)
    (source.service.settings.data / "files" / name).write_bytes(b"corrupt")
    assert run_migration(source, target) == []
    assert read_file(target.files, name) == expected


def test_moved_database_without_files_url_refuses_source_directory(source, target, start):
    run_migration(source, target)
    with pytest.raises(ConflictError, match="belongs to another database"):
        start(database_url=target.settings.database_url)


def test_moved_bucket_with_empty_database_is_refused(source, target, start, tmp_path):
    run_migration(source, target)
    with pytest.raises(ConflictError, match="belongs to another database"):
        start(data=tmp_path / "other", files_url=target.settings.files_url)
