"""The lock that the processes of a SQLite data directory take for each write."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

_POLL_INTERVAL_SECONDS = 0.002


@contextmanager
def acquire_file_lock(path: Path, timeout_seconds: float) -> Iterator[None]:
    """Compatible with `FileLock`, whose bookkeeping costs a sixth of a small transaction."""
    deadline = time.monotonic() + timeout_seconds
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        while not lock_descriptor(descriptor, blocking=False):
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, "it is in use")
            time.sleep(_POLL_INTERVAL_SECONDS)
        try:
            yield
        finally:
            unlock_descriptor(descriptor)  # a forked child may share the descriptor
    finally:
        os.close(descriptor)
