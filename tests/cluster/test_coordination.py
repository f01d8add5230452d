"""Coordination of work between processes through PostgreSQL."""

import time

import pytest

from shapeseek.storage.repositories import jobs
from tests.clients import assert_status
from tests.images import draw_block


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_job_lease_with_clock_skew_uses_database_time(postgresql_url, start, monkeypatch, skew):
    api = start(database_url=postgresql_url, background=False)
    api.create_collection("shapes")
    collection = api.service.get_collection("c")
    get_real_time = time.time
    with api.service.database.begin_write() as connection:
        key = jobs.enqueue_job(connection, "recompute", collection.key, {})
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: get_real_time() + skew)
            assert jobs.claim_job(connection, key, "first").due == pytest.approx(
                get_real_time(), abs=600
            )
            assert jobs.extend_lease(connection, key, "first")
            assert not jobs.claim_job(connection, key, "second")
        assert not jobs.claim_job(connection, key, "second")


def test_training_while_another_process_has_lock_is_deferred(postgresql_url, start):
    api = start(database_url=postgresql_url, jobs=False)
    api.create_collection("shapes")
    for index in range(3):
        api.add(draw_block(10, 10 + 8 * index))
    with api.service.database.try_lease(
        f"learn {api.service.get_collection('c').key}"
    ) as is_acquired:
        assert is_acquired
        start(database_url=postgresql_url)
        time.sleep(1)  # long enough to train, if the lock did not prevent it
        assert assert_status(api.get("/v1/collections/c"))["pending"]
    assert api.wait_until_idle()["model"]
