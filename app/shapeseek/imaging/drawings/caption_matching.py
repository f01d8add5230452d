"""Assignment of a sheet's captions to its figures."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.imaging.run_length import Runs, get_bounding_box

_MIN_DISTANCE_RATIO = 1.5  # a caption is ambiguous if an uncaptioned figure is nearly as close
_MAX_SAMPLED_RUNS = 2000  # more make the distance to a figure slower and hardly more exact


def measure_gap(caption: Box, figure: Runs) -> float:
    """Return the mean of the distances from the center of `caption` to `figure` and to its box."""
    x, y, width, height = caption
    # A figure includes an undetected caption, and may include that of its neighbor.
    rows, starts, stops = figure.T
    is_own = (rows >= y) & (rows < y + height) & (starts >= x) & (stops <= x + width)
    runs = figure if is_own.all() else figure[~is_own]
    box = get_bounding_box(runs)
    center_x = x + width / 2
    center_y = y + height / 2
    rows, starts, stops = runs[:: len(runs) // _MAX_SAMPLED_RUNS + 1].T
    to_lines = np.hypot(np.clip(center_x, starts, stops) - center_x, rows - center_y).min()
    to_box = np.hypot(
        np.clip(center_x, box.x, box.x + box.width) - center_x,
        np.clip(center_y, box.y, box.y + box.height) - center_y,
    )
    return float(to_lines + to_box) / 2


def assign_labels(labels: Sequence[str | None], distances: Array) -> list[str | None]:
    """Return each figure's label, given the (captions, figures) matrix of `distances`.

    >>> assign_labels(["1", "2"], np.array([[5.0, 90], [3, 6]]))
    ['1', '2']
    >>> assign_labels(["1", "2"], np.array([[5.0], [3]]))
    [None]
    """
    caption_count, figure_count = distances.shape
    matches = _match_captions(distances)
    assigned: list[str | None] = [None] * figure_count
    uncaptioned = [figure for figure in range(figure_count) if figure not in matches.values()]
    for caption, figure in matches.items():
        runner_up = distances[caption, uncaptioned].min(initial=np.inf)
        if runner_up >= _MIN_DISTANCE_RATIO * distances[caption, figure]:
            assigned[figure] = labels[caption]
    matched_labels = {labels[caption] for caption in matches}
    for caption in set(range(caption_count)) - matches.keys():
        if labels[caption] and labels[caption] not in matched_labels:  # else it is a reference
            assigned[int(distances[caption].argmin())] = None  # the region has several figures
    return [label if assigned.count(label) == 1 else None for label in assigned]


def _match_captions(distances: Array) -> dict[int, int]:
    """Map captions to distinct figures, swapping pairs while the squared distances decrease."""
    caption_count, figure_count = distances.shape
    size = max(distances.shape)
    costs = np.zeros((size, size))
    costs[:caption_count, :figure_count] = distances**2
    figures = list(range(size))
    has_improved = True
    while has_improved:
        has_improved = False
        for first, second in combinations(range(size), 2):
            current = costs[first, figures[first]] + costs[second, figures[second]]
            if costs[first, figures[second]] + costs[second, figures[first]] < current:
                figures[first], figures[second] = figures[second], figures[first]
                has_improved = True
    return {
        caption: figure
        for caption, figure in enumerate(figures[:caption_count])
        if figure < figure_count
    }
