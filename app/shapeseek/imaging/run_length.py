"""Run-length encoding. About 2% of a sheet is foreground, so runs are faster than pixels.

Runs are an int32 array of shape (n, 3): row, first column, and the column after the last. They
are in raster order, and no two in a row touch.
"""

import numpy as np

from shapeseek.core.arrays import ONE, Array, count_bits, find_lowest_bit, kernel
from shapeseek.imaging.box import Box as Box

Runs = Array


def find_runs(mask: Array, *, zeros: bool = False) -> Runs:
    """Return the runs of the non-zero pixels of the 2-D `mask`, or with `zeros`, of its zeros.

    >>> find_runs(np.array([[0, 1, 1, 0, 1]])).tolist()
    [[0, 1, 3], [0, 4, 5]]
    """
    height, width = mask.shape
    packed = np.packbits(mask, axis=1, bitorder="little")
    if zeros:
        packed ^= np.packbits(np.ones(width, bool), bitorder="little")
    padded = np.zeros((height, width // 64 * 8 + 8), np.uint8)  # so that every run ends
    padded[:, : packed.shape[1]] = packed
    return _find_runs_in_words(padded.view(np.uint64))


@kernel
def _find_runs_in_words(words: Array) -> Runs:
    count = 0
    for word in words.ravel():
        count += count_bits(word & ~(word << ONE))
    runs = np.empty((count, 3), np.int32)
    count = 0
    for row in range(words.shape[0]):
        carry = np.uint64(0)
        is_in_run = False
        for word_index in range(words.shape[1]):
            word = words[row, word_index]
            edges = word ^ ((word << ONE) | carry)
            carry = word >> np.uint64(63)
            while edges:
                column = 64 * word_index + find_lowest_bit(edges)
                edges &= edges - ONE
                if is_in_run:
                    runs[count, 2] = column
                    count += 1
                else:
                    runs[count, 0] = row
                    runs[count, 1] = column
                is_in_run = not is_in_run
    return runs[:count]


def create_box_runs(box: Box) -> Runs:
    runs = np.full((box.height, 3), [0, box.x, box.x + box.width], np.int32)
    runs[:, 0] = np.arange(box.y, box.y + box.height)
    return runs


def compute_area(runs: Runs) -> int:
    return int((runs[:, 2] - runs[:, 1]).sum())


def get_bounding_box(runs: Runs) -> Box:
    if not len(runs):
        return Box(0, 0, 0, 0)
    left, top = int(runs[:, 1].min()), int(runs[0, 0])
    return Box(left, top, int(runs[:, 2].max()) - left, int(runs[-1, 0]) + 1 - top)


def translate_runs(runs: Runs, x: int, y: int) -> Runs:
    return runs + np.array([y, x, x], np.int32)


def clip_runs(runs: Runs, box: Box) -> Runs:
    """Return the parts of `runs` inside `box`, in the same coordinates."""
    first, last = np.searchsorted(runs[:, 0], [box.y, box.y + box.height])
    clipped = runs[first:last].copy()
    np.clip(clipped[:, 1:], box.x, box.x + box.width, out=clipped[:, 1:])
    nonempty: Runs = clipped[clipped[:, 2] > clipped[:, 1]]
    return nonempty


def rasterize_runs(runs: Runs, box: Box) -> Array:
    """Return a boolean array of the size of `box`, which must contain all `runs`."""
    mask = np.zeros((box.height, box.width), bool)
    _fill_runs(runs, mask, box.x, box.y)
    return mask


@kernel
def _fill_runs(runs: Runs, mask: Array, x: int, y: int) -> None:
    for i in range(len(runs)):
        mask[runs[i, 0] - y, runs[i, 1] - x : runs[i, 2] - x] = True


def merge_runs(*run_arrays: Runs) -> Runs:
    """Return the union of runs that may be unordered or overlap, in canonical form."""
    runs = np.concatenate(run_arrays).astype(np.int32, copy=False)
    order = np.argsort(runs[:, 0].astype(np.int64) << 32 | runs[:, 1], kind="stable")
    return _merge_sorted_runs(runs, order)


@kernel
def _merge_sorted_runs(runs: Runs, order: Array) -> Runs:
    merged = np.empty_like(runs)
    count = 0
    for i in order:
        if count and merged[count - 1, 0] == runs[i, 0] and merged[count - 1, 2] >= runs[i, 1]:
            merged[count - 1, 2] = max(merged[count - 1, 2], runs[i, 2])
        else:
            for column in range(3):
                merged[count, column] = runs[i, column]
            count += 1
    return merged[:count]
