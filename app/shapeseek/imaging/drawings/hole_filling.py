"""Filling of the pinholes that dithering leaves in strokes, which would become skeleton loops."""

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.connected_components import find_components
from shapeseek.imaging.run_length import Runs


def fill_pinholes(foreground: Runs, max_size: int) -> Runs:
    """Fill the holes whose width and height are at most `max_size` pixels."""
    is_narrow_gap = (foreground[1:, 0] == foreground[:-1, 0]) & (
        foreground[1:, 1] - foreground[:-1, 2] <= max_size
    )
    gap_indexes = np.flatnonzero(is_narrow_gap)
    gaps = find_components(
        np.stack(
            [
                foreground[gap_indexes, 0],
                foreground[gap_indexes, 2],
                foreground[gap_indexes + 1, 1],
            ],
            axis=1,
        )
    )
    is_hole = gaps.max_sides <= max_size
    is_hole[
        gaps.labels.compress(~_find_enclosed_gaps(gaps.runs, _join_runs(foreground, is_narrow_gap)))
    ] = False
    is_narrow_gap[gap_indexes] = is_hole.take(gaps.labels)
    return _join_runs(foreground, is_narrow_gap)


@kernel
def _join_runs(runs: Runs, joins_next: Array) -> Runs:
    joined = np.empty_like(runs)
    count = 0
    for i in range(len(runs)):
        if not (i and joins_next[i - 1]):
            joined[count, 0] = runs[i, 0]
            joined[count, 1] = runs[i, 1]
            count += 1
        joined[count - 1, 2] = runs[i, 2]
    return joined[:count]


@kernel
def _find_enclosed_gaps(gaps: Runs, runs: Runs) -> Array:
    """Return whether the rows above and below each gap have a run that spans it."""
    is_enclosed = np.ones(len(gaps), np.bool_)
    for step in (-1, 1):
        run_index = 0
        for i in range(len(gaps)):
            row, start, stop = gaps[i, 0] + step, gaps[i, 1], gaps[i, 2]
            while run_index + 1 < len(runs) and (runs[run_index, 0], runs[run_index, 2]) < (
                row,
                stop,
            ):
                run_index += 1
            is_enclosed[i] &= (
                runs[run_index, 0] == row
                and runs[run_index, 1] <= start
                and runs[run_index, 2] >= stop
            )
    return is_enclosed
