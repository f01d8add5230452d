"""Local primitives: end points, junctions and corners with their arms (LPH paper, II a to c).

The paper does not define its "distance based" rule for arms, so this rule is our own. An arm points
from the primitive to the skeleton pixel `arm_length` steps along its line, or to the next junction
if that is nearer. Its code is that of the nearest reference direction.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from shapeseek.core.arrays import Array, kernel
from shapeseek.features.line_art.skeleton import Skeleton

# The arm length, in line widths plus pixels. Longer arms give more stable angles, but miss short
# sides.
_ARM_LINE_WIDTHS = 2.5
_ARM_EXTRA_PIXELS = 5
# Thinning splits a crossing into junctions up to this many line widths apart.
_CROSSING_WIDTHS = 1.75
# Thinning rounds a bend, so that one of 45 degrees measures about this much.
_CORNER_COSINE = math.cos(math.radians(35))
# With four directions, a diagonal is a tie. This margin assigns it to the next axis clockwise.
_DIAGONAL_MARGIN = math.radians(8)


class Kind(IntEnum):
    END = 0
    JUNCTION = 1
    CORNER = 2


@dataclass(frozen=True)
class Primitives:
    skeleton: Skeleton
    points: Array  # (n, 2): row and column
    kinds: Array
    owners: Array  # for each skeleton pixel, the primitive that it is part of, or -1
    arm_owners: Array
    arm_angles: Array  # radians, clockwise from east as seen on screen

    def get_direction_codes(self, directions: int) -> Array:
        """Return each primitive's arms as a bit mask: bit 0 is east, counting clockwise."""
        angles = self.arm_angles + (_DIAGONAL_MARGIN if directions == 4 else 0)
        bits = np.rint(angles * directions / math.tau).astype(np.int64) % directions
        codes = np.zeros(len(self.points), np.int64)
        np.bitwise_or.at(codes, self.arm_owners, 1 << bits)
        return codes

    def find_links(self, is_included: Array) -> Array:
        """Return the (m, 2) pairs of included primitives that a line connects.

        Lines continue through excluded primitives. A pair is listed once, however many lines
        connect it.
        """
        skeleton = self.skeleton
        keys = _find_adjacent_pairs(
            skeleton.neighbors, skeleton.end_degrees, self.owners, is_included
        )
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return np.stack(np.divmod(keys, max(len(is_included), 1)), axis=1)


def detect_primitives(skeleton: Skeleton) -> Primitives:
    points = skeleton.points
    (path, starts) = skeleton.strokes
    degrees = skeleton.junction_degrees
    end_degrees = skeleton.end_degrees
    arm_length = round(_ARM_LINE_WIDTHS * skeleton.thickness + _ARM_EXTRA_PIXELS)
    merge_distance = _CROSSING_WIDTHS * skeleton.thickness + 1

    # A primitive is identified by its root pixel. An arm is a source pixel and a target pixel.
    roots, junction_arms = _merge_junctions(points, path, starts, degrees, merge_distance)
    ends = np.flatnonzero((end_degrees == 0) | (end_degrees == 1)).astype(np.int32)
    tips = ends[end_degrees[ends] == 1]
    corner_arms = _find_corners(points, path, starts, degrees, arm_length)
    roots[ends], roots[corner_arms[:, 0]] = ends, corner_arms[:, 0]
    graph = skeleton.neighbors, skeleton.lifetimes
    junction_tips = _trace_arms(*graph, degrees, junction_arms, arm_length)
    end_tips = _trace_arms(*graph, end_degrees, np.stack([tips, tips], axis=1), arm_length + 1)
    sources = np.concatenate([junction_arms[:, 0], tips, corner_arms[:, 0]])
    targets = np.concatenate([junction_tips, end_tips, corner_arms[:, 1]])

    members = np.flatnonzero(roots >= 0)
    root_pixels = members[roots[members] == members]
    owners = np.full(len(points), -1, np.int32)
    owners[root_pixels] = np.arange(len(root_pixels))
    owners[members] = member_owners = owners.take(roots.take(members))
    sums = [
        np.bincount(member_owners, coordinates) for coordinates in points.take(members, axis=0).T
    ]
    centers = np.stack(sums, axis=1) / np.bincount(member_owners)[:, None]
    kinds = np.where(degrees[root_pixels] > 2, Kind.JUNCTION, Kind.CORNER)
    kinds[owners[ends]] = Kind.END
    arm_owners = owners.take(sources)
    dy, dx = (points.take(targets, axis=0) - centers.take(arm_owners, axis=0)).T
    return Primitives(skeleton, centers, kinds, owners, arm_owners, np.arctan2(dy, dx))


@kernel
def _merge_junctions(
    points: Array, path: Array, starts: Array, degrees: Array, merge_distance: float
) -> tuple[Array, Array]:
    """Merge junction pixels that a short stroke connects (union-find), and list their arms.

    Returns each junction pixel's root (-1 elsewhere), and each arm's first two pixels.
    """
    roots = np.full(len(points), -1, np.int32)
    # Bounding boxes limit the size of a junction, or a halftone would merge into one.
    extents = np.empty((len(points), 4), np.int32)
    for pixel in range(len(points)):
        if degrees[pixel] > 2:
            roots[pixel] = pixel
            for axis in range(2):
                extents[pixel, axis] = extents[pixel, axis + 2] = points[pixel, axis]
    for stroke in range(len(starts) - 1):
        first, last = path[starts[stroke]], path[starts[stroke + 1] - 1]
        if (
            min(roots[first], roots[last]) < 0
            or starts[stroke + 1] - starts[stroke] > merge_distance + 1
        ):
            continue
        first_root = first
        last_root = last
        while roots[first_root] != first_root or roots[last_root] != last_root:
            first_root = roots[first_root]
            last_root = roots[last_root]
        top = min(extents[first_root, 0], extents[last_root, 0])
        left = min(extents[first_root, 1], extents[last_root, 1])
        bottom = max(extents[first_root, 2], extents[last_root, 2])
        right = max(extents[first_root, 3], extents[last_root, 3])
        if math.sqrt((bottom - top) ** 2 + (right - left) ** 2) <= 1.5 * merge_distance:
            roots[last_root] = first_root
            extents[first_root, 0] = top
            extents[first_root, 1] = left
            extents[first_root, 2] = bottom
            extents[first_root, 3] = right
    for pixel in range(len(points)):
        while roots[pixel] >= 0 and roots[roots[pixel]] != roots[pixel]:
            roots[pixel] = roots[roots[pixel]]

    arms = np.empty((2 * len(starts), 2), np.int32)
    count = 0
    for stroke in range(len(starts) - 1):
        start, stop = starts[stroke], starts[stroke + 1]
        if roots[path[start]] == roots[path[stop - 1]] and stop - start <= 2 * merge_distance + 1:
            continue  # inside one junction, or around a small hole
        for node, step in ((start, start + 1), (stop - 1, stop - 2)):
            if roots[path[node]] >= 0:
                arms[count, 0], arms[count, 1] = path[node], path[step]
                count += 1
    return roots, arms[:count]


@kernel
def _trace_arms(
    neighbors: Array, lifetimes: Array, degrees: Array, arms: Array, arm_length: int
) -> Array:
    """Follow each arm from its first two pixels, for `arm_length` steps or to a junction."""
    tips = np.empty(len(arms), np.int32)
    for arm in range(len(arms)):
        previous = arms[arm, 0]
        pixel = arms[arm, 1]
        for _ in range(arm_length - 1):
            next_pixel = -1
            for slot in range(4):
                neighbor = neighbors[pixel, slot]
                is_candidate = neighbor >= 0 and neighbor != previous
                if is_candidate and (next_pixel < 0 or lifetimes[neighbor] > lifetimes[next_pixel]):
                    next_pixel = neighbor
            if next_pixel < 0 or next_pixel == arms[arm, 0] or degrees[pixel] > 2:
                break
            previous = pixel
            pixel = next_pixel
        tips[arm] = pixel
    return tips


@kernel
def _find_corners(
    points: Array, path: Array, starts: Array, degrees: Array, arm_length: int
) -> Array:
    """Return (2n, 2): the sharpest pixel of each bend, once with the tip of each arm."""
    arms = np.empty((2 * len(path), 2), np.int32)
    count = 0
    cosines = np.empty(len(path), np.float32)
    for stroke in range(len(starts) - 1):
        line = path[starts[stroke] : starts[stroke + 1]]
        is_loop = degrees[line[0]] == 2
        pixel_count = len(line) - 1 if is_loop else len(line)
        if pixel_count <= (3 if is_loop else 2) * arm_length:
            continue
        first, stop = (0, pixel_count) if is_loop else (arm_length, pixel_count - arm_length)
        cosines[:pixel_count] = 1
        for index in range(first, stop):
            previous = line[
                index - arm_length if index >= arm_length else index - arm_length + pixel_count
            ]
            following = line[
                index + arm_length
                if index + arm_length < pixel_count
                else index + arm_length - pixel_count
            ]
            row, column = points[line[index], 0], points[line[index], 1]
            in_dy = row - points[previous, 0]
            in_dx = column - points[previous, 1]
            out_dy = points[following, 0] - row
            out_dx = points[following, 1] - column
            cosines[index] = (in_dy * out_dy + in_dx * out_dx) / math.sqrt(
                float(in_dy * in_dy + in_dx * in_dx) * (out_dy * out_dy + out_dx * out_dx)
            )
        for index in range(first, stop):
            is_sharpest = cosines[index] < _CORNER_COSINE
            step = 1
            while is_sharpest and step < arm_length:
                is_sharpest = (
                    cosines[(index - step) % pixel_count]
                    > cosines[index]
                    <= cosines[(index + step) % pixel_count]
                )
                step += 1
            if is_sharpest:
                for tip in (index - arm_length, index + arm_length):
                    arms[count, 0], arms[count, 1] = line[index], line[tip % pixel_count]
                    count += 1
    return arms[:count]


@kernel
def _find_adjacent_pairs(
    neighbors: Array, degrees: Array, owners: Array, is_included: Array
) -> Array:
    """Dilate the primitives geodesically along the skeleton, and list the pairs that meet."""
    labels = np.full(len(owners), -1, np.int32)
    queue = np.empty(len(owners), np.int32)
    tail = 0
    for pixel in range(len(owners)):
        if owners[pixel] >= 0 and is_included[owners[pixel]]:
            labels[pixel] = owners[pixel]
            queue[tail] = pixel
            tail += 1
    keys = np.empty(2 * len(owners), np.int64)
    count = 0
    head = 0
    while head < tail:
        pixel = queue[head]
        head += 1
        for slot in range(4):
            neighbor = neighbors[pixel, slot]
            if neighbor < 0:
                break
            if labels[neighbor] > labels[pixel]:
                keys[count] = np.int64(labels[pixel]) * len(is_included) + labels[neighbor]
                count += 1
            elif labels[neighbor] < 0 and degrees[neighbor] >= 0:
                labels[neighbor] = labels[pixel]
                queue[tail] = neighbor
                tail += 1
    return keys[:count]
