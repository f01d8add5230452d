"""Child processes that share one start-up: a supervisor imports the modules once, and then forks.

The `forkserver` context is not used. It is global, so the embedded mode would share it with the
user's program, and it loses track of its children if a signal ends it.
"""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NamedTuple, NoReturn

from shapeseek.core.processes import SPAWN_CONTEXT, start_daemon_process

type _Target = Callable[[Connection, int], None]  # takes its end of the pipe, and its index

_KILL_SIGNAL = getattr(signal, "SIGKILL", signal.SIGTERM)  # on Windows, SIGTERM kills


class _Endpoints(NamedTuple):
    pipe: Connection
    status_pipe: Connection  # carries the member's pid, and closes when the member ends

    def close(self) -> None:
        self.pipe.close()
        self.status_pipe.close()


class GroupMember:
    """A process of a group. It may be a grandchild, which `waitpid` cannot observe."""

    def __init__(self, endpoints: _Endpoints, supervisor: BaseProcess) -> None:
        self.pipe = endpoints.pipe
        self.supervisor = supervisor  # it ends with its last member
        self._status_pipe = endpoints.status_pipe
        self._status_lock = threading.RLock()  # another thread can call `stop` at any time
        self._pid: int | None = None

    def get_pid(self) -> int | None:
        """Wait until the process has started. None if it never will."""
        with self._status_lock, suppress(EOFError, OSError):
            self._pid = self._pid or self._status_pipe.recv()
        return self._pid

    def is_alive(self) -> bool:
        with self._status_lock:
            if self._status_pipe.closed or self.get_pid() is None:
                return False
            return not self._status_pipe.poll()

    def stop(self) -> None:
        """Kill the process and wait for its end. Before it has started, this ends the start-up."""
        with self._status_lock:
            if self._status_pipe.closed:
                return
            if self._pid is None and not self._status_pipe.poll():
                self.supervisor.kill()
            if self.is_alive() and self._pid:
                with suppress(ProcessLookupError):
                    os.kill(self._pid, _KILL_SIGNAL)
                self._status_pipe.poll(None)
            if self._pid in (None, self.supervisor.pid):
                self.supervisor.kill()
                self.supervisor.join()
            self._status_pipe.close()
            self.pipe.close()


def start_process_group(
    prepare: Callable[[], None], target: _Target, indexes: Sequence[int]
) -> list[GroupMember]:
    """Start a process for each of `indexes` that calls `prepare` and then `target`.

    On Linux `prepare` runs once for all, so it must start no thread. Elsewhere a fork is unsafe.
    """
    if not indexes:
        return []
    if len(indexes) > 1 and sys.platform != "linux":
        return [start_process_group(prepare, target, [index])[0] for index in indexes]
    parent_ends = []
    child_ends = {}
    for index in indexes:
        parent_pipe, child_pipe = SPAWN_CONTEXT.Pipe()
        status_reader, status_writer = SPAWN_CONTEXT.Pipe(duplex=False)
        parent_ends.append(_Endpoints(parent_pipe, status_reader))
        child_ends[index] = _Endpoints(child_pipe, status_writer)
    supervisor = start_daemon_process(_run_supervisor, prepare, target, child_ends)
    for endpoints in child_ends.values():
        endpoints.close()
    return [GroupMember(endpoints, supervisor) for endpoints in parent_ends]


def _run_supervisor(
    prepare: Callable[[], None], target: _Target, members: dict[int, _Endpoints]
) -> NoReturn:
    prepare()
    is_alone = len(members) == 1  # then it is its own member
    while members:
        index, endpoints = members.popitem()
        if is_alone or os.fork() == 0:
            for sibling in members.values():
                sibling.close()
            _run_member(target, index, endpoints)
        endpoints.close()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)  # the parent waits for this, and there is nothing to finalize


def _run_member(target: _Target, index: int, endpoints: _Endpoints) -> NoReturn:
    try:
        with suppress(BrokenPipeError):  # the parent has ended
            endpoints.status_pipe.send(os.getpid())
            # A program that `target` executes would otherwise keep a dead member's pipes open.
            for pipe in endpoints if os.name == "posix" else ():
                os.set_inheritable(pipe.fileno(), False)
            target(endpoints.pipe, index)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
