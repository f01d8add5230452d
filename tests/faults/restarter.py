"""Runs the command line, and restarts it whenever it is killed, as a service manager would.

Importing the libraries and loading the kernels take most of the start-up time. Both are done once
here, and each server and its worker are forked afterwards. This process never opens the data.
"""

import multiprocessing
import os
from unittest import mock

from shapeseek.cli.main import main


def preload_modules():
    # The libraries read these variables on import. A process with thread pools cannot fork safely.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    import shapeseek.api.server  # noqa: F401
    from shapeseek.background.warmup import warm_up_worker

    warm_up_worker(0)


def fork_and_supervise():
    """Return in each child process. The parent forks again when a signal has killed the child."""
    while os.fork():
        _, wait_status = os.wait()
        if not os.WIFSIGNALED(wait_status):
            raise SystemExit("The server exited without being killed.")
    os.setpgid(0, 0)  # so that one signal kills the server and its worker


if __name__ == "__main__":
    preload_modules()
    fork_and_supervise()
    with mock.patch("shapeseek.core.processes.SPAWN_CONTEXT", multiprocessing.get_context("fork")):
        main()
