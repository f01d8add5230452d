"""An idle scheduler does not poll, and still notices the writes of its own process."""

from shapeseek.background import scheduler
from shapeseek.services.jobs.management import start_job
from shapeseek.storage.repositories import jobs
from tests.clients import wait_until


def test_scheduler_when_idle_runs_jobs_queued_by_own_process(start, monkeypatch):
    monkeypatch.setattr(scheduler, "_IDLE_POLL_SECONDS", 3600)
    api = start(background=False)
    api.create_collection("shapes")
    collection = api.service.get_collection("c")
    background = scheduler.BackgroundScheduler(api.service, {"map": lambda *_: "result"})

    def wait_until_idle():
        wait_until(lambda: not background._is_poll_due())

    monkeypatch.setattr(scheduler, "_ACTIVE_SECONDS", 0.3)
    with background:
        wait_until_idle()
        with api.service.database.begin_write() as connection:
            key = jobs.enqueue_job(connection, "map", collection.key, {})
        assert api.wait_for_job({"id": key})["state"] == "done"
        wait_until_idle()
        assert api.wait_for_job(start_job(api.service, collection, "map", {}))["state"] == "done"
