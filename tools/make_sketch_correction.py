"""Fit the correction that moves the embedding of a rough sketch towards that of a drawing.

The training data is seeded synthetic line art, so the correction depends on no data set. It is
valid for SigLIP 2 base only. Refit it when the model input or the pooling changes, and increment
the version of `neural` with it.
"""

import cv2
import numpy as np

from shapeseek.core.limits import Limits
from shapeseek.extraction.pipeline import ImageInput, extract_pages
from shapeseek.features.neural.embedding import embed_drawing
from shapeseek.features.neural.model_input import ModelInput
from shapeseek.features.neural.sketch_correction import CORRECTION_PATH
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import DRAWING_GENERATORS
from shapeseek.inference.model_source import SIGLIP2_BASE
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.profiles.profile_config import create_neural_spec, get_profile_config

PAGE_SIDE = 512
PAIR_COUNT = 64
BOX_EDGES = [(a, b) for a in range(8) for b in range(a) if (a ^ b).bit_count() == 1]


def generate_solids(rng):
    """Return the polylines of a few boxes and cylinders in one parallel projection."""
    yaw = rng.uniform(0.3, 1.2)
    pitch = rng.uniform(0.2, 0.7)
    projection = np.array(
        [[np.cos(yaw), np.sin(yaw) * pitch], [0, 1], [-np.sin(yaw), np.cos(yaw) * pitch]]
    )
    lines = []
    for _ in range(rng.integers(2, 5)):
        center = rng.uniform(-0.3, 0.3, 3)
        extent = rng.uniform(0.08, 0.4, 3)
        if rng.random() < 0.5:
            corners = center + extent * (2 * np.array(list(np.ndindex(2, 2, 2))) - 1)
            lines += [corners[list(edge)] @ projection for edge in BOX_EDGES if 0 not in edge]
            continue
        angles = np.linspace(0, 2 * np.pi, 60)
        ring = extent[0] * np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1)
        top, bottom = (
            (center + ring + [0, height, 0]) @ projection for height in (-extent[1], extent[1])
        )
        sides = top[:, 0].argmin(), top[:, 0].argmax()
        lines += [top, bottom, *(np.array([top[index], bottom[index]]) for index in sides)]
    return lines


def generate_lines(rng):
    generators = [*DRAWING_GENERATORS.values(), *[generate_solids] * 4]
    return [np.asarray(line, float) for line in generators[rng.integers(len(generators))](rng)]


def roughen_line(line, roughness, rng):
    """Return `line` as drawn by hand: displaced, and with a smooth random deviation."""
    distances = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    samples = np.linspace(0, distances[-1], 200)
    points = np.stack([np.interp(samples, distances, axis) for axis in line.T], axis=1)
    for frequency in (0, *rng.uniform(2, 8, 2), rng.uniform(10, 30)):
        amplitude = roughness / (1 + frequency / 8)
        points += amplitude * np.sin(frequency * samples[:, None] + rng.uniform(0, 7, 2))
    return points


def render_lines(lines, line_width):
    page = np.full((PAGE_SIDE, PAGE_SIDE), 255, np.uint8)
    points = [np.rint(PAGE_SIDE * (0.5 + 0.42 * line)).astype(np.int32) for line in lines]
    return cv2.polylines(page, points, False, 0, line_width, cv2.LINE_AA)


def generate_pair(seed):
    """Return a drawing, and a sketch of it that omits some lines and repeats others."""
    rng = np.random.default_rng(seed)
    lines = generate_lines(rng)
    roughness = rng.uniform(0.004, 0.025)
    stroke_counts = rng.choice(3, len(lines), p=[0.15, 0.7, 0.15])
    stroke_counts[np.argmax([np.ptp(line, axis=0).sum() for line in lines])] = 1
    strokes = [
        roughen_line(line, roughness, rng)
        for line, stroke_count in zip(lines, stroke_counts, strict=True)
        for _ in range(stroke_count)
    ]
    return render_lines(lines, int(rng.integers(1, 3))), render_lines(
        strokes, int(rng.integers(2, 7))
    )


def embed_page(page, model):
    spec = create_neural_spec("drawings", model.find_identity())
    source = ImageInput(encode_png(page))
    options = get_profile_config("drawings").extraction
    sheet = extract_pages(source, options, [(spec.name, spec.params)], Limits(), [1]).regions[0]
    model_input = ModelInput.unpack(sheet.model_inputs[spec.signature])
    return embed_drawing(model.get_image_encoder(), model_input, spec.params)


def main():
    model = PretrainedModel(SIGLIP2_BASE, thread_count=2)
    pairs = [
        [embed_page(page, model) for page in generate_pair(seed)] for seed in range(PAIR_COUNT)
    ]
    drawing_mean, sketch_mean = np.mean(pairs, axis=0)
    np.savez(CORRECTION_PATH, drawing_mean=drawing_mean, sketch_offset=sketch_mean - drawing_mean)


if __name__ == "__main__":
    main()
