"""A file store opens only with its own database."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from shapeseek.core.errors import ConflictError
from shapeseek.core.settings import Settings
from shapeseek.services.admin.api_keys import ApiKeyRequest, create_key
from shapeseek.services.admin.backup import create_backup, restore_backup
from shapeseek.services.admin.integrity_check import check_integrity
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage import tables
from tests.clients import run_command
from tests.images import draw_block


def ignore_progress(*_):
    pass


def start_with_images(start, **settings):
    api = start(background=False, **settings)
    api.create_collection("shapes")
    for index in range(3):
        api.add(draw_block(10 + index, 20), id=index)
    for path in list_originals(api):
        os.utime(path, (0, 0))  # older than an upload in progress
    return api


def list_originals(api):
    return sorted(api.service.settings.data.glob("files/*/?/*"))


def remove_binding(api):
    """Leave the installation as a release without store IDs wrote it."""
    (api.service.settings.data / "files/store-id").unlink(missing_ok=True)
    with api.service.database.begin_write() as connection:
        connection.execute(tables.secrets.delete().filter_by(name="store-id"))


@pytest.mark.parametrize("is_bound", [True, False])
def test_remove_strays_with_empty_database_deletes_nothing(start, postgresql_url, is_bound):
    api = start_with_images(start)
    if not is_bound:
        remove_binding(api)
    arguments = ("check", "--remove-strays", "--data", api.service.settings.data)
    result = run_command(*arguments, status=1, SHAPESEEK_DATABASE_URL=postgresql_url)
    assert "SHAPESEEK_DATABASE_URL" in result.stderr
    assert len(list_originals(api)) == 3


@pytest.mark.parametrize("is_bound", [True, False])
def test_store_with_other_populated_database_is_refused(start, postgresql_url, tmp_path, is_bound):
    first = start_with_images(start)
    second = start_with_images(start, data=tmp_path / "other", database_url=postgresql_url)
    if not is_bound:
        remove_binding(first)
        remove_binding(second)
    with pytest.raises(ConflictError, match="file store"):
        start(database_url=postgresql_url)


def test_other_directory_before_first_upload_is_refused(start, postgresql_url, tmp_path):
    start(background=False, database_url=postgresql_url)
    with pytest.raises(ConflictError, match="is not the one that this database uses"):
        start(data=tmp_path / "other", database_url=postgresql_url)


def test_unbound_database_adopts_directory_with_most_originals(start, postgresql_url, tmp_path):
    api = start_with_images(start, database_url=postgresql_url)
    remove_binding(api)
    original = list_originals(api)[0]
    misplaced = tmp_path / "other" / original.relative_to(tmp_path / "data")
    misplaced.parent.mkdir(parents=True)
    original.rename(misplaced)
    with pytest.raises(ConflictError, match="file store"):
        start(data=tmp_path / "other", database_url=postgresql_url)
    start(background=False, database_url=postgresql_url)
    assert (tmp_path / "data/files/store-id").exists()


def test_key_and_list_commands_in_other_directory_succeed(start, postgresql_url, tmp_path):
    start_with_images(start, database_url=postgresql_url)
    with StorageContext(Settings(data=tmp_path / "other", database_url=postgresql_url)) as other:
        assert create_key(other, ApiKeyRequest(owner="ada"))
        assert other.list_collection_sizes()[0]["images"] == 3


def test_marker_without_committed_row_is_adopted(start, postgresql_url):
    api = start(background=False, database_url=postgresql_url)
    with api.service.database.begin_write() as connection:
        connection.execute(tables.secrets.delete().filter_by(name="store-id"))
    assert start(background=False, database_url=postgresql_url).create_collection("shapes")


def test_concurrent_first_starts_all_bind(database_url, tmp_path):
    def list_files(_):
        with StorageContext(Settings(data=tmp_path, database_url=database_url)) as storage:
            return list(storage.files.list_files())

    with (
        StorageContext(Settings(data=tmp_path, database_url=database_url)),
        ThreadPoolExecutor(4) as executor,
    ):
        assert list(executor.map(list_files, range(4))) == [[]] * 4


def test_sqlite_with_deleted_files_directory_still_opens(start, tmp_path):
    start_with_images(start)
    shutil.rmtree(tmp_path / "data/files")
    issues = list(check_integrity(start(background=False).service, ignore_progress))
    assert issues[0].text.startswith("Missing files: 3")


def test_restore_over_own_store_unbinds_previous_database(start, postgresql_url, tmp_path):
    create_backup(start_with_images(start).service, tmp_path / "backup", ignore_progress)
    with StorageContext(Settings(data=tmp_path / "data", database_url=postgresql_url)) as target:
        restore_backup(target, tmp_path / "backup", ignore_progress)
    with pytest.raises(ConflictError, match="belongs to another database"):
        start()


def test_restore_over_unrelated_store_is_refused(start, postgresql_url, tmp_path):
    create_backup(start_with_images(start).service, tmp_path / "backup", ignore_progress)
    start_with_images(start, data=tmp_path / "other")
    with (
        StorageContext(Settings(data=tmp_path / "other", database_url=postgresql_url)) as target,
        pytest.raises(ConflictError, match="belongs to another database"),
    ):
        restore_backup(target, tmp_path / "backup", ignore_progress)


def test_remove_strays_keeps_originals_of_unknown_collection(start):
    api = start_with_images(start)
    with api.service.database.begin_write() as connection:
        connection.execute(tables.collections.delete())
    [issue] = check_integrity(api.service, ignore_progress, remove_strays=True)
    assert not issue.is_repaired
    assert len(list_originals(api)) == 3


def test_remove_strays_with_outdated_database_keeps_newer_originals(start):
    api = start_with_images(start)
    with api.service.database.begin_write() as connection:
        connection.execute(tables.images.delete().filter_by(id="2"))
        connection.execute(tables.images.update().values(created=1000))
    for path in list_originals(api):
        os.utime(path, (2000, 2000))
    [issue] = check_integrity(api.service, ignore_progress, remove_strays=True)
    assert not issue.is_repaired
    assert len(list_originals(api)) == 3


def test_remove_strays_deletes_original_of_interrupted_upload(start):
    api = start_with_images(start)
    with api.service.database.begin_write() as connection:
        connection.execute(tables.images.delete().filter_by(id="0"))
    [issue] = check_integrity(api.service, ignore_progress, remove_strays=True)
    assert issue.is_repaired
    assert len(list_originals(api)) == 2
