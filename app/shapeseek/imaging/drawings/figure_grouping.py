"""Grouping of figure candidates into figures, by their captions or by the gaps between them.

Lengths are in `unit`s, 1% of the page's longer side.
"""

from itertools import combinations

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.drawings.figure_candidates import (
    FigureCandidate,
    compute_outline_distance,
)

# Without captions, a wider gap separates figures. Exploded views have narrower gaps.
_MIN_FIGURE_GAP = 5


def group_candidates(
    candidates: list[FigureCandidate], caption_corners: list[Array], unit: float
) -> Array:
    """Return a group id for each candidate.

    Candidates are merged, the closest and smallest first, until each caption has one group.
    """
    if len(candidates) == 1 or len(caption_corners) == 1:
        return np.zeros(len(candidates), np.int64)
    groups = np.arange(len(candidates))
    outlines = [candidate.outline for candidate in candidates]
    sizes = np.array(
        [max(candidate.area**0.5, candidate.size.max() / 3) for candidate in candidates]
    )
    weights = np.sqrt(sizes / sizes.max())
    captioned_indexes = set()
    for corners in caption_corners:
        distances = [compute_outline_distance(corners, outline) + unit for outline in outlines]
        captioned_indexes.add(int(np.argmin(distances / weights)))
    gaps = {
        (first, second): compute_outline_distance(outlines[first], outlines[second])
        for first, second in combinations(range(len(candidates)), 2)
    }
    for first, second in sorted(gaps, key=lambda pair: gaps[pair] * weights[list(pair)].min()):
        pair_groups = {groups[first], groups[second]}
        if caption_corners:
            both_captioned = pair_groups <= {groups[index] for index in captioned_indexes}
            should_merge = len(set(groups)) > len(caption_corners) and not both_captioned
        else:
            smaller_size = min(sizes[groups == group].max() for group in pair_groups)
            is_minor = smaller_size < sizes.max() / 4
            should_merge = is_minor or gaps[first, second] < _MIN_FIGURE_GAP * unit
        if should_merge:
            groups[groups == groups[second]] = groups[first]
    return groups


def compute_group_boxes(candidates: list[FigureCandidate], groups: Array) -> Array:
    """Return left, top, right and bottom for each group, in the row of the group's id."""
    boxes = np.zeros((len(candidates), 4))
    for group in set(groups):
        outline = np.concatenate([candidates[i].outline for i in np.flatnonzero(groups == group)])
        boxes[group] = *outline.min(axis=0), *outline.max(axis=0)
    return boxes
