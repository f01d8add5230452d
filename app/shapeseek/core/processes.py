"""Starting child processes, and the number of CPUs that they and all threads share."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from types import ModuleType

SPAWN_CONTEXT = multiprocessing.get_context("spawn")  # a fork after a FAISS search hangs
_MAIN_MODULE_LOCK = threading.Lock()


def get_cpu_count() -> int:
    """Return the number of usable CPUs, given the affinity mask and a container's CPU quota."""
    import loky  # slow to import, and worker processes do not need it

    return min(int(loky.cpu_count()), os.process_cpu_count() or 1)


def limit_native_thread_pools() -> None:
    """Shrink the loaded BLAS and OpenMP thread pools to the CPU quota, which they do not read."""
    from threadpoolctl import ThreadpoolController

    cpu_count = get_cpu_count()
    for library in ThreadpoolController().lib_controllers:
        if library.num_threads > cpu_count:
            library.set_num_threads(cpu_count)


def start_daemon_process(target: Callable[..., object], *arguments: object) -> BaseProcess:
    """Call the module-level function `target` in a new process, which never imports `__main__`.

    multiprocessing runs the parent's main module again in a spawned child. With `Client(path=...)`
    that is the user's script, which may have no `if __name__ == "__main__"` guard. multiprocessing
    has no option against this, so the main module is hidden while the child starts.
    """
    process = SPAWN_CONTEXT.Process(target=target, args=arguments, daemon=True)
    with _MAIN_MODULE_LOCK:
        main_module = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main_module
    return process


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """For the imports of a process of our own: collections take a fifth of their time.

    What exists afterwards is frozen, so that no later collection, nor the exit, traverses it.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
