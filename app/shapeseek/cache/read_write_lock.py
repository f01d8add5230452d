"""A lock for many readers or one writer. A waiting writer goes before new readers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    def __init__(self) -> None:
        self._entry_lock = threading.Lock()
        self._reader_exited = threading.Condition()
        self._reader_count = 0

    @contextmanager
    def acquire_read(self) -> Iterator[None]:
        with self._entry_lock, self._reader_exited:
            self._reader_count += 1
        try:
            yield
        finally:
            with self._reader_exited:
                self._reader_count -= 1
                self._reader_exited.notify()

    @contextmanager
    def acquire_write(self) -> Iterator[None]:
        with self._entry_lock:
            with self._reader_exited:
                self._reader_exited.wait_for(lambda: not self._reader_count)
            yield
