"""PostgreSQL connections: PgBouncer, the pool's limit, restarts, timeouts and encodings."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest
import sqlalchemy

from shapeseek.core.errors import DatabaseUnavailableError, InvalidInputError
from shapeseek.services.admin.backup import create_backup
from shapeseek.services.training.trainer import retrain_model
from shapeseek.storage import engine
from shapeseek.storage.database import Database
from tests.clients import assert_problem, assert_status, wait_until
from tests.cluster.sql_helpers import execute_sql, set_database_defaults, terminate_sessions
from tests.images import draw_block


def add_blocks(api, count=3):
    api.create_collection("shapes", descriptors=["cch"])
    for index in range(count):
        api.add(draw_block(10, 10 + 8 * index), id=index, metadata={"title": f"block {index}"})


def test_service_behind_pgbouncer_serves_concurrent_reads(pgbouncer_url, start):
    api = start(database_url=pgbouncer_url)
    add_blocks(api)
    with ThreadPoolExecutor(4) as executor:
        responses = list(executor.map(api.get, ["/v1/collections/c/images"] * 40))
    assert {response.status_code for response in responses} == {200}
    assert api.search_ids(like="0", filter={"title": {"words": "block 2"}}) == ["2"]


def test_backup_behind_pgbouncer_leaves_no_session_state(pgbouncer_url, start, tmp_path):
    api = start(database_url=pgbouncer_url, background=False)
    add_blocks(api)
    assert create_backup(api.service, tmp_path / "backup", Mock()) == []
    session_state = """
        SELECT name FROM pg_prepared_statements
        UNION ALL SELECT name FROM pg_cursors
        UNION ALL SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('client_encoding', 'application_name', 'transaction_isolation')
    """
    for _ in range(2):  # once for each of PgBouncer's sessions
        assert execute_sql(pgbouncer_url, session_state) == []


def test_direct_connection_has_keepalives_and_prepared_statements(postgresql_url, tmp_path):
    with closing(Database(postgresql_url, tmp_path)) as database:
        for _ in range(10):
            database.get_url_secret()
        with database.begin_read_committed() as connection:
            assert connection.exec_driver_sql("SHOW tcp_keepalives_idle").scalar() == "10"
            assert connection.exec_driver_sql("TABLE pg_prepared_statements").all()


@pytest.fixture
def single_connection_api(postgresql_url, start, monkeypatch):
    """A client of a service whose pool has one connection, beside the one for leases."""
    monkeypatch.setattr(engine, "_POOL_TIMEOUT_SECONDS", 10)
    api = start(database_url=postgresql_url, database_connections=2, background=False)
    add_blocks(api)
    return api


def test_concurrent_requests_stay_within_connection_limit(single_connection_api, postgresql_url):
    with ThreadPoolExecutor(6) as executor:
        responses = list(executor.map(single_connection_api.get, ["/v1/collections/c"] * 12))
    assert {response.status_code for response in responses} == {200}
    assert terminate_sessions(postgresql_url) == 1


def test_freeze_with_uncached_model_needs_one_connection(single_connection_api, monkeypatch):
    service = single_connection_api.service
    retrain_model(service, service.get_collection("c").key)
    monkeypatch.setattr(service.model_cache, "set_model", Mock())
    service.model_cache.evict_except(set())
    assert_status(single_connection_api.patch("/v1/collections/c", json={"frozen": True}))


def test_index_update_waiting_for_search_holds_no_connection(single_connection_api):
    api = single_connection_api
    service = api.service
    with (
        ThreadPoolExecutor(1) as executor,
        service.index_cache.acquire_for_read(service.get_collection("c")) as index,
    ):
        api.add(draw_block(30, 30))
        latest = service.get_collection("c")
        update = executor.submit(index.apply_change_log, service.database, latest)
        wait_until(index.lock._entry_lock.locked)
        assert service.database.get_url_secret()  # as a search with a text filter reads SQL
    assert update.result()


def test_exhausted_pool_gives_503_and_still_grants_leases(postgresql_url, start, monkeypatch):
    monkeypatch.setattr(engine, "_POOL_TIMEOUT_SECONDS", 0.05)
    api = start(database_url=postgresql_url, database_connections=2, background=False)
    with api.service.database.begin_read_committed():
        assert_problem(api.get("/v1/collections"), 503, "database-unavailable")
        with api.service.database.try_lease("learn 1") as is_acquired:
            assert is_acquired
    assert_status(api.get("/v1/collections"))


@pytest.mark.parametrize("is_close_visible", [True, False])
def test_first_request_after_restart_succeeds(postgresql_url, start, monkeypatch, is_close_visible):
    api = start(database_url=postgresql_url, background=False)
    monkeypatch.setattr(engine, "_PING_AFTER_IDLE_SECONDS", 3600 if is_close_visible else 0)
    if not is_close_visible:  # as after a failover, which sends nothing to the old sockets
        monkeypatch.setattr(engine, "_is_readable", lambda _: False)
    assert terminate_sessions(postgresql_url)
    api.create_collection("shapes")


def test_recently_used_connection_is_not_pinged(postgresql_url, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_PING_AFTER_IDLE_SECONDS", 3600)
    with closing(Database(postgresql_url, tmp_path)) as database:
        monkeypatch.setattr(database.engine.dialect, "do_ping", ping := Mock())
        database.get_url_secret()
    ping.assert_not_called()


@pytest.mark.parametrize("timeout", ["idle_in_transaction_session_timeout", "transaction_timeout"])
def test_transaction_ended_by_timeout_is_transient_error(postgresql_url, tmp_path, timeout):
    if not execute_sql(postgresql_url, f"SELECT 1 FROM pg_settings WHERE name = '{timeout}'"):
        pytest.skip(f"This PostgreSQL has no {timeout}")
    with (
        closing(Database(postgresql_url, tmp_path)) as database,
        pytest.raises(DatabaseUnavailableError),
        database.begin_write() as connection,
    ):
        connection.exec_driver_sql(f"SET LOCAL {timeout} = 20")
        wait_until(lambda: engine._is_readable(connection.connection.fileno()))
        connection.exec_driver_sql("SELECT 1")


def test_backup_longer_than_server_timeouts_succeeds(postgresql_url, start, tmp_path):
    api = start(database_url=postgresql_url, background=False)
    add_blocks(api, 1)
    set_database_defaults(postgresql_url, idle_in_transaction_session_timeout=500)
    api.service.database.engine.dispose()
    assert create_backup(api.service, tmp_path / "backup", lambda *_: time.sleep(0.7)) == []


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_database_with_other_encoding_is_refused(postgresql_url, tmp_path, encoding):
    url = sqlalchemy.make_url(postgresql_url)
    name = f"{url.database}_encoded"
    options = f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0"
    execute_sql(postgresql_url, f"CREATE DATABASE {name} {options}")
    try:
        with pytest.raises(InvalidInputError, match=f"encoding {encoding}.*--encoding=UTF8"):
            Database(url.set(database=name).render_as_string(hide_password=False), tmp_path)
    finally:
        execute_sql(postgresql_url, f"DROP DATABASE {name} WITH (FORCE)")


def test_client_encoding_in_environment_is_ignored(postgresql_url, start, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    api = start(database_url=postgresql_url, background=False)
    api.create_collection("shapes", descriptors=["cch"])
    assert api.add(draw_block(10, 20), id="図")["id"] == "図"


@pytest.mark.parametrize("url", ["secret", "mysql://u:secret@host/d", "postgresql://u@host:secret"])
def test_invalid_url_is_refused_without_showing_it(url):
    with pytest.raises(InvalidInputError, match="SHAPESEEK_INDEX_URL") as raised:
        engine.create_postgresql_engine(url, 1, "SHAPESEEK_INDEX_URL")
    assert "secret" not in str(raised.value)
