"""Bridging of dashed and dotted lines, so that each is one line and not hundreds of end points."""

import math

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import ConnectedComponents, find_components
from shapeseek.imaging.run_length import Runs, clip_runs, merge_runs

_MAX_DOT_COUNT = 4000  # more are stippling or a halftone, and are not bridged
_BEND_ANGLES = 0.0, 0.2, -0.2, 0.42, -0.42  # radians that a dashed line may bend across a gap
_DOT_RAY_COUNT = 24
_MIN_CHAIN_LENGTH = 4  # the stems and dots of letters line up by chance in twos and threes


def bridge_dashed_lines(foreground: Runs, page: Box) -> ConnectedComponents:
    """Return the components of `foreground` after bridging each chain of dashes or dots."""
    components = find_components(foreground)
    bars = _fit_bars(foreground, components.labels, components.edges, components.areas)
    kinds = _classify_components(bars, max(page[2:]) / 12)
    gaps, ends = _find_gaps(foreground, components.labels, components.row_starts, bars, *kinds)
    gaps = gaps[_compute_chain_lengths(ends, len(components))[ends[:, 0]] >= _MIN_CHAIN_LENGTH]
    if not len(gaps):
        return components
    bridges = _draw_bridges(gaps)
    return find_components(
        merge_runs(foreground, clip_runs(merge_runs(bridges[bridges[:, 2] > 0]), page))
    )


def _classify_components(bars: Array, max_length: float) -> tuple[Array, Array, Array, bool]:
    """Return masks of the solid components, dashes and dots, and whether to bridge dots."""
    length, width, fill = bars[:, 3:].T
    is_solid = (fill > 0.62) & (length < max_length)
    is_dash = is_solid & (length >= 1.8 * width)
    is_dot = is_solid & ~is_dash & (fill > 0.8) & (length < max_length / 12)
    return is_solid, is_dash, is_dot, bool(np.count_nonzero(is_dot) <= _MAX_DOT_COUNT)


@kernel
def _compute_chain_lengths(ends: Array, count: int) -> Array:
    """Return the length of each component's chain. Only mutual links in `ends` count."""
    parents = np.arange(count)
    links = np.full((count, 2), -1)
    for label, other in ends:
        links[label, int(links[label, 0] >= 0)] = other
    for label, other in ends:
        if other >= 0 and (links[other, 0] == label or links[other, 1] == label):
            while parents[label] != label:
                label = parents[label]
            while parents[other] != other:
                other = parents[other]
            parents[max(label, other)] = min(label, other)
    lengths = np.zeros(count, np.int64)
    for label in range(count):
        parents[label] = parents[parents[label]]
        lengths[parents[label]] += 1
    return lengths[parents]


@kernel
def _fit_bars(runs: Runs, labels: Array, edges: Array, areas: Array) -> Array:
    """Fit a bar to each component's moments: (n, 6) x, y, angle, length, width and fill ratio."""
    sums = np.zeros((len(areas), 5))
    for i in range(len(runs)):
        label = labels[i]
        run_length = runs[i, 2] - runs[i, 1]
        x, y = (runs[i, 1] + runs[i, 2] - 1) / 2 - edges[label, 0], runs[i, 0] - edges[label, 1]
        sums[label, 0] += run_length * x
        sums[label, 1] += run_length * y
        sums[label, 2] += run_length * (x * x + run_length * run_length / 12)
        sums[label, 3] += run_length * (y * y + 1 / 12)
        sums[label, 4] += run_length * x * y
    bars = np.empty((len(areas), 6))
    for label, area in enumerate(areas):
        x, y = sums[label, 0] / area, sums[label, 1] / area
        xx, yy = sums[label, 2] / area - x * x, sums[label, 3] / area - y * y
        xy = sums[label, 4] / area - x * y
        anisotropy = math.hypot(xx - yy, 2 * xy)
        length = math.sqrt(6 * (xx + yy + anisotropy))
        width = math.sqrt(6 * (xx + yy - anisotropy))
        bars[label, 0] = x + edges[label, 0]
        bars[label, 1] = y + edges[label, 1]
        bars[label, 2] = math.atan2(2 * xy, xx - yy) / 2
        bars[label, 3] = length
        bars[label, 4] = area / length
        bars[label, 5] = area / (length * width)
    return bars


@kernel
def _cast_ray(
    runs: Runs,
    labels: Array,
    row_starts: Array,
    source_label: int,
    x: float,
    y: float,
    angle: float,
    max_distance: float,
) -> tuple[int, float]:
    """Return the first other component in the direction `angle` and its distance, or -1."""
    dx, dy = math.cos(angle), math.sin(angle)
    for step in range(1, int(max_distance) + 1):
        row, column = math.floor(y + step * dy + 0.5), math.floor(x + step * dx + 0.5)
        if not 0 <= row < len(row_starts) - 1:
            break
        low, high = row_starts[row], row_starts[row + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if runs[middle, 2] <= column else (low, middle)
        if low < row_starts[row + 1] and runs[low, 1] <= column and labels[low] != source_label:
            return int(labels[low]), float(step)
    return -1, 0.0


@kernel
def _find_gaps(
    runs: Runs,
    labels: Array,
    row_starts: Array,
    bars: Array,
    is_solid: Array,
    is_dash: Array,
    is_dot: Array,
    bridge_dots: bool,
) -> tuple[Array, Array]:
    """Return the (n, 5) gaps at the ends of dashes: start x and y, angle, length and line width.

    Also return the (n, 2) components at their ends. The second is -1 unless it is an aligned
    dash or dot.
    """
    gaps = np.empty((2 * len(bars), 5))
    ends = np.empty((2 * len(bars), 2), np.int64)
    count = 0
    for label in range(len(bars)):
        x = bars[label, 0]
        y = bars[label, 1]
        angle = bars[label, 2]
        length = bars[label, 3]
        width = bars[label, 4]
        max_distance = min(max(1.25 * length, 4 * width + 2), 12 * width + 10)
        min_aligned_count = 1
        if is_dot[label] and bridge_dots and width > 1.2:  # a dot points at its nearest neighbor
            nearest = max_distance + 1
            min_aligned_count = 2
            for ray in range(_DOT_RAY_COUNT):
                direction = math.tau * ray / _DOT_RAY_COUNT
                other, distance = _cast_ray(
                    runs, labels, row_starts, label, x, y, direction, nearest - 1
                )
                if other >= 0:
                    nearest = distance
                    angle = math.atan2(bars[other, 1] - y, bars[other, 0] - x)
            max_distance = min(max_distance, 1.5 * nearest)
        elif not is_dash[label]:
            continue
        gap_count = aligned_count = 0
        for heading in (angle, angle + math.pi):
            tip = max(length - width, 0.0) / 2
            start_x, start_y = x + tip * math.cos(heading), y + tip * math.sin(heading)
            for bend in _BEND_ANGLES:
                direction = heading + bend
                other, distance = _cast_ray(
                    runs, labels, row_starts, label, start_x, start_y, direction, max_distance
                )
                if other < 0:
                    continue
                bearing = math.atan2(bars[other, 1] - y, bars[other, 0] - x)
                is_parallel = is_dash[other] and abs(math.cos(bars[other, 2] - angle)) > 0.8
                is_similar = (is_parallel or is_dot[other]) and bars[other, 4] < 2 * width + 1
                ends[count + gap_count, 0] = label
                ends[count + gap_count, 1] = -1
                if is_similar and math.cos(bearing - heading) > 0.9:
                    ends[count + gap_count, 1] = other
                    aligned_count += 1
                    # Aim at its tip, so that the bridges from both sides are one.
                    half = max(bars[other, 3] - bars[other, 4], 0.0) / 2
                    half = math.copysign(half, math.cos(bars[other, 2] - bearing))
                    dx = bars[other, 0] - half * math.cos(bars[other, 2]) - start_x
                    dy = bars[other, 1] - half * math.sin(bars[other, 2]) - start_y
                    direction = math.atan2(dy, dx)
                    distance = math.hypot(dx, dy)
                elif bend != 0 and is_solid[other]:
                    continue
                gap = gaps[count + gap_count]
                gap[0] = start_x
                gap[1] = start_y
                gap[2] = direction
                gap[3] = distance
                gap[4] = width
                gap_count += 1
                break
        if aligned_count >= min_aligned_count:
            count += gap_count
    return gaps[:count], ends[:count]


@kernel
def _draw_bridges(gaps: Array) -> Runs:
    """Return a stroke across each gap, as one run per row. A run that ends at 0 is empty."""
    capacity = 0
    for gap in gaps:
        capacity += int(gap[3] + gap[4]) + 4
    runs = np.empty((capacity, 3), np.int32)
    count = 0
    for gap in gaps:
        dx, dy = math.cos(gap[2]), math.sin(gap[2])
        pen_size = max(round(gap[4] / (abs(dx) + abs(dy))), 1)  # of the square brush
        top = math.floor(min(gap[1], gap[1] + gap[3] * dy) - pen_size / 2 + 1) - 1
        first = count
        for row in range(int(gap[3] * abs(dy)) + pen_size + 3):
            runs[count, 0] = top + row
            runs[count, 1] = 2**30
            runs[count, 2] = 0
            count += 1
        for step in range(math.ceil(gap[3]) + 1):
            along = min(step, gap[3])
            left = max(math.floor(gap[0] + along * dx - pen_size / 2 + 1), 0)
            row = first + math.floor(gap[1] + along * dy - pen_size / 2 + 1) - top
            for run_index in range(row, row + pen_size):
                runs[run_index, 1] = min(runs[run_index, 1], left)
                runs[run_index, 2] = max(runs[run_index, 2], left + pen_size)
    return runs[:count]
