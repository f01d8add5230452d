"""8-connected component labeling of runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.imaging.box import Box
from shapeseek.imaging.run_length import Runs, rasterize_runs


@dataclass(frozen=True)
class ConnectedComponents:
    runs: Runs
    labels: Array  # the component of each run
    edges: Array  # (n, 4): left, top, right and bottom, the last two exclusive
    areas: Array

    def __len__(self) -> int:
        return len(self.areas)

    @cached_property
    def sizes(self) -> Array:
        """The (n, 2) widths and heights."""
        return self.edges[:, 2:] - self.edges[:, :2]

    @cached_property
    def max_sides(self) -> Array:
        max_sides: Array = np.maximum(self.sizes[:, 0], self.sizes[:, 1])
        return max_sides

    @cached_property
    def centers(self) -> Array:
        """The (n, 2) x and y of the centers of the bounding boxes."""
        centers: Array = (self.edges[:, :2] + self.edges[:, 2:]) // 2
        return centers

    @cached_property
    def row_starts(self) -> Array:
        """Row r has the runs from row_starts[r] to row_starts[r + 1]."""
        rows = np.arange(self.edges[:, 3].max(initial=0) + 1, dtype=np.int32)
        return np.searchsorted(self.runs[:, 0], rows)

    def select_runs(self, is_selected: Array) -> Runs:
        return self.runs.compress(is_selected.take(self.labels), axis=0)

    def rasterize_component(self, label: int, margin: int) -> Array:
        left, top, right, bottom = self.edges[label].tolist()
        rows = slice(self.row_starts[top], self.row_starts[bottom])
        runs = self.runs[rows].compress(self.labels[rows] == label, axis=0)
        return rasterize_runs(runs, Box(left, top, right - left, bottom - top).expand(margin))

    def split_runs(self) -> list[Runs]:
        """Return the runs of each component."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(self.runs[order], np.cumsum(np.bincount(self.labels))[:-1])


def find_components(runs: Runs) -> ConnectedComponents:
    return ConnectedComponents(runs, *_label_runs(runs))


@kernel
def _label_runs(runs: Runs) -> tuple[Array, Array, Array]:
    """Return the labels, edges and areas, by union-find over runs that touch across rows."""
    parents = np.arange(len(runs)).astype(np.int32)
    above = 0
    for i in range(len(runs)):
        row, start, stop = runs[i, 0], runs[i, 1], runs[i, 2]
        while runs[above, 0] < row - 1 or (runs[above, 0] == row - 1 and runs[above, 2] < start):
            above += 1
        other = above
        current_root = i
        while runs[other, 0] == row - 1 and runs[other, 1] <= stop:
            root = other
            while parents[root] != root:
                parents[root] = parents[parents[root]]
                root = parents[root]
            parents[max(root, current_root)] = min(root, current_root)
            current_root = min(root, current_root)
            other += 1
    count = 0
    for i in range(len(runs)):  # a parent comes before its children, so it has its label already
        if parents[i] == i:
            parents[i] = count
            count += 1
        else:
            parents[i] = parents[parents[i]]
    edges = np.zeros((count, 4), np.int64)
    areas = np.zeros(count, np.int64)
    for i in range(len(runs)):
        label = parents[i]
        if not areas[label]:
            edges[label, 0] = runs[i, 1]
            edges[label, 1] = runs[i, 0]
        edges[label, 0] = min(edges[label, 0], runs[i, 1])
        edges[label, 2] = max(edges[label, 2], runs[i, 2])
        edges[label, 3] = runs[i, 0] + 1
        areas[label] += runs[i, 2] - runs[i, 1]
    return parents, edges, areas
