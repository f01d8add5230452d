"""The snapshot file: arrays, a JSON table of their offsets, and a checksum. It is memory-mapped.

The mapping is private. Rows that are appended or changed use memory, and never reach the file.
"""

import mmap
import os
import resource
import struct
import zlib
from collections.abc import Mapping
from copy import copy
from typing import IO

import numpy as np
import orjson
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from shapeseek.core.arrays import Array, GrowableArray
from shapeseek.core.spill import iterate_batches

type StateDict = Mapping[str, Array | GrowableArray | StateDict]
type _DtypeDescription = list[tuple[str, str]] | list[tuple[str, str, tuple[int, ...]]]
# An array's offset, dtype and shape, and the length in use if it is a GrowableArray.
type _ArrayEntry = tuple[int, _DtypeDescription, tuple[int, ...], int | None]
type _Table = dict[str, _ArrayEntry | _Table]

FORMAT_VERSION = 4  # increment when the keys or the meaning of the arrays change
_FOOTER = struct.Struct("<QI")  # the table's length, and the CRC-32 of all bytes before the footer
_SPARE_CAPACITY_DIVISOR = 8  # a GrowableArray is written with room for 1/8 more rows
_ALIGNMENT_BYTES = 64
_CHECKSUM_CHUNK_BYTES = 1 << 20
_PROBED_ROW_COUNT = 2  # more detect a partly cached file more reliably, but are read one at a time


def get_array(state: StateDict, key: str) -> Array:
    value = state.get(key)
    if not isinstance(value, np.ndarray):
        raise ValueError(f"the snapshot has no array {key!r}")
    return value


def get_nested_state(state: StateDict, key: str) -> StateDict:
    value = state.get(key)
    if not isinstance(value, Mapping):
        raise ValueError(f"the snapshot has no section {key!r}")
    return value


def get_growable_array(state: StateDict, key: str, template: GrowableArray) -> GrowableArray:
    """Return `state[key]`, which must have the dtype and row shape of `template`."""
    value = state.get(key)
    if not isinstance(value, GrowableArray):
        raise ValueError(f"the snapshot has no growable array {key!r}")
    row_type = value.values.dtype, value.values.shape[1:]
    expected_row_type = template.values.dtype, template.values.shape[1:]
    if row_type != expected_row_type:
        raise ValueError(f"the rows of {key!r} are {row_type}; expected {expected_row_type}")
    return copy(value)  # appending to it must not change the length in `state`


def write_snapshot(file: IO[bytes], state: StateDict) -> None:
    """Write `state` to an empty file, and rewind the file."""
    table = orjson.dumps([FORMAT_VERSION, _write_arrays(file, state)])
    file.write(table)
    file.write(_FOOTER.pack(len(table), _compute_checksum(file, file.tell())))
    file.seek(0)


def _write_arrays(file: IO[bytes], state: StateDict) -> _Table:
    return {
        key: _write_arrays(file, value) if isinstance(value, Mapping) else _write_array(file, value)
        for key, value in state.items()
    }


def _write_array(file: IO[bytes], value: Array | GrowableArray) -> _ArrayEntry:
    is_growable = isinstance(value, GrowableArray)
    array = np.ascontiguousarray(value.values if isinstance(value, GrowableArray) else value)
    spare_row_count = len(array) // _SPARE_CAPACITY_DIVISOR if is_growable else 0
    offset = file.tell()
    for _, batch in iterate_batches(array):
        file.write(batch.reshape(-1).view(np.uint8).data)
    end = file.tell() + array[:spare_row_count].nbytes
    file.seek(end + -end % _ALIGNMENT_BYTES)
    shape = len(array) + spare_row_count, *array.shape[1:]
    return offset, dtype_to_descr(array.dtype), shape, len(array) if is_growable else None


def map_snapshot(file: IO[bytes]) -> StateDict:
    """Return the state in `file`. Raise ValueError if it is corrupt or has another format version.

    Nothing else may be able to write to `file`: reading a truncated mapping raises SIGBUS.
    """
    file_size = file.seek(0, os.SEEK_END)
    footer_offset = file_size - _FOOTER.size
    if footer_offset <= 0:
        raise ValueError(f"the snapshot is truncated to {file_size} bytes")
    checksum = _compute_checksum(file, footer_offset)
    table_length, expected_checksum = _FOOTER.unpack(file.read())
    if checksum != expected_checksum or table_length > footer_offset:
        raise ValueError("the snapshot's checksum does not match its content")
    # Without MAP_NORESERVE, Linux maps no file that is larger than memory.
    memory = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | mmap.MAP_NORESERVE)
    memory.madvise(mmap.MADV_RANDOM)  # under memory pressure, read-ahead would evict needed rows
    version, table = orjson.loads(memory[footer_offset - table_length : footer_offset])
    if version != FORMAT_VERSION:
        raise ValueError(f"the snapshot has format version {version}; expected {FORMAT_VERSION}")
    return _map_arrays(memory, table)


def _map_arrays(memory: mmap.mmap, table: _Table) -> StateDict:
    return {
        key: _map_arrays(memory, entry) if isinstance(entry, dict) else _map_array(memory, entry)
        for key, entry in table.items()
    }


def _map_array(memory: mmap.mmap, entry: _ArrayEntry) -> Array | GrowableArray:
    offset, dtype_description, shape, length = entry
    array: Array = np.ndarray(shape, descr_to_dtype(dtype_description), memory, offset)
    return array if length is None else GrowableArray.from_buffer(array, length)


def prefetch_rows(array: GrowableArray, rows: Array) -> None:
    """If `array` is memory-mapped, request all `rows` at once instead of by page faults.

    The requests take a third as long as a search in the page cache, so they are made only if
    reading the first rows needs the disk.
    """
    values = array.values
    memory = getattr(values.base, "base", None)
    if not isinstance(memory, mmap.mmap):
        return
    fault_count = _count_major_faults()
    values.take(rows[:_PROBED_ROW_COUNT], axis=0)
    if _count_major_faults() == fault_count:
        return
    array_offset = values.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
    row_bytes = values.strides[0]
    for row_offset in (array_offset + rows * row_bytes).tolist():
        offset_in_page = row_offset % mmap.PAGESIZE
        memory.madvise(mmap.MADV_WILLNEED, row_offset - offset_in_page, offset_in_page + row_bytes)


def _count_major_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


def _compute_checksum(file: IO[bytes], end: int) -> int:
    """Read `end` bytes in chunks, so that the file does not stay in this process's memory."""
    file.seek(0)
    checksum = 0
    for start in range(0, end, _CHECKSUM_CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(_CHECKSUM_CHUNK_BYTES, end - start)), checksum)
    return checksum
