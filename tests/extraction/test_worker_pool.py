import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from shapeseek.core.errors import InvalidInputError, UnavailableError
from shapeseek.extraction import scheduling, worker_pool
from shapeseek.extraction.worker_pool import WorkerPool
from tests.clients import wait_until


@pytest.mark.parametrize(
    ("task", "code"), [((time.sleep, 600), "too-slow"), ((os._exit, 1), "decoder-crashed")]
)
def test_worker_pool_after_hang_or_crash_fails_task_and_replaces_worker(task, code):
    with closing(WorkerPool(1)) as workers:
        first_pid = workers.run(60, os.getpid, stage="test")
        with pytest.raises(InvalidInputError) as raised:
            workers.run(1, *task, stage="test")
        assert raised.value.code == code
        assert workers.run(60, os.getpid, stage="test") not in (first_pid, os.getpid())


def test_worker_pool_with_killed_worker_retries_task(tmp_path):
    script = f"test -e {tmp_path}/tried || {{ touch {tmp_path}/tried; kill -9 $PPID; }}"
    with closing(WorkerPool(1)) as workers:
        assert workers.run(60, os.system, script, stage="test") == 0
    assert (tmp_path / "tried").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a niceness for each thread")
def test_worker_pool_lowers_priority_of_bulk_tasks_outside_queries(workers):
    def get_niceness(is_bulk):
        return workers.run(60, os.nice, 0, bulk=is_bulk)

    niceness = os.nice(0)
    assert workers.map_concurrently(get_niceness, [True, True]) == [min(niceness + 10, 19)] * 2
    assert workers.map_concurrently(get_niceness, [False, False]) == [niceness] * 2
    with workers.query_gate.track_query():
        assert workers.map_concurrently(get_niceness, [True, True]) == [niceness] * 2


def test_worker_pool_full_of_bulk_tasks_runs_query_in_reserved_worker(tmp_path):
    script = f"mktemp {tmp_path}/task.XXXX; until test -e {tmp_path}/end; do sleep 0.01; done"
    with closing(WorkerPool(1, reserved_count=1)) as workers, ThreadPoolExecutor(2) as executor:
        tasks = [executor.submit(workers.run, 60, os.system, script, bulk=True) for _ in range(2)]
        wait_until(lambda: list(tmp_path.iterdir()))
        assert workers.run(60, abs, -1) == 1
        assert len(list(tmp_path.iterdir())) == 1
        (tmp_path / "end").touch()
        assert [task.result() for task in tasks] == [0, 0]


def test_worker_pool_with_preempted_bulk_task_extends_timeout(monkeypatch):
    monkeypatch.setattr(worker_pool, "_SHORT_TASK_SECONDS", 0.01)
    with closing(WorkerPool(1)) as workers:
        monkeypatch.setattr(scheduling, "read_run_queue_seconds", lambda pid: time.monotonic())
        assert workers.run(0.05, time.sleep, 0.2, bulk=True) is None
        monkeypatch.setattr(scheduling, "read_run_queue_seconds", lambda pid: 0)
        with pytest.raises(InvalidInputError, match="timed out"):
            workers.run(0.05, time.sleep, 600, bulk=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks the workers")
def test_worker_pool_with_killed_supervisor_keeps_and_stops_its_workers():
    with closing(WorkerPool(2)) as workers:
        [supervisor_pid] = {workers.run(60, os.getppid) for _ in range(2)}
        assert supervisor_pid != os.getpid()
        pids = {workers.run(60, os.getpid) for _ in range(2)}
        os.kill(supervisor_pid, signal.SIGKILL)
        assert {workers.run(60, os.getpid) for _ in range(2)} == pids
    wait_until(lambda: not any(map(is_running, pids)))


def test_worker_pool_with_hung_forked_worker_replaces_only_that_one():
    with closing(WorkerPool(2)) as workers:
        first_pid, second_pid = (workers.run(60, os.getpid) for _ in range(2))
        with pytest.raises(InvalidInputError, match="timed out"):
            workers.run(0.01, time.sleep, 600)
        assert workers.run(60, os.getpid) == second_pid
        wait_until(lambda: not is_running(first_pid))


def test_worker_pool_with_failing_preloader_reports_no_worker():
    with (
        closing(WorkerPool(2, preloader="sys:exit")) as workers,
        pytest.raises(UnavailableError, match="could not start"),
    ):
        workers.wait_until_ready()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
