"""Vectors for the index benchmarks: those of real images, and any number of mixtures of them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.augmentation import (
    load_grant_sheets,
    load_masked_defects,
    sample_affine_transform,
    split_by_source,
)
from benchmarks.datasets import Sample, load_dataset
from shapeseek.core.limits import Limits
from shapeseek.extraction.pipeline import ExtractionOptions, ImageInput, extract_pages
from shapeseek.features import compute_descriptor
from shapeseek.features.descriptor import Metric
from shapeseek.features.line_art.lph import transform_histogram
from shapeseek.features.neural.embedding import compute_embedding
from shapeseek.features.neural.model_input import NeuralParams
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry import get_descriptor_spec
from shapeseek.imaging.run_length import find_runs
from shapeseek.imaging.segmentation import DRAWING_CONFIG
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.learning.fusion import FeatureFusion, StoredVectors, fit_fusion
from shapeseek.profiles.profile_config import (
    create_neural_spec,
    get_profile_config,
    get_ranking_config,
)

type Vectors = NDArray[np.float32]

_DESCRIPTOR_SEED_COUNT = 30_000
_QUERY_COUNT = 1000
_LPH_DIRECTIONS = 8
_MIN_WINDOW_PRIMITIVES = 20
_MAX_MASK_SIDE = 130
_EMBEDDED_SHEET_STRIDE = 2  # every second indexed sheet is embedded, which halves the preparation
# A mixture combines a seed with some of its nearest seeds. More of either raises the intrinsic
# dimension, which with these values is a little above that of separately distorted images.
_NEIGHBOR_COUNT = 32
_MIXED_NEIGHBOR_COUNT = 3
_MIXTURE_BATCH_SIZE = 4096


class Seeds(NamedTuple):
    """Vectors that were computed from images. `queries` are from other sources than `indexed`."""

    indexed: Vectors
    queries: Vectors


class VectorSource(NamedTuple):
    compute_seeds: Callable[[], Seeds]
    metric: Metric
    is_histogram: bool  # otherwise the vectors are centered, and a mixture's norm is restored


def get_cache_directory() -> Path:
    """Return the directory that keeps generated vectors between runs."""
    directory = Path(os.environ.get("SHAPESEEK_BENCHMARK_CACHE", "~/.cache/shapeseek")).expanduser()
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def generate_lph_vectors(samples: Sequence[Sample], count: int, seed: int) -> Vectors:
    """Return `lph-8dnc` of random windows, each in one of 16 orientations; shape (count, 252)."""
    rng = np.random.default_rng(seed)
    length = get_descriptor_spec("lph-8dnc").length
    vectors = np.empty((count, length), np.float32)
    drawings = []
    for sample in samples:
        bilevel = Image.open(sample.image_path).convert("1", dither=Image.Dither.NONE)
        context = RegionContext(find_runs(~np.asarray(bilevel)))
        classes = context.classify_primitives(_LPH_DIRECTIONS).classes
        has_class = classes >= 0
        if np.count_nonzero(has_class) >= 2 * _MIN_WINDOW_PRIMITIVES:
            drawings.append((context.primitives.points[has_class], classes[has_class]))
    batches = np.array_split(vectors, len(drawings))
    for batch, (points, classes) in zip(batches, drawings, strict=True):
        for vector in batch:
            # A window is a rectangle of random aspect ratio around a random primitive.
            offsets = np.abs(points - points[rng.integers(len(points))]).T
            distances = np.maximum(offsets[0] * rng.uniform(0.4, 2.5), offsets[1])
            size = max(int(len(points) * rng.uniform(0.05, 0.8)), _MIN_WINDOW_PRIMITIVES)
            counts = np.bincount(classes[np.argpartition(distances, size)[:size]], minlength=length)
            rotation_steps = int(rng.integers(_LPH_DIRECTIONS))
            is_reflected = bool(rng.integers(2))
            vector[:] = transform_histogram(
                counts / size, _LPH_DIRECTIONS, "nc", rotation_steps, is_reflected
            )
    return vectors[rng.permutation(count)]


def generate_ccm_vectors(samples: Sequence[Sample], count: int, seed: int) -> Vectors:
    """Return `ccm1` of distorted masks that are 50 to 130 pixels wide; shape (count, 128)."""
    rng = np.random.default_rng(seed)
    masks = []
    for sample in samples:
        foreground = (
            np.asarray(Image.open(sample.mask_path or sample.image_path).convert("L")) > 127
        )
        x, y, width, height = cv2.boundingRect(foreground.view(np.uint8))
        crop = np.where(foreground[y : y + height, x : x + width], np.uint8(255), np.uint8(0))
        scale = _MAX_MASK_SIDE / max(width, height)
        size = (max(round(width * scale), 2), max(round(height * scale), 2))
        masks.append(cv2.resize(crop, size, interpolation=cv2.INTER_AREA))
    vectors = np.empty((count, get_descriptor_spec("ccm1").length), np.float32)
    for vector in vectors:
        mask = masks[rng.integers(len(masks))]
        scale = rng.uniform(0.4, 1)
        size = (int(170 * scale), int(170 * scale))
        matrix = sample_affine_transform(rng, mask.shape, size, scale)
        vector[:] = compute_descriptor("ccm1", cv2.warpAffine(mask, matrix, size) > 100)
    return vectors


def _split_drawings() -> tuple[list[Sample], list[Sample]]:
    datasets = ("utility-sheets", "office-pages", "design-classes")
    samples = [sample for dataset in datasets for sample in load_dataset(dataset)]
    return split_by_source(samples + load_grant_sheets())


def compute_lph_seeds() -> Seeds:
    indexed, queries = _split_drawings()
    return Seeds(
        generate_lph_vectors(indexed, _DESCRIPTOR_SEED_COUNT, seed=0),
        generate_lph_vectors(queries, _QUERY_COUNT, seed=1),
    )


def compute_ccm_seeds() -> Seeds:
    shapes = [replace(sample, source=sample.label) for sample in load_dataset("mpeg7")]
    indexed, queries = split_by_source(load_masked_defects() + shapes)
    return Seeds(
        generate_ccm_vectors(indexed, _DESCRIPTOR_SEED_COUNT, seed=0),
        generate_ccm_vectors(queries, _QUERY_COUNT, seed=1),
    )


def compute_neural_seeds() -> Seeds:
    """Return the fused vectors that a `drawings` collection indexes by default; shape (n, 480)."""
    model = PretrainedModel(get_profile_config("drawings").neural_model, thread_count=1)
    encoder = model.get_image_encoder()
    neural_spec = create_neural_spec("drawings", model.find_identity())
    features = get_ranking_config("drawings", neural_spec).features
    descriptors = [(feature.spec.name, feature.spec.params) for feature in features]

    @cache  # the figures of a small page share one input
    def embed_input(model_input: bytes) -> bytes:
        assert isinstance(neural_spec.params, NeuralParams)
        return compute_embedding(encoder, model_input, neural_spec.params)

    def extract_regions(samples: Sequence[Sample]) -> list[StoredVectors]:
        options = ExtractionOptions(DRAWING_CONFIG)
        images = (ImageInput(sample.image_path.read_bytes()) for sample in samples)
        signature = neural_spec.signature
        return [
            region.vectors | {signature: embed_input(region.model_inputs[signature])}
            for image in images
            for region in extract_pages(image, options, descriptors, Limits(), [1]).regions
        ]

    indexed, queries = _split_drawings()
    regions = extract_regions(indexed[::_EMBEDDED_SHEET_STRIDE])
    fusion = FeatureFusion(features, fit_fusion(features, regions, unmasked_fraction=0))
    return Seeds(fusion.encode(regions), fusion.encode(extract_regions(queries)))


VECTOR_SOURCES = {
    "lph-8dnc": VectorSource(compute_lph_seeds, "l1", is_histogram=True),
    "ccm1": VectorSource(compute_ccm_seeds, "l2", is_histogram=True),
    "neural": VectorSource(compute_neural_seeds, "l2", is_histogram=False),
}


def mix_seeds(seeds: Vectors, count: int, is_histogram: bool) -> Vectors:
    """Return `count` random convex combinations, each of a seed and some of its nearest seeds.

    A smaller `count` gives a prefix of the vectors of a larger one.
    """
    # Square roots give the Hellinger distance, in which rare bins also count.
    points = np.sqrt(seeds) if is_histogram else seeds
    neighbors = faiss.knn(points, points, _NEIGHBOR_COUNT + 1)[1][:, 1:]
    norms = np.linalg.norm(seeds, axis=1)
    rng = np.random.default_rng(0)
    vectors = np.empty((count, seeds.shape[1]), np.float32)
    for start in range(0, count, _MIXTURE_BATCH_SIZE):
        anchors = rng.integers(len(seeds), size=(_MIXTURE_BATCH_SIZE, 1))
        ranks = rng.integers(_NEIGHBOR_COUNT, size=(_MIXTURE_BATCH_SIZE, _MIXED_NEIGHBOR_COUNT))
        members = np.hstack([anchors, neighbors[anchors, ranks]])
        weights = rng.dirichlet(np.ones(members.shape[1]), len(members)).astype(np.float32)
        mixtures = np.einsum("nm,nmd->nd", weights, seeds[members])
        if not is_histogram:  # averaging would move the mixtures toward the origin
            expected_norms = (weights * norms[members]).sum(axis=1)
            mixtures *= (expected_norms / np.linalg.norm(mixtures, axis=1))[:, None]
        vectors[start : start + _MIXTURE_BATCH_SIZE] = mixtures[: count - start]
    return vectors


def load_seeds(name: str) -> Seeds:
    path = get_cache_directory() / f"{name}-seeds.npz"
    if not path.exists():
        seeds = VECTOR_SOURCES[name].compute_seeds()
        np.savez(path, indexed=seeds.indexed, queries=seeds.queries)
    with np.load(path) as arrays:
        return Seeds(arrays["indexed"], arrays["queries"])


def load_vectors(name: str, count: int) -> tuple[Vectors, Vectors]:
    """Return `count` vectors to index, and queries: unmixed vectors of held-out images."""
    seeds = load_seeds(name)
    return mix_seeds(seeds.indexed, count, VECTOR_SOURCES[name].is_histogram), seeds.queries
