"""Giving queries priority over bulk work: uploads, imports, embedding, recomputes and exports.

Bulk computation runs on threads of low OS priority, which a query in any process preempts. The
Python code between two computations holds the server's GIL, so it would block queries if it were
preempted. It keeps the normal priority, and waits at a `QueryGate` instead.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from queue import SimpleQueue

# Linux gives such a thread a tenth of a contended core. More starves it on a busy host.
BULK_NICENESS = 10
# Longer queries compute outside the GIL. More would slow imports under a continuous query load.
_MAX_SUSPENSION_SECONDS = 0.2

_is_in_query = ContextVar("is_in_query", default=False)


def create_bulk_executor(thread_count: int) -> ThreadPoolExecutor:
    """Its threads have a low priority on Linux. Elsewhere, niceness applies to a whole process."""
    return ThreadPoolExecutor(thread_count, "bulk", _lower_thread_priority)


def _lower_thread_priority() -> None:
    if sys.platform == "linux":
        with suppress(PermissionError):  # a seccomp filter can forbid it
            os.nice(BULK_NICENESS)


def read_run_queue_seconds(pid: int) -> float:
    """The total time for which the threads of `pid` have waited for a core, or 0 if unknown."""
    with suppress(OSError):
        paths = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[1]) for path in paths) / 1e9
    return 0


def is_in_query() -> bool:
    """Whether the caller is within `QueryGate.track_query`. Nothing is bulk work there."""
    return _is_in_query.get()


class QueryGate:
    def __init__(self) -> None:
        self._query_count = 0
        self._became_idle = threading.Condition()

    @contextmanager
    def track_query(self) -> Iterator[None]:
        with self._became_idle:
            self._query_count += 1
        try:
            with _is_in_query.set(True):
                yield
        finally:
            with self._became_idle:
                self._query_count -= 1
                if not self._query_count:
                    self._became_idle.notify_all()

    def wait_for_queries(self) -> None:
        """Suspend the caller until no query is running, for a bounded time."""
        with self._became_idle:
            if self._query_count and not is_in_query():
                self._became_idle.wait(_MAX_SUSPENSION_SECONDS)


class FifoPool[Item]:
    """A pool that serves its waiters in order. `Queue` lets the last holder overtake them."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._idle_items = deque(items)
        self._waiters = deque[SimpleQueue[Item]]()
        self._lock = threading.Lock()

    @contextmanager
    def acquire(self) -> Iterator[Item]:
        handoff = SimpleQueue[Item]()
        with self._lock:
            if self._idle_items:
                handoff.put(self._idle_items.popleft())
            else:
                self._waiters.append(handoff)
        item = handoff.get()
        try:
            yield item
        finally:
            with self._lock:
                if self._waiters:
                    self._waiters.popleft().put(item)
                else:
                    self._idle_items.append(item)
