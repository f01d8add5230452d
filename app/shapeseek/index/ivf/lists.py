"""The selection of the lists, and of the rows in them, that a search scans."""

import numpy as np

from shapeseek.core.arrays import Array, kernel, summing_kernel

_COUNT_BATCH_SIZE = 4096
_GROUP_SIZE = 64  # lists whose smallest distance is kept, so that finding the next one is quick
# Reading the mask for a row takes longer than comparing its code. A list is therefore selected
# whole if this fraction of its rows at this stride is allowed.
_MIN_ALLOWED_FRACTION = 0.75
_SAMPLE_STRIDE = 16
# So at least one in this many of the selected positions is allowed.
MAX_POSITIONS_PER_ALLOWED_ROW = 22
_VISITED = 2**31 - 1


@kernel
def has_more_than(mask: Array, limit: int) -> bool:
    """Return whether more than `limit` items are set. A dense mask is not read to its end."""
    count = 0
    for start in range(0, len(mask), _COUNT_BATCH_SIZE):
        batch = mask[start : start + _COUNT_BATCH_SIZE].view(np.uint8)
        batch_count = np.uint16(0)
        for i in range(len(batch)):
            batch_count = np.uint16(batch_count + batch[i])
        count += int(batch_count)
        if count > limit:
            return True
    return False


@summing_kernel
def _compute_centroid_distances(point: Array, centroids: Array) -> Array:
    """Return the squared distances in the leading components, which `centroids` has."""
    distances = np.zeros(centroids.shape[1], np.float32)
    for component in range(len(centroids)):
        coordinate = point[component]
        for i in range(len(distances)):
            difference = centroids[component, i] - coordinate
            distances[i] += difference * difference
    return distances


@kernel
def _find_minimum(keys: Array) -> int:
    minimum = np.int32(_VISITED)
    for i in range(len(keys)):
        minimum = min(minimum, keys[i])
    return int(minimum)


@kernel
def _pop_nearest(keys: Array, group_minimums: Array) -> int:
    """Return the flat index of the smallest of `keys` (groups, size), and mark it as visited."""
    group = group_minimums.argmin()
    index = keys[group].argmin()
    keys[group, index] = _VISITED
    group_minimums[group] = _find_minimum(keys[group])
    return int(group * _GROUP_SIZE + index)


@kernel
def _is_mostly_allowed(allowed: Array, rows: Array) -> bool:
    sample = rows[::_SAMPLE_STRIDE]
    allowed_count = 0
    for row in sample:
        allowed_count += int(allowed[row])
    return allowed_count >= _MIN_ALLOWED_FRACTION * len(sample)


@kernel
def select_positions(
    point: Array, allowed: Array, count: int, centroids: Array, list_offsets: Array, rows: Array
) -> tuple[Array, Array, Array, Array]:
    """Select `count` positions of `rows` from the nearest lists, or else all allowed positions.

    Return them, their lists, the end of each list among them, and the squared distances to all
    centroids. Some positions may be of rows that are not allowed.
    """
    distances = _compute_centroid_distances(point, centroids)
    group_count = (len(distances) + _GROUP_SIZE - 1) // _GROUP_SIZE
    keys = np.full((group_count, _GROUP_SIZE), _VISITED, np.int32)
    flat_keys = keys.reshape(-1)
    bits = distances.view(np.int32)  # non-negative floats have the order of their bits
    for i in range(len(bits)):
        flat_keys[i] = min(bits[i], np.int32(_VISITED - 1))
    group_minimums = np.empty(group_count, np.int32)
    for group in range(group_count):
        group_minimums[group] = _find_minimum(keys[group])
    positions = np.empty(count, np.uint32)
    lists = np.empty(len(distances), np.int64)
    ends = np.empty(len(distances), np.int64)
    list_count = 0
    end = 0
    for _ in range(len(distances)):
        list_index = _pop_nearest(keys, group_minimums)
        first, stop = list_offsets[list_index : list_index + 2]
        output = positions[end:]
        size = min(stop - first, len(output))
        if _is_mostly_allowed(allowed, rows[first : first + size]):
            for i in range(size):
                output[i] = first + i
        else:
            size = 0
            for position in range(np.uint64(first), np.uint64(stop)):
                output[np.uint64(size)] = position
                size += int(allowed[rows[position]])  # a branch here would be unpredictable
                if size == len(output):
                    break
        if size:
            end += size
            lists[list_count] = list_index
            ends[list_count] = end
            list_count += 1
        if end == count:
            break
    return positions[:end], lists[:list_count], ends[:list_count], distances
