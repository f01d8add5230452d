"""Worker processes. A decoder that hangs or crashes affects one worker, which is replaced."""

import atexit
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import copy_context
from functools import partial
from multiprocessing.connection import Connection
from types import ModuleType
from typing import NamedTuple, cast

from shapeseek.core import metrics
from shapeseek.core.errors import InvalidInputError, ShapeSeekError, UnavailableError
from shapeseek.core.logging import RemoteError, format_traceback
from shapeseek.core.processes import pause_garbage_collection
from shapeseek.extraction import scheduling
from shapeseek.extraction.process_group import GroupMember, start_process_group

_MAX_ATTEMPT_COUNT = 2  # a worker may have been killed for a reason other than its task
# Most tasks end sooner, and so save reading the worker's scheduler statistics.
_SHORT_TASK_SECONDS = 0.5
log = logging.getLogger(__name__)


class _Task(NamedTuple):
    function: Callable[..., object]
    arguments: tuple[object, ...]
    is_bulk: bool


def _prepare_workers(preloader: str | None) -> None:
    # The parent process stops the workers, after it has finished the requests that it accepted.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    # There is already a worker for each core. The libraries read these variables on import.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    # It is no dependency, but if it is installed, Numba spends 0.1 s on importing its BLAS.
    sys.modules.setdefault("scipy", cast(ModuleType, None))
    if preloader:
        with pause_garbage_collection():
            pkgutil.resolve_name(preloader)()


def _run_worker_loop(initializer: str | None, pipe: Connection, worker_index: int) -> None:
    """Execute tasks until `pipe` closes, which also happens if the server is killed."""
    if initializer:
        pkgutil.resolve_name(initializer)(worker_index)
    # An unprivileged thread cannot raise its priority again, so bulk tasks have their own.
    with suppress(EOFError, OSError), scheduling.create_bulk_executor(1) as bulk_executor:
        pipe.send(None)  # signals that the worker is ready
        while True:
            task: _Task = pipe.recv()
            if task.is_bulk:
                pipe.send(bulk_executor.submit(_execute_task, task).result())
            else:
                pipe.send(_execute_task(task))
            del task  # or an idle worker would keep the last file in memory


def _execute_task(task: _Task) -> object:
    """Return the task's result, or a picklable exception."""
    try:
        return task.function(*task.arguments)
    except ShapeSeekError as error:
        return error
    except Exception as error:
        remote_error = RemoteError(*format_traceback(error))
        remote_error.add_note(repr(error))  # shown in a traceback, but omitted from the log
        return remote_error


class _Worker:
    def __init__(self, process: GroupMember) -> None:
        self._is_ready = False
        self.process = process
        self.pipe = process.pipe

    def wait_until_ready(self) -> None:
        if self._is_ready:
            return
        try:
            self.pipe.recv()
        except EOFError, OSError:
            message = "A worker process could not start."
            raise UnavailableError("no-worker", message, "See the server's log.") from None
        self._is_ready = True

    def wait_for_result(self, timeout_seconds: float, is_bulk: bool) -> bool:
        """A bulk task's timeout excludes the time for which other threads preempted it."""
        if not is_bulk or timeout_seconds <= _SHORT_TASK_SECONDS:
            return self.pipe.poll(timeout_seconds)
        if self.pipe.poll(_SHORT_TASK_SECONDS):
            return True
        pid = self.process.get_pid()
        assert pid
        remaining_seconds = timeout_seconds - _SHORT_TASK_SECONDS
        while True:
            previous_seconds = scheduling.read_run_queue_seconds(pid)
            if self.pipe.poll(remaining_seconds):
                return True
            preempted_seconds = scheduling.read_run_queue_seconds(pid)
            remaining_seconds = preempted_seconds - previous_seconds
            if remaining_seconds < _SHORT_TASK_SECONDS:
                return False


class WorkerPool:
    def __init__(
        self,
        worker_count: int,
        initializer: str | None = None,
        reserved_count: int = 0,
        preloader: str | None = None,
    ) -> None:
        """Each worker first calls `initializer`, given as "module:function", with its index.

        Before that, `preloader` is called once for all the workers, which share what it has loaded.

        There are `reserved_count` more workers than bulk tasks can occupy, so that a query need not
        wait for one to end.
        """
        self.worker_count = worker_count
        self._initializer = initializer
        self._preloader = preloader
        self._is_closed = False
        indexes = range(worker_count + reserved_count)
        self._workers = self._start_workers(indexes)
        self._idle_indexes = scheduling.FifoPool(indexes)
        self._bulk_slots = scheduling.FifoPool(range(worker_count))
        self.query_gate = scheduling.QueryGate()
        atexit.register(self.close)  # multiprocessing would send SIGTERM, and wait forever

    def wait_until_ready(self) -> None:
        with ExitStack() as resources:
            for _ in self._workers:
                index = resources.enter_context(self._idle_indexes.acquire())
                self._workers[index].wait_until_ready()

    def run[Result](
        self,
        timeout_seconds: float,
        function: Callable[..., Result],
        *arguments: object,
        stage: str = "worker-task",
        bulk: bool = False,
    ) -> Result:
        """Call the module-level `function` in the next idle worker, which is killed on timeout.

        `stage` is the task's label in `shapeseek_stage_seconds`. A `bulk` task has a low priority,
        and its result is withheld while queries run.
        """
        task = _Task(function, arguments, bulk and not scheduling.is_in_query())
        with ExitStack() as resources:
            with (
                metrics.time_stage("wait-for-worker"),
                metrics.QUEUE_DEPTH.labels("workers").track_inprogress(),
            ):
                if task.is_bulk:
                    resources.enter_context(self._bulk_slots.acquire())
                index = resources.enter_context(self._idle_indexes.acquire())
            with metrics.time_stage(stage):
                result = self._dispatch_task(index, task, timeout_seconds)
        if task.is_bulk:
            self.query_gate.wait_for_queries()
        if isinstance(result, Exception):
            raise result
        return cast(Result, result)

    def map_concurrently[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply `function`, which calls `run`, to `items` on one thread for each worker."""
        if len(items) < 2:
            return [function(item) for item in items]
        context = copy_context()  # it tells whether the caller is a query
        with ThreadPoolExecutor(self.worker_count) as executor:
            return list(executor.map(lambda item: context.copy().run(function, item), items))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._is_closed = True
        for worker in self._workers:
            worker.process.stop()
        for worker in self._workers:
            worker.process.supervisor.join()

    def _start_workers(self, indexes: Sequence[int]) -> list[_Worker]:
        prepare = partial(_prepare_workers, self._preloader)
        target = partial(_run_worker_loop, self._initializer)
        return [_Worker(process) for process in start_process_group(prepare, target, indexes)]

    def _dispatch_task(self, index: int, task: _Task, timeout_seconds: float) -> object:
        """Return the result or the exception of `task`, which is retried if worker `index` dies."""
        for _ in range(_MAX_ATTEMPT_COUNT):
            if not self._workers[index].process.is_alive():
                self._replace_worker(index)
            worker = self._workers[index]
            worker.wait_until_ready()
            with suppress(EOFError, OSError):
                worker.pipe.send(task)
                if worker.wait_for_result(timeout_seconds, task.is_bulk):
                    return worker.pipe.recv()
                self._replace_worker(index)
                message = f"Processing the file timed out after {timeout_seconds:.0f} s."
                hint = "Send a simpler file, or raise SHAPESEEK_PAGE_SECONDS."
                return InvalidInputError("too-slow", message, hint)
            self._replace_worker(index)
        hint = "Save it again as a PNG or TIFF."
        return InvalidInputError("decoder-crashed", "Reading the file crashed its worker.", hint)

    def _replace_worker(self, index: int) -> None:
        if self._is_closed:
            raise UnavailableError("stopping", "The service is stopping.", "Try again shortly.")
        self._workers[index].process.stop()
        log.warning("Replacing a worker that hung, crashed or was killed")
        metrics.WORKERS_REPLACED.inc()
        [self._workers[index]] = self._start_workers([index])
