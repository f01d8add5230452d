"""The CPU seconds of the work that an operation cannot omit: decoding, and forward passes.

Each is measured in this process, on one thread, with the product's decoder and converted models.
"""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import ceil
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image

from shapeseek.core.limits import Limits
from shapeseek.extraction.embedder import embed_input
from shapeseek.extraction.pipeline import ImageInput, extract_pages
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.inference.model_source import DINOV2_SMALL, PINNED_MODELS, SIGLIP2_BASE
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.learning.anomaly import DEPTHS, encode_frame, prepare_frame
from shapeseek.profiles.profile_config import create_neural_spec, get_profile_config

_SAMPLE_SIZE = 8  # files or pages that stand for all of a case's
_DEFECT_GRID_SHAPE = 10, 10


def _measure_cpu_seconds(operation: Callable[[], object], repeat_count: int = 1) -> float:
    durations = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        operation()
        durations.append(time.process_time() - start_time)
    return min(durations)


@cache
def _get_model(name: str) -> PretrainedModel:
    return PretrainedModel(name, thread_count=1)


@cache
def _measure_file_decoding(path: Path) -> float:
    def decode_pages() -> None:
        file = ImageFile(path.read_bytes(), Limits())
        for index in range(len(file)):
            file.decode_page(index + 1)

    return _measure_cpu_seconds(decode_pages)


def _select_sample[Item](items: Sequence[Item]) -> Sequence[Item]:
    return items[:: ceil(len(items) / _SAMPLE_SIZE)]


def measure_files(paths: Sequence[Path], measure_passes: Callable[[Path], float]) -> float:
    """The mean for one of `paths`, with all its pages."""
    sample = _select_sample(paths)
    return mean(_measure_file_decoding(path) + measure_passes(path) for path in sample)


@cache
def measure_drawing_passes(path: Path, page_numbers: tuple[int, ...] = (1,)) -> float:
    """The passes over each page and its figures, whose blank patches the model skips."""
    spec = create_neural_spec("drawings", PINNED_MODELS[SIGLIP2_BASE])
    encoder = _get_model(SIGLIP2_BASE).get_image_encoder()
    sample = _select_sample(page_numbers)
    source = ImageInput(path.read_bytes())
    options = get_profile_config("drawings").extraction
    regions = extract_pages(source, options, [(spec.name, spec.params)], Limits(), sample).regions
    model_inputs = {region.model_inputs[spec.signature] for region in regions}
    seconds = sum(
        _measure_cpu_seconds(partial(embed_input, encoder, spec, model_input))
        for model_input in model_inputs
    )
    return seconds * len(page_numbers) / len(sample)


@cache
def measure_defect_pass() -> float:
    encoder = _get_model(DINOV2_SMALL).get_image_encoder()
    image = np.zeros((224, 224), np.uint8)
    return _measure_cpu_seconds(lambda: encoder.encode(image, _DEFECT_GRID_SHAPE), 3)


def measure_frame_passes(path: Path) -> float:
    with Image.open(path) as image:
        return _measure_tile_passes(image.height, image.width)


@cache
def _measure_tile_passes(height: int, width: int) -> float:
    encoder = _get_model(DINOV2_SMALL).get_patch_encoder(DEPTHS, is_bulk=True)
    frame = prepare_frame(np.zeros((height, width, 3), np.uint8))
    return _measure_cpu_seconds(lambda: encode_frame(frame, encoder), 2)


@cache
def measure_text_pass() -> float:
    """Every text is padded to the same length."""
    encoder = _get_model(SIGLIP2_BASE).get_text_encoder()
    assert encoder is not None
    return _measure_cpu_seconds(lambda: encoder.encode("a gear"), 3)
