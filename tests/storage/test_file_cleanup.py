"""The file store stays consistent with transactions that fail or are interrupted."""

import pickle
from unittest.mock import Mock

import pytest

from shapeseek.background.cleanup import run_cleanup
from shapeseek.core.errors import (
    CollectionNotFoundError,
    DatabaseCorruptError,
    DatabaseUnavailableError,
    UnavailableError,
)
from shapeseek.core.settings import Settings
from shapeseek.services.context.file_cleanup import begin_write_with_cleanup, stage_files
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage import tables
from shapeseek.storage.repositories import pending_deletions


@pytest.fixture
def storage(tmp_path, database_url):
    settings = Settings(data=tmp_path, database_url=database_url, audit_days=1)
    with StorageContext(settings) as context:
        yield context


def list_file_names(storage):
    return [name for name, _ in storage.files.list_files()]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (CollectionNotFoundError("Message.", "Hint."), []),
        (UnavailableError("busy", "Message.", "Hint."), []),
        (DatabaseUnavailableError("Message.", "Hint."), ["a/1"]),
        (DatabaseCorruptError("Message.", "Hint."), ["a/1"]),
        (RuntimeError(), ["a/1"]),
    ],
)
def test_stage_files_on_error_keeps_files_only_if_commit_is_possible(storage, error, expected):
    with pytest.raises(type(error)), stage_files(storage.files, {"a/1": b"data"}):
        raise error
    assert list_file_names(storage) == expected


def test_fixed_code_error_after_pickling_keeps_type_and_message():
    error = pickle.loads(pickle.dumps(CollectionNotFoundError("Message.", "Hint.")))
    assert type(error) is CollectionNotFoundError
    assert error.code == "no-such-collection"
    assert str(error) == "Message. Hint."


def test_run_cleanup_after_failed_deletion_finishes_it(storage, monkeypatch):
    monkeypatch.setattr(pending_deletions, "_TAKEOVER_DELAY_SECONDS", 0)
    storage.files.put({"a/1": b"", "a/2": b"", "b/1": b""})
    failing_files = Mock(**{"delete.side_effect": UnavailableError("files-unavailable", "", "")})
    with begin_write_with_cleanup(storage.database, failing_files) as (_, files_to_delete):
        files_to_delete.names.append("a/1")
        files_to_delete.prefixes.append("b")
    run_cleanup(storage, [])
    assert list_file_names(storage) == ["a/2"]
    with storage.database.begin_read_committed() as connection:
        assert pending_deletions.list_due_deletions(connection) == []


def test_run_cleanup_writes_only_while_a_row_is_expired(storage):
    with storage.database.begin_write() as connection:
        connection.execute(tables.audit.insert(), {"time": 1, "actor": {}, "action": "add-image"})
    run_cleanup(storage, [])
    with storage.database.begin_read_committed() as connection:
        assert connection.execute(tables.audit.select()).all() == []
    storage.database.write_committed.clear()
    run_cleanup(storage, [])
    assert not storage.database.write_committed.is_set()
