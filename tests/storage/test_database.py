from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import make_url

from shapeseek.core.errors import ConflictError, InvalidInputError, UnavailableError
from shapeseek.storage.database import Database
from shapeseek.storage.migration import SCHEMA_VERSION, get_migrations_directory
from shapeseek.storage.repositories import collections, jobs
from shapeseek.storage.tables import SCHEMA, secrets


@pytest.fixture
def database(database_url, tmp_path):
    with closing(Database(database_url, tmp_path)) as database:
        yield database


def test_migrations_on_empty_database_build_declared_schema(database):
    assert ScriptDirectory(str(get_migrations_directory())).get_current_head() == SCHEMA_VERSION
    with database.begin_snapshot_read() as connection:
        # The full-text index differs by database, so only its migration declares it.
        options = {"include_name": lambda name, *_: not (name or "").startswith("full_text")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), SCHEMA) == []


def test_database_on_sqlite_uses_wal_mode(tmp_path):
    with (
        closing(Database(None, tmp_path)) as database,
        database.begin_read_committed() as connection,
    ):
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_database_with_newer_schema_is_refused(database, database_url, tmp_path):
    with database.begin_write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match="Upgrade ShapeSeek"):
        Database(database_url, tmp_path)


def test_claim_job_fails_for_second_runner_until_lease_expires(database):
    with database.begin_write() as connection:
        collection = collections.create_collection(connection, "c", "shapes", {})
        key = jobs.enqueue_job(connection, "recompute", collection.key, {})
        assert jobs.claim_job(connection, key, "first")
        assert not jobs.claim_job(connection, key, "second")
        assert jobs.extend_lease(connection, key, "first", due=0)
        assert jobs.claim_job(connection, key, "second")
        assert not jobs.extend_lease(connection, key, "first")


def test_sqlite_wal_after_large_write_shrinks_to_limit(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        for name, size in enumerate([10 * 2**20, 1]):
            with database.begin_write() as connection:
                connection.execute(secrets.insert(), {"name": name, "value": "x" * size})
        assert (tmp_path / "shapeseek.db-wal").stat().st_size <= 2**23


def test_database_with_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidInputError, match="is needed"):
        Database(None, tmp_path)


def test_truncate_wal_during_write_of_another_process_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr("shapeseek.storage.database._LOCK_TIMEOUT_SECONDS", 0)
    with closing(Database(None, tmp_path)) as writer, closing(Database(None, tmp_path)) as other:
        with writer.begin_write(), pytest.raises(UnavailableError, match="in use"):
            other.truncate_wal()
        assert other.truncate_wal()


def test_postgresql_error_names_host_and_user_only_in_log(postgresql_url, tmp_path, caplog):
    url = make_url(postgresql_url).set(username="unknown_role")
    with pytest.raises(UnavailableError) as raised:
        Database(url.render_as_string(hide_password=False), tmp_path)
    assert "unknown_role" not in str(raised.value)
    assert str(url.port or 5432) not in str(raised.value)
    assert "unknown_role" in caplog.text
