"""Homotopic thinning (Guo and Hall, 1989), on 64-pixel words and only near changes."""

import numpy as np

from shapeseek.core.arrays import ONE, Array, kernel
from shapeseek.imaging.run_length import Runs, get_bounding_box

_TOP_BIT = np.uint64(63)


def thin_foreground(runs: Runs) -> Array:
    """Return the skeleton as bits: pixel (r, c) is bit c % 64 of word [r + 1, c // 64 + 1].

    A border of zero words gives every pixel eight neighbors.
    """
    box = get_bounding_box(runs)
    words = np.zeros((box.y + box.height + 2, (box.x + box.width + 63) // 64 + 2), np.uint64)
    _pack_runs(runs, words)
    _thin_words(words.ravel(), words.shape[1], np.flatnonzero(words))
    return words


@kernel
def _pack_runs(runs: Runs, words: Array) -> None:
    full = ~np.uint64(0)
    for i in range(len(runs)):
        first, last = runs[i, 1], runs[i, 2] - 1
        for index in range(first >> 6, (last >> 6) + 1):
            low, high = max(first - 64 * index, 0), min(last - 64 * index, 63)
            words[runs[i, 0] + 1, index + 1] |= (full << np.uint64(low)) & (
                full >> np.uint64(63 - high)
            )


@kernel
def _has_two_or_more(a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> np.uint64:
    return (a & b) | (c & d) | ((a | b) & (c | d))


@kernel
def _find_removable_pixels(words: Array, index: int, stride: int, is_second_pass: int) -> np.uint64:
    """Return the pixels of one word that meet Guo and Hall's three conditions."""
    north = words[index - stride]
    center = words[index]
    south = words[index + stride]
    east = (center >> ONE) | (words[index + 1] << _TOP_BIT)
    west = (center << ONE) | (words[index - 1] >> _TOP_BIT)
    north_east = (north >> ONE) | (words[index - stride + 1] << _TOP_BIT)
    north_west = (north << ONE) | (words[index - stride - 1] >> _TOP_BIT)
    south_east = (south >> ONE) | (words[index + stride + 1] << _TOP_BIT)
    south_west = (south << ONE) | (words[index + stride - 1] >> _TOP_BIT)

    a1 = north_east | north
    b1 = north_west | west
    c1 = south_west | south
    d1 = south_east | east
    a2 = north_east | east
    b2 = north_west | north
    c2 = south_west | west
    d2 = south_east | south
    a = ~east & a1
    b = ~north & b1
    c = ~west & c1
    d = ~south & d1
    is_simple = (a | b | c | d) & ~_has_two_or_more(a, b, c, d)
    is_not_end = _has_two_or_more(a1, b1, c1, d1) & _has_two_or_more(a2, b2, c2, d2)
    is_enclosed = a1 & b1 & c1 & d1 & a2 & b2 & c2 & d2
    is_deferred = (c1 | ~north_west) & west if is_second_pass else (a1 | ~south_east) & east
    removable: np.uint64 = center & is_simple & is_not_end & ~is_enclosed & ~is_deferred
    return removable


@kernel
def _thin_words(words: Array, stride: int, active: Array) -> None:
    """Thin `words` in place. `active` initially indexes the non-zero words."""
    count = len(active)
    removed = np.empty(count, np.uint64)
    changed = np.empty(count, np.int64)
    # After an adjacent change, a word stays active for two passes: one of each subiteration.
    passes_left = np.zeros(len(words), np.uint8)
    for index in active:
        passes_left[index] = 2
    pass_count = 0
    while count:
        change_count = next_count = 0
        for i in range(count):
            index = active[i]
            removed[change_count] = _find_removable_pixels(words, index, stride, pass_count & 1)
            changed[change_count] = index
            change_count += 1 if removed[change_count] else 0
            passes_left[index] -= 1
            active[next_count] = index
            next_count += 1 if passes_left[index] else 0
        for i in range(change_count):
            words[changed[i]] &= ~removed[i]
            before = np.int64(removed[i] & ONE)
            after = np.int64(removed[i] >> _TOP_BIT)
            for middle in range(changed[i] - stride, changed[i] + stride + 1, stride):
                for neighbor in range(middle - before, middle + after + 1):
                    if words[neighbor]:
                        if not passes_left[neighbor]:
                            active[next_count] = neighbor
                            next_count += 1
                        passes_left[neighbor] = 2
        count = next_count
        pass_count = pass_count + 1
