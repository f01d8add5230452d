"""Leases exclude other processes, whatever happens to the holder's connections."""

from contextlib import closing

import pytest

from shapeseek.core.errors import UnavailableError
from shapeseek.services.training import trainer
from shapeseek.storage import leases
from shapeseek.storage.database import Database
from tests.clients import wait_until
from tests.cluster.sql_helpers import execute_sql, terminate_sessions
from tests.images import draw_block


def can_acquire(database, name="learn 1"):
    with database.try_lease(name) as is_acquired:
        return is_acquired


@pytest.mark.parametrize("url_fixture", ["postgresql_url", "pgbouncer_url"])
def test_lease_after_sessions_end_is_still_held(postgresql_url, tmp_path, request, url_fixture):
    url = request.getfixturevalue(url_fixture)
    with closing(Database(url, tmp_path)) as holder, closing(Database(url, tmp_path)) as other:
        with holder.try_lease("learn 1") as is_acquired:
            assert is_acquired
            assert terminate_sessions(postgresql_url)  # as each of the server's timeouts does
            assert not can_acquire(other)
            assert can_acquire(other, "learn 2")
        assert can_acquire(other)


def test_lease_is_renewed_after_lost_connection(postgresql_url, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWALS_PER_LEASE", 200)
    with closing(Database(postgresql_url, tmp_path)) as holder, holder.try_lease("learn 1"):
        terminate_sessions(postgresql_url)
        execute_sql(postgresql_url, "UPDATE leases SET expires = 0")
        wait_until(lambda: execute_sql(postgresql_url, "SELECT 1 FROM leases WHERE expires > 0"))


def test_training_after_losing_lease_publishes_nothing(postgresql_url, start, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWALS_PER_LEASE", 0.001)  # the holder is stalled
    api = start(database_url=postgresql_url, background=False)
    api.create_collection("shapes")
    for index in range(3):
        api.add(draw_block(10, 10 + 8 * index))
    service = api.service
    with closing(Database(postgresql_url, service.settings.data)) as successor:
        successor_lease = successor.try_lease("learn 1")
        with service.database.try_lease("learn 1"):
            execute_sql(postgresql_url, "UPDATE leases SET expires = 0")
            assert successor_lease.__enter__()
            with pytest.raises(UnavailableError, match="another process took it"):
                trainer.retrain_model(service, service.get_collection("c").key)
        assert service.get_collection("c").model["version"] == 0
        assert not can_acquire(service.database)  # its release left the successor's lease
        successor_lease.__exit__(None, None, None)
