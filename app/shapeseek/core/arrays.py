"""Array types, and the decorators that declare Numba kernels."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, update_wrapper
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shapeseek.core.spill import SpillFile, open_spill_file

Array = NDArray[Any]

ONE = np.uint64(1)


class _LazyKernel:
    """Imports Numba on the first call. That takes 0.25 s, and many processes call no kernel."""

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        update_wrapper(self, function)
        self._function = function
        self._options = options

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        decorator = numba.njit(cache=True, nogil=True, error_model="numpy", **self._options)
        return decorator(self._function)

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this when it compiles a kernel that calls this one."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return self.dispatcher(*arguments, **keywords)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with Numba on first use, cache on disk, and run without the GIL.

    Numba's cache notices changes to a kernel's own file only. A kernel therefore calls kernels
    and reads constants of its own module, except for the two fixed bit helpers below and the IVF
    intrinsics.
    """
    return cast(Function, _LazyKernel(function))


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but floating-point sums may be reordered, which enables SIMD instructions."""
    return cast(Function, _LazyKernel(function, fastmath={"reassoc", "contract"}))


@kernel
def count_bits(word: Any) -> Any:
    """Count the set bits of a uint64. LLVM compiles this to a popcount instruction."""
    word -= (word >> ONE) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def find_lowest_bit(word: Any) -> Any:
    """Return the index of the lowest set bit of a nonzero uint64."""
    return count_bits(~word & (word - ONE))


def normalize_sum(counts: Array) -> Array:
    """Scale `counts`, shape (..., n), to float32 rows that sum to 1. Zero rows stay zero."""
    total = counts.sum(axis=-1, keepdims=True)
    fractions: Array = (counts / np.maximum(total, 1e-30)).astype(np.float32)
    return fractions


class GrowableArray:
    """An array of shape (n, *row_shape) that appends rows in amortized constant time.

    Within `spill_to_directory`, a large one moves to a temporary file.
    """

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._buffer: Array = np.empty((16, *row_shape), dtype)
        self.values: Array = self._buffer[:0]
        self._file: SpillFile | None = None

    @classmethod
    def from_buffer(cls, buffer: Array, length: int) -> GrowableArray:
        """Wrap the first `length` rows of `buffer`. Its other rows are spare capacity."""
        array = cls(buffer.dtype)
        array._buffer = buffer
        array.values = buffer[:length]
        return array

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, rows: Array | Sequence[object]) -> None:
        start = len(self)
        stop = start + len(rows)
        if stop > len(self._buffer):
            self._reserve_rows(stop + stop // 2)
        if stop > start:
            self._write_rows(start, rows)
        self.values = self._buffer[:stop]

    def _reserve_rows(self, capacity: int) -> None:
        is_in_memory = self._file is None
        row_shape = self._buffer.shape[1:]
        byte_count = capacity * math.prod(row_shape) * self._buffer.itemsize
        self._file = self._file or open_spill_file(byte_count)
        if self._file:
            self._buffer = self._file.map_array((capacity, *row_shape), self._buffer.dtype)
        else:
            self._buffer = np.empty((capacity, *row_shape), self._buffer.dtype)
        if is_in_memory:
            self._write_rows(0, self.values)

    def _write_rows(self, start: int, rows: Array | Sequence[object]) -> None:
        if self._file:
            shape = len(rows), *self._buffer.shape[1:]
            self._file.write_rows(start, np.asarray(rows, self._buffer.dtype).reshape(shape))
        else:
            self._buffer[start : start + len(rows)] = rows
