"""The skeleton as a graph of pixels, its spurs, and the strokes between its nodes."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor

import numpy as np

from shapeseek.core.arrays import ONE, Array, count_bits, find_lowest_bit, kernel
from shapeseek.features.line_art.thickness import compute_line_thickness
from shapeseek.features.line_art.thinning import thin_foreground
from shapeseek.imaging.run_length import Runs


@dataclass(frozen=True)
class Skeleton:
    """A pixel graph: `points` (n, 2) are rows and columns in raster order.

    `neighbors` (n, 4) holds pixel indexes, padded with -1. Adjacency is mixed: a diagonal step
    counts only where no two axial steps replace it. A bend therefore forms no triangle, and a
    junction is a pixel with at least three neighbors. `thickness` is the paper's Th.
    """

    points: Array
    neighbors: Array
    thickness: float

    @cached_property
    def lifetimes(self) -> Array:
        return remove_spurs(self.neighbors, floor(self.thickness))

    @cached_property
    def end_degrees(self) -> Array:
        """Each pixel's degree after ceil(Th / 2) spur removals, or -1 if it is removed."""
        return _compute_degrees(self.neighbors, self.lifetimes, ceil(self.thickness / 2))

    @cached_property
    def junction_degrees(self) -> Array:
        """Each pixel's degree after floor(Th) spur removals, or -1 if it is removed."""
        return _compute_degrees(self.neighbors, self.lifetimes, floor(self.thickness))

    @cached_property
    def strokes(self) -> tuple[Array, Array]:
        """Stroke i is the pixels path[starts[i]:starts[i + 1]], from one node to the next.

        A loop with no node ends on its first pixel.
        """
        return _trace_strokes(self.neighbors, self.junction_degrees)


def skeletonize(runs: Runs) -> Skeleton:
    return Skeleton(*_build_pixel_graph(thin_foreground(runs)), compute_line_thickness(runs))


@kernel
def _build_pixel_graph(words: Array) -> tuple[Array, Array]:
    count = 0
    for word in words.ravel():
        count += count_bits(word)
    points = np.empty((count, 2), np.int32)
    neighbors = np.full((count, 4), -1, np.int32)
    degrees = np.zeros(count, np.uint8)
    # The latest pixel of each column and its row, separately for even and odd rows.
    latest = np.zeros((2, 64 * words.shape[1]), np.int32)
    latest_row = np.full((2, 64 * words.shape[1]), -2, np.int32)
    pixel = 0
    for row in range(1, len(words) - 1):
        current_parity = row & 1
        previous_parity = 1 - (row & 1)
        for index in range(1, words.shape[1] - 1):
            word = words[row, index]
            while word:
                column = 64 * index + find_lowest_bit(word)
                word &= word - ONE
                points[pixel, 0], points[pixel, 1] = row - 1, column - 64
                latest[current_parity, column] = pixel
                latest_row[current_parity, column] = row
                west = latest_row[current_parity, column - 1] == row
                east = (words[row, (column + 1) >> 6] >> np.uint64((column + 1) & 63)) & ONE
                north = latest_row[previous_parity, column] == row - 1
                north_west = (
                    not (north or west) and latest_row[previous_parity, column - 1] == row - 1
                )
                north_east = (
                    not (north or east) and latest_row[previous_parity, column + 1] == row - 1
                )
                for is_adjacent, neighbor in (
                    (west, np.int32(pixel - 1)),
                    (north_west, latest[previous_parity, column - 1]),
                    (north, latest[previous_parity, column]),
                    (north_east, latest[previous_parity, column + 1]),
                ):
                    if is_adjacent:
                        neighbors[pixel, degrees[pixel]] = neighbor
                        neighbors[neighbor, degrees[neighbor]] = pixel
                        degrees[pixel] += 1
                        degrees[neighbor] += 1
                pixel += 1
    return points, neighbors


@kernel
def remove_spurs(neighbors: Array, iteration_count: int) -> Array:
    """Return how many iterations each pixel survives, if each removes all end points.

    The last pixel of a connected component is never removed.
    """
    count = len(neighbors)
    lifetimes = np.full(count, iteration_count, np.int32)
    degrees = np.zeros(count, np.int8)
    queue = np.empty(count, np.int32)
    head = tail = 0
    for pixel in range(count):
        for slot in range(4):
            degrees[pixel] += 1 if neighbors[pixel, slot] >= 0 else 0
        if degrees[pixel] == 1:
            queue[tail] = pixel
            tail += 1
    for iteration in range(iteration_count):
        first = head
        head = tail
        for index in range(first, head):
            pixel = queue[index]
            if degrees[pixel] == 0:
                continue
            lifetimes[pixel] = iteration
            for slot in range(4):
                neighbor = neighbors[pixel, slot]
                if neighbor >= 0 and lifetimes[neighbor] == iteration_count:
                    degrees[neighbor] -= 1
                    if degrees[neighbor] == 1:
                        queue[tail] = neighbor
                        tail += 1
    return lifetimes


@kernel
def _compute_degrees(neighbors: Array, lifetimes: Array, iteration_count: int) -> Array:
    degrees = np.full(len(neighbors), -1, np.int8)
    for pixel in range(len(neighbors)):
        if lifetimes[pixel] >= iteration_count:
            degree = 0
            for slot in range(4):
                neighbor = neighbors[pixel, slot]
                if neighbor >= 0 and lifetimes[neighbor] >= iteration_count:
                    degree += 1
            degrees[pixel] = degree
    return degrees


@kernel
def _trace_strokes(neighbors: Array, degrees: Array) -> tuple[Array, Array]:
    count = len(neighbors)
    path = np.empty(4 * count, np.int32)
    starts = np.zeros(2 * count + 1, np.int64)
    is_visited = np.zeros(count, np.bool_)
    stroke_count = index = 0
    for traces_loops in (False, True):
        for first in range(count):
            if degrees[first] <= 0 or (degrees[first] == 2) != traces_loops or is_visited[first]:
                continue
            is_visited[first] = True
            for slot in range(4):
                previous = first
                pixel = neighbors[first, slot]
                if pixel < 0 or degrees[pixel] < 0 or is_visited[pixel]:
                    continue
                path[index], path[index + 1] = first, pixel
                index += 2
                while degrees[pixel] == 2 and pixel != first:
                    is_visited[pixel] = True
                    for next_slot in range(4):
                        neighbor = neighbors[pixel, next_slot]
                        if neighbor != previous and degrees[neighbor] >= 0:
                            break
                    previous = pixel
                    pixel = neighbor
                    path[index] = pixel
                    index += 1
                stroke_count += 1
                starts[stroke_count] = index
    return path[:index], starts[: stroke_count + 1]
