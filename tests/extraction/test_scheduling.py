import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shapeseek.extraction import scheduling
from shapeseek.extraction.scheduling import FifoPool, QueryGate, create_bulk_executor
from tests.clients import wait_until


def test_fifo_pool_with_waiters_serves_them_before_previous_holder():
    pool = FifoPool(["item"])
    served = []

    def use_item(name):
        with pool.acquire():
            served.append(name)

    with ThreadPoolExecutor(2) as executor:
        with pool.acquire():
            executor.submit(use_item, "first")
            wait_until(lambda: len(pool._waiters) == 1)
            executor.submit(use_item, "second")
            wait_until(lambda: len(pool._waiters) == 2)
        use_item("previous holder")
    assert served == ["first", "second", "previous holder"]


def test_query_gate_during_query_suspends_only_other_threads(monkeypatch):
    monkeypatch.setattr(scheduling, "_MAX_SUSPENSION_SECONDS", 600)
    gate = QueryGate()
    gate.wait_for_queries()
    thread = threading.Thread(target=gate.wait_for_queries, daemon=True)
    with gate.track_query():
        gate.wait_for_queries()
        thread.start()
        thread.join(0.05)
        assert thread.is_alive()
    thread.join(60)
    assert not thread.is_alive()


def test_query_gate_during_endless_query_resumes_after_timeout(monkeypatch):
    monkeypatch.setattr(scheduling, "_MAX_SUSPENSION_SECONDS", 0.01)
    gate = QueryGate()
    thread = threading.Thread(target=gate.wait_for_queries, daemon=True)
    with gate.track_query():
        thread.start()
        thread.join(60)
        assert not thread.is_alive()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a niceness for each thread")
def test_create_bulk_executor_lowers_priority_of_its_threads_only():
    niceness = os.nice(0)
    with create_bulk_executor(1) as executor:
        bulk_niceness = executor.submit(os.nice, 0).result()
    assert bulk_niceness == min(niceness + 10, 19)
    assert os.nice(0) == niceness
