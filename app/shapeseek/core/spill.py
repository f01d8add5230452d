"""Arrays in temporary files, so that a batch job's memory does not grow with its input."""

import math
import mmap
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

MIN_SPILL_BYTES = 1 << 20  # a smaller array is not worth a file descriptor
BATCH_BYTES = 4 << 20  # read at a time. Smaller batches need more system calls
_HUGE_PAGE_BYTES = 2 << 20  # one page fault maps at most this aligned range

_open_file = ContextVar[Callable[[], IO[bytes]] | None]("open_spill_file", default=None)


class _SpillMapping(mmap.mmap):
    """A shared mapping, whose pages can be released without losing their content."""


class SpillFile:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write_rows(self, first_row: int, rows: NDArray[Any]) -> None:
        """On a full disk this raises OSError, where a write to the mapping would raise SIGBUS."""
        self._file.seek(first_row * rows[:1].nbytes)
        self._file.write(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data)
        self._file.flush()

    def map_array(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> NDArray[Any]:
        """Extend the file to the size of such an array, and map it."""
        self._file.truncate(math.prod(shape) * dtype.itemsize)
        mapping = _SpillMapping(self._file.fileno(), 0, trackfd=False)
        return np.ndarray(shape, dtype, mapping)


@contextmanager
def spill_to_directory(directory: Path) -> Iterator[None]:
    """Move this thread's `GrowableArray`s to unnamed files in `directory` as they become large.

    After the block, such arrays can be read but not extended.
    """
    with ExitStack() as files:

        def open_file() -> IO[bytes]:
            return files.enter_context(tempfile.TemporaryFile(dir=directory))

        with _open_file.set(open_file):
            yield


def is_spilling() -> bool:
    return _open_file.get() is not None


def open_spill_file(byte_count: int) -> SpillFile | None:
    """Return a file for an array of `byte_count` bytes, or None if it belongs in memory."""
    open_file = _open_file.get()
    return SpillFile(open_file()) if open_file and byte_count >= MIN_SPILL_BYTES else None


def release_pages(rows: NDArray[Any]) -> None:
    """If the contiguous `rows` are in a spill file, unmap their pages until they are read again."""
    mapping: object = rows
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if isinstance(mapping, _SpillMapping) and rows.nbytes:
        offset = rows.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
        start = max(offset - offset % mmap.PAGESIZE - _HUGE_PAGE_BYTES, 0)
        mapping.madvise(mmap.MADV_DONTNEED, start, offset + rows.nbytes + _HUGE_PAGE_BYTES - start)


def iterate_batches(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield consecutive slices of `array` with their first rows, and release each after its use."""
    batch_size = max(BATCH_BYTES // max(array[:1].nbytes, 1), 1)
    for start in range(0, len(array), batch_size):
        batch = array[start : start + batch_size]
        yield start, batch
        release_pages(batch)


def read_rows(array: NDArray[Any], start: int, stop: int) -> NDArray[Any]:
    """Return a copy of `array[start:stop]`, and release its pages."""
    rows = array[start:stop].copy()
    release_pages(array[start:stop])
    return rows
