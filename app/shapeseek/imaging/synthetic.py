"""Seeded synthetic drawings and defects, so that the demo and the tests need no download."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from shapeseek.core.arrays import Array

Line = Sequence[tuple[float, float]] | Array  # in a square from -1 to 1


def _build_circle(x: float, y: float, radius: float) -> Array:
    angles = np.linspace(0, math.tau, 90)
    return np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], axis=1)


def _build_rectangle(x: float, y: float, width: float, height: float) -> Line:
    corners = (-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)
    return [(x + sign_x * width / 2, y + sign_y * height / 2) for sign_x, sign_y in corners]


def _generate_gear(rng: Generator) -> list[Line]:
    teeth = rng.integers(9, 22)
    spokes = rng.integers(3, 8)
    root = rng.uniform(0.7, 0.8)
    rim = rng.uniform(0.48, 0.62)
    hub = rng.uniform(0.1, 0.24)
    angles = np.linspace(0, math.tau, 4 * teeth + 1)
    radii = np.resize([root, 0.92, 0.92, root], len(angles))
    lines: list[Line] = [np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)]
    for angle in np.linspace(0, math.tau, spokes, endpoint=False) + rng.uniform(0, 1):
        x, y = math.cos(angle), math.sin(angle)
        lines.append([(hub * x, hub * y), (rim * x, rim * y)])
        x, y = math.cos(angle + math.pi / spokes), math.sin(angle + math.pi / spokes)
        lines.append(_build_circle(0.72 * rim * x, 0.72 * rim * y, rng.uniform(0.03, 0.08)))
    return [*lines, _build_circle(0, 0, rim), _build_circle(0, 0, hub)]


def _generate_flowchart(rng: Generator) -> list[Line]:
    levels = np.linspace(-0.85, 0.85, rng.integers(4, 7))
    lines: list[Line] = []
    for y, below in zip(levels, [*levels[1:], None], strict=True):
        half = rng.uniform(0.25, 0.45)
        if below is not None and rng.random() < 0.5:
            side = rng.choice([-1, 1])
            offset = rng.uniform(0.7, 0.82)
            lines.append([(-half, y), (0, y - 0.1), (half, y), (0, y + 0.1), (-half, y)])
            lines.append([(side * half, y), (side * (offset - 0.15), y)])
            lines.append(_build_rectangle(side * offset, y, 0.3, rng.uniform(0.12, 0.24)))
        else:
            lines.append(_build_rectangle(0, y, 2 * half, 0.2))
        if below is not None:
            lines.append([(0, y + 0.1), (0, below - 0.1)])
            lines.append([(-0.04, below - 0.16), (0, below - 0.1), (0.04, below - 0.16)])
    return lines


def _generate_truss(rng: Generator) -> list[Line]:
    xs = np.linspace(-0.92, 0.92, 2 * rng.integers(4, 8) + 1)
    rise = rng.uniform(0.3, 0.5) + rng.uniform(0, 0.4) * (1 - xs * xs)
    ys = np.where(np.arange(len(xs)) % 2, 0.3 - rise + rng.normal(0, 0.04, len(xs)), 0.3)
    web = np.stack([xs, ys], axis=1)
    posts: list[Line] = [[(x, y), (x, 0.3)] for x, y in web[1::2] if rng.random() < 0.5]
    return [
        web,
        web[::2],
        web[1::2],
        *posts,
        _build_circle(-0.92, 0.36, 0.06),
        _build_rectangle(0.9, 0.36, 0.14, 0.12),
    ]


def _generate_bottle(rng: Generator) -> list[Line]:
    ys = np.linspace(-0.75, 0.9, 80)
    knots = np.concatenate([[0.12, 0.13], rng.uniform(0.25, 0.55, 5)])
    half_widths = np.interp(ys, np.linspace(-0.75, 0.9, 7), knots)
    half_widths = np.convolve(np.pad(half_widths, 6, "edge"), np.ones(13) / 13, "valid")
    lines: list[Line] = [np.stack([side * half_widths, ys], axis=1) for side in (-1, 1)]
    for index in (-1, *rng.choice(np.arange(25, 75, 5), 4, replace=False)):
        lines.append([(-half_widths[index], ys[index]), (half_widths[index], ys[index])])
    ribs: list[Line] = [
        [(x, -0.91), (x, -0.75)] for x in np.linspace(-0.1, 0.1, rng.integers(2, 6))
    ]
    return [
        *lines,
        *ribs,
        _build_rectangle(0, -0.83, 0.32, 0.16),
        _build_circle(0, rng.uniform(0, 0.5), 0.11),
    ]


DRAWING_GENERATORS: dict[str, Callable[[Generator], list[Line]]] = {
    "gear": _generate_gear,
    "flowchart": _generate_flowchart,
    "truss": _generate_truss,
    "bottle": _generate_bottle,
}
DEFECT_CLASSES = "scratch", "pit", "stain", "crack"


def _draw_lines(canvas: Array, lines: Sequence[Line], intensity: int, line_width: int) -> None:
    half = len(canvas) / 2
    points = [np.rint(half + 0.92 * half * np.asarray(line)).astype(np.int32) for line in lines]
    cv2.polylines(canvas, points, False, intensity, line_width)


def generate_drawing(kind: str, seed: int, size: int = 900, line_width: int = 3) -> Array:
    """Return black lines on white. Only `kind` and `seed` determine the content."""
    canvas = np.full((size, size), 255, np.uint8)
    _draw_lines(
        canvas,
        DRAWING_GENERATORS[kind](np.random.default_rng([seed, *kind.encode()])),
        0,
        line_width,
    )
    return canvas


def _generate_surface(rng: Generator, size: int) -> Array:
    shape = size, size
    grain = cv2.blur(rng.normal(0, 14, shape), (1, 9)) + rng.normal(0, 2, shape)
    surface: Array = rng.uniform(110, 150) + grain
    return surface


def generate_good_frame(seed: int, size: int = 200) -> Array:
    """Return the brushed surface of `generate_defect`, without a defect."""
    surface = _generate_surface(np.random.default_rng(seed), size)
    return np.clip(surface, 0, 255).astype(np.uint8)


def generate_defect(kind: str, seed: int, size: int = 200) -> tuple[Array, Array]:
    """Return a grayscale image of a brushed surface with one defect, and the defect's mask."""
    rng = np.random.default_rng([seed, *kind.encode()])
    mask = np.zeros((size, size), np.uint8)
    center = rng.uniform(-0.3, 0.3, 2)
    if kind == "scratch":
        half_extent = np.array([rng.uniform(-0.06, 0.06), rng.uniform(0.4, 0.7)])
        _draw_lines(mask, [np.stack([center - half_extent, center + half_extent])], 255, 2)
    elif kind == "crack":
        steps = rng.normal([0.08, 0], [0.02, 0.07], (12, 2))
        _draw_lines(mask, [center - [0.5, 0] + np.cumsum(steps, axis=0)], 255, 2)
    else:
        radius, wobble = (0.08, 0.03) if kind == "pit" else (0.35, 0.12)
        angles = np.linspace(0, math.tau, 90)
        waves = sum(
            rng.normal(0, wobble) * np.sin(n * angles + rng.uniform(0, 6)) for n in (2, 3, 5)
        )
        rim = center + _build_circle(0, 0, radius * rng.uniform(0.8, 1.3)) * (
            1 + np.asarray(waves)[:, None]
        )
        cv2.fillPoly(mask, [np.rint(size / 2 * (1 + rim)).astype(np.int32)], 255)
    depth = {"scratch": 70, "pit": -80, "stain": -30, "crack": -65}[kind]
    surface = _generate_surface(rng, size) + depth * cv2.GaussianBlur(mask / 255, (0, 0), 0.8)
    return np.clip(surface, 0, 255).astype(np.uint8), mask
