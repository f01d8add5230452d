"""Groups of good frames that must not vouch for each other in calibration."""

from collections.abc import Sequence

import numpy as np

from shapeseek.core.arrays import Array

# Of the distance between unrelated frames. It is relative, because all frames of an aligned
# part are alike.
_DUPLICATE_DISTANCE_RATIO = 0.4


def assign_groups(thumbnails: Array, group_ids: Sequence[str | None]) -> Array:
    """A group index from 0 for each frame. Near-duplicates and equal `group_ids` share one."""
    distances = np.sqrt(np.maximum(2 - 2 * thumbnails @ thumbnails.T, 0))
    pair_distances = distances[np.triu_indices(len(distances), 1)]
    limit = _DUPLICATE_DISTANCE_RATIO * np.median(pair_distances)
    groups = np.full(len(distances), -1)
    # Leader clustering: connected components would chain a slow drift into one group.
    for index, row in enumerate(distances):
        if groups[index] < 0:
            groups[(groups < 0) & (row < limit)] = index
            groups[index] = index
    first_indices: dict[str, int] = {}
    for index, group_id in enumerate(group_ids):
        if group_id is not None:
            first_index = first_indices.setdefault(group_id, index)
            groups[groups == groups[index]] = groups[first_index]
    return np.unique(groups, return_inverse=True)[1]
