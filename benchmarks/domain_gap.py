"""Sketches and photographs as queries: `python -m benchmarks.domain_gap DRAWING_DIRECTORY`.

Each query is generated from one of the drawings. The output is that drawing's rank by the neural
descriptor, with and without the sketch correction and the treatment of photographs. The sketch
generator traces pixels, and shares no code with the one that the correction was fitted on.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps
from skimage.morphology import remove_small_objects, skeletonize

from shapeseek.core.arrays import Array
from shapeseek.core.limits import Limits
from shapeseek.extraction.pipeline import ImageInput, extract_pages
from shapeseek.features.neural.embedding import compute_embedding, embed_drawing
from shapeseek.features.neural.model_input import ModelInput, NeuralParams
from shapeseek.imaging.io.encode import encode_png
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.learning.fusion import FeatureFusion, fit_fusion
from shapeseek.profiles.profile_config import (
    create_neural_spec,
    get_profile_config,
    get_ranking_config,
)

_SIDE = 512
_IMAGE_SUFFIXES = ".png", ".jpg", ".jpeg", ".tif", ".tiff"


def load_drawing(path: Path) -> Array:
    """Return the drawing in gray, fitted in a white square with a margin."""
    with Image.open(path) as image:
        fitted = ImageOps.pad(image.convert("L"), (_SIDE - 96, _SIDE - 96), color=255)
    return np.pad(np.asarray(fitted), 48, constant_values=255)


def _generate_noise(rng: Generator, cell_count: int, channel_count: int = 1) -> Array:
    cells = rng.normal(size=(cell_count, cell_count, channel_count)).astype(np.float32)
    return np.asarray(cv2.resize(cells, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC))


def _warp(image: Array, rng: Generator, cell_count: int, amplitude: float) -> Array:
    coordinates = np.indices((_SIDE, _SIDE), np.float32)[::-1].transpose(1, 2, 0)
    displaced = np.ascontiguousarray(coordinates + amplitude * _generate_noise(rng, cell_count, 2))
    warped: Array = cv2.remap(image, displaced, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return warped


def _fill_body(drawing: Array) -> Array:
    lines = cv2.morphologyEx((drawing < 230).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7)))
    outlines, _ = cv2.findContours(lines, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return np.asarray(cv2.drawContours(lines, outlines, -1, 1, cv2.FILLED))


def generate_sketch(drawing: Array, rng: Generator) -> Array:
    """Return the outline and the longest inner lines, distorted and drawn with a thick pen."""
    darkness = cv2.GaussianBlur(1 - drawing / 255, (0, 0), 1.5)
    body = _fill_body(drawing)
    is_line = darkness > cv2.GaussianBlur(darkness, (0, 0), 5) + 0.04
    is_line &= cv2.erode(body, np.ones((11, 11))) > 0
    strokes = skeletonize(is_line)  # type: ignore[no-untyped-call]
    strokes = remove_small_objects(strokes, max_size=50, connectivity=2).astype(np.uint8)
    outlines, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    cv2.drawContours(strokes, outlines, -1, 1)
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, [int(rng.integers(3, 6))] * 2)
    sketch = 255 - 255 * cv2.dilate(strokes, pen)
    return _warp(_warp(sketch, rng, 5, 12), rng, 24, 2.5)


def generate_photograph(drawing: Array, rng: Generator) -> Array:
    """Return the drawing as a colored, shaded body with a shadow, on a textured background."""
    body = cv2.GaussianBlur(_fill_body(drawing).astype(np.float32), (0, 0), 1)
    height = cv2.GaussianBlur(body, (0, 0), 14)
    lighting = 0.5 + 0.5 * height + 8 * np.gradient(height, axis=int(rng.integers(2)))
    creases = 0.4 + 0.6 * cv2.GaussianBlur(drawing / 255, (0, 0), 1.3)
    surface = (lighting * creases)[..., None] * rng.uniform(40, 240, 3)
    texture = 12 * _generate_noise(rng, 6) + 9 * _generate_noise(rng, int(rng.integers(20, 120)))
    background = rng.uniform(70, 220, 3) + texture[..., None] + 6 * _generate_noise(rng, 8, 3)
    background *= 1 - 0.35 * np.roll(height, (14, 10), (0, 1))[..., None]
    scene = background + (surface - background) * body[..., None] + rng.normal(0, 3, surface.shape)
    return _warp(scene.clip(0, 255).astype(np.uint8), rng, 2, 12)


class DrawingEmbedder:
    def __init__(self) -> None:
        self._profile_config = get_profile_config("drawings")
        model = PretrainedModel(self._profile_config.neural_model, thread_count=2)
        self._encoder = model.get_image_encoder()
        self.spec = create_neural_spec("drawings", model.find_identity())
        assert isinstance(self.spec.params, NeuralParams)
        self._params = self.spec.params

    def create_input(self, image_data: bytes) -> bytes:
        options = self._profile_config.extraction
        descriptors = [(self.spec.name, self._params)]
        result = extract_pages(ImageInput(image_data), options, descriptors, Limits(), [1])
        return result.regions[0].model_inputs[self.spec.signature]

    def embed_treated(self, packed_input: bytes) -> bytes:
        return compute_embedding(self._encoder, packed_input, self._params)

    def embed_untreated(self, packed_input: bytes) -> bytes:
        vector = embed_drawing(self._encoder, ModelInput.unpack(packed_input), self._params)
        return vector.astype("<f2").tobytes()

    def compute_ranks(self, stored: list[bytes], queries: dict[int, bytes]) -> Array:
        """Return the rank of `stored[index]` for each `queries[index]`, from 1."""
        features = get_ranking_config("drawings", self.spec).features[-1:]
        regions = [{self.spec.signature: vector} for vector in (*stored, *queries.values())]
        fusion = FeatureFusion(features, fit_fusion(features, regions[: len(stored)], 0))
        stored_vectors, query_vectors = np.split(fusion.encode(regions), [len(stored)])
        distances = np.linalg.norm(query_vectors[:, None] - stored_vectors, axis=2)
        source_distances = distances[np.arange(len(queries)), list(queries)]
        return np.asarray((distances <= source_distances[:, None]).sum(axis=1))


def create_plain_input(photograph: Array) -> bytes:
    """Return the whole photograph as the model's input."""
    image = cv2.resize(photograph, (224, 224), interpolation=cv2.INTER_AREA)
    return ModelInput(image, np.full((14, 14), 255, np.uint8)).pack()


def print_ranks(title: str, ranks: Array) -> None:
    print(f"{title}: mean reciprocal rank {np.mean(1 / ranks):.2f}, ranks {sorted(ranks.tolist())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a directory of drawings, one figure in each")
    parser.add_argument("--query-count", type=int, default=40)
    arguments = parser.parse_args()
    paths = sorted(
        path for path in arguments.directory.rglob("*") if path.suffix.lower() in _IMAGE_SUFFIXES
    )
    if not paths:
        parser.error(f"{arguments.directory} has no images")
    embedder = DrawingEmbedder()
    inputs = [embedder.create_input(path.read_bytes()) for path in paths]
    rng = np.random.default_rng(0)
    sketch_inputs = {}
    photographs = {}
    for index in rng.permutation(len(paths))[: arguments.query_count].tolist():
        drawing = load_drawing(paths[index])
        sketch_inputs[index] = embedder.create_input(encode_png(generate_sketch(drawing, rng)))
        photographs[index] = generate_photograph(drawing, rng)
    for title, embed, prepare_photograph in (
        ("untreated", embedder.embed_untreated, create_plain_input),
        ("treated", embedder.embed_treated, lambda image: embedder.create_input(encode_png(image))),
    ):
        stored = list(map(embed, inputs))
        queries = {index: embed(packed) for index, packed in sketch_inputs.items()}
        print_ranks(f"sketches, {title}", embedder.compute_ranks(stored, queries))
        queries = {index: embed(prepare_photograph(image)) for index, image in photographs.items()}
        print_ranks(f"photographs, {title}", embedder.compute_ranks(stored, queries))


if __name__ == "__main__":
    main()
