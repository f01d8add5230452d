"""Fine codes: 6 bits for each dimension, which select a search's candidates from a shortlist."""

import heapq

import numpy as np

from shapeseek.core.arrays import ONE, Array, find_lowest_bit, kernel, summing_kernel
from shapeseek.index.ivf.intrinsics import prefetch_item

# In a code of w uint32 words, field p of word i holds dimension w * p + i.
FIELDS_PER_WORD = 5
MAX_CODE = 63
_FIELD_BITS = 6
_BIN_COUNT = 256  # of the counting sort that orders a shortlist
_MAX_KEY_SPAN = 1 << 24  # of its bins: a factor of 4 in the estimates
_SAMPLE_STRIDE = 32  # of the estimates from which a shortlist's threshold is chosen
_PREFETCH_DISTANCE = 6  # codes that are loading while one is compared
_CACHE_LINE_WORDS = 16
_MIN_KEY = -(2**31)
_MAX_KEY = 2**31 - 1
_SHORTLIST_GROWTH = 4  # a longer shortlist takes longer to sort, and is exhausted less often


@kernel
def encode_fine(vectors: Array, lists: Array, ranges: Array) -> Array:
    """Return codes such that value = ranges[list, 0] + ranges[list, 1] * code."""
    word_count = ranges.shape[2] // FIELDS_PER_WORD
    codes = np.zeros((len(vectors), word_count), np.uint32)
    values = np.zeros((FIELDS_PER_WORD, word_count), np.int32)
    flat_values = values.reshape(-1)
    for row, list_index in enumerate(lists):
        for i in range(vectors.shape[1]):
            offset = vectors[row, i] - ranges[list_index, 0, i]
            flat_values[i] = np.int32(offset / ranges[list_index, 1, i] + np.float32(0.5))
        for i in range(word_count):
            word = 0
            for field in range(FIELDS_PER_WORD):
                word |= values[field, i] << _FIELD_BITS * field
            codes[row, i] = word
    return codes


@kernel
def _find_threshold(keys: Array, count: int) -> int:
    """Return a value that about `count` of the `keys` do not exceed."""
    sample = keys[::_SAMPLE_STRIDE]
    rank = count // _SAMPLE_STRIDE
    if rank >= len(sample):
        return _MAX_KEY
    low = np.int64(_MIN_KEY)
    high = np.int64(_MAX_KEY)
    sample = sample.copy()
    while low < high:  # a bisection is vectorized, unlike a partition
        middle = np.int32((low + high) >> 1)
        lower_count = np.int32(0)
        for i in range(len(sample)):
            lower_count = np.int32(lower_count + np.int32(sample[i] <= middle))
        if lower_count > rank:
            high = np.int64(middle)
        else:
            low = np.int64(middle) + 1
    return int(high)


@kernel
def _sort_range(keys: Array, low: int, high: int) -> Array:
    """Return the indexes of the `keys` from `low` to `high`, in approximate order."""
    indexes = np.empty(len(keys), np.uint32)
    count = 0
    smallest = high
    largest = low
    # Few keys are in the range, so their flags are computed as vectors and tested 8 at a time.
    flag_words = np.zeros(len(keys) // 8 + 1, np.uint64)
    flags = flag_words.view(np.uint8)
    for i in range(len(keys)):
        flags[i] = (keys[i] >= np.int32(low)) & (keys[i] <= np.int32(high))
    for word in range(len(flag_words)):
        bits = flag_words[word]
        while bits:
            index = 8 * word + find_lowest_bit(bits) // 8
            bits &= bits - ONE
            indexes[count] = index
            count += 1
            smallest = min(smallest, keys[index])
            largest = max(largest, keys[index])
    smallest = max(smallest, largest - _MAX_KEY_SPAN)
    factor = (_BIN_COUNT - 1) / max(largest - smallest, 1)
    bins = np.empty(count, np.uint32)
    offsets = np.zeros(_BIN_COUNT + 1, np.uint32)
    for i in range(count):
        bins[i] = int(max(keys[indexes[i]] - smallest, 0) * factor)
        offsets[bins[i] + 1] += 1
    for i in range(_BIN_COUNT):
        offsets[i + 1] += offsets[i]
    order = np.empty(count, np.uint32)
    for i in range(count):
        order[offsets[bins[i]]] = indexes[i]
        offsets[bins[i]] += 1
    return order


@summing_kernel
def _compute_distance(query: Array, is_l2: bool, ranges: Array, code: Array) -> float:
    """Return the L1 or squared L2 distance. `query` is padded as `ranges` is."""
    total = np.float32(0)
    word_count = np.uint64(len(code))
    for i in range(word_count):
        word = np.int32(code[i])
        for field in range(FIELDS_PER_WORD):
            dimension = np.uint64(field) * word_count + i
            value = np.float32(np.int32((word >> _FIELD_BITS * field) & MAX_CODE))
            difference = abs(value * ranges[1, dimension] + ranges[0, dimension] - query[dimension])
            total += difference * (difference if is_l2 else np.float32(1))
    return np.float64(total)


@kernel
def select_candidates(
    query: Array,
    is_l2: bool,
    allowed: Array,
    count: int,
    min_compared_count: int,
    overscan_factor: float,
    estimates: Array,
    positions: Array,
    lists: Array,
    ends: Array,
    rows: Array,
    ranges: Array,
    codes: Array,
) -> Array:
    """Return the `count` allowed rows with the nearest codes, among those with low `estimates`.

    Codes are compared in the order of `estimates`: `min_compared_count` of them, and then up to
    `overscan_factor` times the rank at which the result last changed.
    """
    padded_query = np.zeros(ranges.shape[2], np.float32)
    for i in range(len(query)):
        padded_query[i] = query[i]
    word_count = codes.shape[1]
    nearest = [(0.0, np.int64(0)) for _ in range(0)]  # a heap of negated distances and rows
    compared_count = 0
    stop = float(min_compared_count)
    keys = estimates.view(np.int32)  # positive floats have the order of their bits
    threshold = _MIN_KEY - 1
    shortlist_size = min_compared_count
    while compared_count < stop and threshold < _MAX_KEY:
        shortlist_size *= _SHORTLIST_GROWTH
        low = threshold + 1
        threshold = _find_threshold(keys, shortlist_size)
        order = _sort_range(keys, low, threshold)
        shortlist = np.empty(len(order), np.uint32)
        for index in range(len(order)):
            shortlist[index] = rows[positions[order[index]]]
        for index, row in enumerate(shortlist):
            upcoming = shortlist[min(index + _PREFETCH_DISTANCE, len(shortlist) - 1)]
            prefetch_item(allowed, upcoming)
            for word in range(0, word_count + _CACHE_LINE_WORDS - 1, _CACHE_LINE_WORDS):
                prefetch_item(codes, upcoming * word_count + min(word, word_count - 1))
            if not allowed[row]:
                continue
            list_index = lists[np.searchsorted(ends, order[index], "right")]
            distance = _compute_distance(padded_query, is_l2, ranges[list_index], codes[row])
            compared_count += 1
            row_index = np.int64(row)
            if len(nearest) < count:
                heapq.heappush(nearest, (-distance, row_index))
            elif -distance > nearest[0][0]:
                heapq.heapreplace(nearest, (-distance, row_index))
                stop = max(stop, overscan_factor * compared_count)
            if compared_count >= stop:
                break
    return np.array([row for _, row in nearest])
