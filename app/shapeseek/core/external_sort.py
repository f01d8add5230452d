"""A stable sort of columns that need not fit in memory."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from shapeseek.core.arrays import Array, GrowableArray
from shapeseek.core.spill import read_rows

# Sorted in memory at a time. The number of reads is the square of the number of such runs.
RUN_BYTES = 16 << 20
_KEY_SAMPLES_PER_RUN = 1024  # more give output batches of more equal sizes


def sort_columns(columns: Sequence[Array]) -> Iterator[list[Array]]:
    """Yield non-empty batches of the rows of `columns`, in the order of the first column.

    Runs are sorted one at a time. Each batch then merges one range of keys from all runs.
    """
    row_count = len(columns[0])
    if not row_count:
        return
    run_length = max(RUN_BYTES // sum(column[:1].nbytes for column in columns), 1)
    run_starts = range(0, row_count, run_length)
    runs = [GrowableArray(column.dtype, *column.shape[1:]) for column in columns]
    sample_stride = max(run_length // _KEY_SAMPLES_PER_RUN, 1)
    key_samples = []
    for start in run_starts:
        run = _sort_in_memory([read_rows(column, start, start + run_length) for column in columns])
        key_samples.append(run[0][::sample_stride].copy())
        for output, column in zip(runs, run, strict=True):
            output.extend(column)
    splitters = np.unique(np.sort(np.concatenate(key_samples))[:: run_length // sample_stride])
    run_bounds = [
        start + _find_bounds(read_rows(runs[0].values, start, start + run_length), splitters)
        for start in run_starts
    ]
    for index, (starts, stops) in enumerate(pairwise(np.transpose(run_bounds))):
        parts = (
            [read_rows(column.values, start, stop) for column in runs]
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
            if stop > start
        )
        if index % 2 == 0:  # any number of rows can equal a splitter, but they need no merge
            yield from parts
        elif (stops > starts).any():
            yield _sort_in_memory([np.concatenate(column) for column in zip(*parts, strict=True)])


def _find_bounds(keys: Array, splitters: Array) -> Array:
    """Return the start and stop of each splitter in the sorted `keys`, and then their length."""
    bounds = np.column_stack([keys.searchsorted(splitters), keys.searchsorted(splitters, "right")])
    return np.append(bounds, len(keys))


def _sort_in_memory(columns: Sequence[Array]) -> list[Array]:
    order = np.argsort(columns[0], kind="stable")
    return [column.take(order, axis=0) for column in columns]
