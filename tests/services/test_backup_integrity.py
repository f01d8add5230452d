"""Backups and restores report corrupt files, revoke keys, and leave no copy of the database."""

import hashlib
import tarfile
from pathlib import Path

import pytest

from shapeseek.core.settings import Settings
from shapeseek.services.admin.api_keys import ApiKeyRequest, create_key, revoke_key
from shapeseek.services.admin.backup import create_backup, restore_backup
from shapeseek.services.admin.integrity_check import check_integrity
from shapeseek.services.context.storage_context import StorageContext
from tests.clients import assert_status, run_command
from tests.images import draw_block

RELEASED_DATA = Path(__file__).parents[1] / "storage/formats/0002.tar.xz"


def ignore_progress(*_):
    pass


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def source(start):
    api = start(background=False)
    api.create_collection("shapes")
    api.add(draw_block(10, 20), id="plain")
    api.add(draw_block(12, 20), id="masked", mask=draw_block(12, 20))
    assert_status(
        api.send_form(
            "/v1/collections/c/searches", image=draw_block(9, 20), mask=draw_block(9, 20)
        ),
        201,
    )
    return api


@pytest.fixture
def target(tmp_path):
    with StorageContext(Settings(data=tmp_path / "restored")) as storage:
        yield storage


@pytest.mark.parametrize(
    ("pattern", "owner"),
    [
        (f"{'?' * 16}/?/{'?' * 32}", "image"),
        (f"{'?' * 16}/?/*.mask", "image 'masked'"),
        ("searches/?/*.0", "example 0 of saved search"),
        ("searches/?/*.0.mask", "example 0 of saved search"),
    ],
)
def test_flipped_bit_is_reported_by_backup_restore_and_check(
    source, target, tmp_path, pattern, owner
):
    flip_bit(next((tmp_path / "data/files").glob(pattern)))
    [message] = create_backup(source.service, tmp_path / "backup", ignore_progress)
    assert message.startswith(f"A file of {owner}")
    assert message.endswith("is corrupt.")
    assert restore_backup(target, tmp_path / "backup", ignore_progress).faults == [message]
    assert len(list(target.files.list_files())) == 5
    [issue] = check_integrity(source.service, ignore_progress)
    assert not issue.is_repaired
    assert "PUT" not in issue.text


def test_backup_command_with_flipped_bit_exits_nonzero(source, tmp_path):
    flip_bit(next(tmp_path.glob(f"data/files/{'?' * 16}/?/*.mask")))
    result = run_command("backup", tmp_path / "backup", "--data", tmp_path / "data", status=1)
    assert "A file of image 'masked' in collection 'c' is corrupt." in result.stderr
    assert (tmp_path / "backup/SHA256SUMS").exists()


def test_restore_revokes_keys_and_keeps_authentication_required(source, target, start, tmp_path):
    key_id, key = create_key(source.service, ApiKeyRequest(owner="ada", role="admin"))
    create_backup(source.service, tmp_path / "backup", ignore_progress)
    revoke_key(source.service, key_id)
    assert restore_backup(target, tmp_path / "backup", ignore_progress).revoked_key_count == 1
    api = start(data=target.settings.data, background=False)
    assert api.get("/v1/collections").status_code == 401
    assert api.get("/v1/collections", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    _, new_key = create_key(target, ApiKeyRequest(owner="ada"))
    assert api.get("/v1/collections", headers={"Authorization": f"Bearer {new_key}"}).is_success


def extract_released_backup(directory):
    """Lay out the released data directory as a backup, and return its path."""
    with tarfile.open(RELEASED_DATA) as archive:
        archive.extractall(directory, filter="data")
    backup = directory / "data"
    lines = [
        f"{hashlib.sha256(data).hexdigest()}  {path.relative_to(backup)}\n"
        for path, data in read_tree(backup).items()
    ]
    (backup / "SHA256SUMS").write_text("".join(lines))
    return backup


@pytest.mark.parametrize("is_released_format", [False, True])
def test_restore_in_progress_has_no_named_database_copy(
    source, target, tmp_path, is_released_format
):
    if is_released_format:
        backup = extract_released_backup(tmp_path / "released")
    else:
        backup = tmp_path / "backup"
        create_backup(source.service, backup, ignore_progress)
    backup_files = read_tree(backup)
    databases = set()

    def find_databases(*_):
        files = read_tree(target.settings.data)
        databases.update(path for path, data in files.items() if data.startswith(b"SQLite format"))

    assert restore_backup(target, backup, find_databases).faults == []
    assert databases == {target.settings.data / "shapeseek.db"}
    assert read_tree(backup) == backup_files
    assert any(collection["images"] for collection in target.list_collection_sizes())


def test_saved_search_of_stored_example_is_checked_and_restored(source, target, tmp_path):
    assert_status(source.send_form("/v1/collections/c/searches", like="plain"), 201)
    assert not list(check_integrity(source.service, ignore_progress))
    assert create_backup(source.service, tmp_path / "backup", ignore_progress) == []
    assert restore_backup(target, tmp_path / "backup", ignore_progress).faults == []
    assert any(name.endswith(".vectors") for name, _ in target.files.list_files())
