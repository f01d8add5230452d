"""Channel statistics for quantization, from generated inputs, so that no data set is needed."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.inference.inputs import Feed, ImageFeeder, TextFeeder
from shapeseek.inference.runtime import Session
from shapeseek.inference.transformer_graph import Calibration, ChannelStatistics

_IMAGE_COUNT = 8
_GRID_SIDE = 14
_CANVAS_SIDE = 512
_TEXTS = (
    "a design patent drawing of a bicycle.",
    "a design patent drawing of a table lamp with a folding arm.",
    "a design patent drawing of a display screen with a graphical user interface.",
    "a design patent drawing of a bottle.",
    "a design patent drawing of a housing for a pump, with cooling fins and two flanges.",
    "a design patent drawing of a shoe sole.",
)


def _generate_texture(random: np.random.Generator, sigma: float) -> Array:
    noise = cv2.GaussianBlur(random.normal(size=(_CANVAS_SIDE, _CANVAS_SIDE)), (0, 0), sigma)
    texture: Array = (128 + 38 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    return texture


def _generate_line_art(random: np.random.Generator, shape_count: int) -> Array:
    canvas = np.full((_CANVAS_SIDE, _CANVAS_SIDE), 255, np.uint8)
    for _ in range(shape_count):
        x, y = random.integers([150, 100], [362, 412]).tolist()
        width, height = random.integers(8, 130, 2).tolist()
        angle, thickness = random.integers([0, 1], [180, 4]).tolist()
        cv2.ellipse(canvas, (x, y), (width // 2, height), angle, 0, 360, 0, thickness)
        corner = x + width // 2, y + height // 2
        cv2.rectangle(canvas, (x - width, y - height), corner, 0, thickness)
    return canvas


def generate_image_feeds(feeder: ImageFeeder) -> Iterator[Feed]:
    """Seeded line art and, as every fourth image, a noise texture."""
    random = np.random.default_rng(0)
    side = _GRID_SIDE * feeder.patch_size
    for index in range(_IMAGE_COUNT):
        if index % 4 == 3:
            canvas = _generate_texture(random, 0.75 * index)
        else:
            canvas = _generate_line_art(random, 3 + 3 * index)
        image = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA)
        yield feeder.build_feed(image, (_GRID_SIDE, _GRID_SIDE), np.arange(_GRID_SIDE**2))


def generate_text_feeds(feeder: TextFeeder) -> Iterator[Feed]:
    return map(feeder.build_feed, _TEXTS)


def calibrate_channels(session: Session, feeds: Sequence[Feed]) -> Calibration:
    """The statistics of each output of `session`, over all tokens of `feeds`."""
    names = [output.name for output in session.get_outputs()]
    moments = [
        [(tokens.mean(axis=0), (tokens**2).mean(axis=0)) for tokens in session.run(names, feed)]
        for feed in feeds
    ]
    return {
        name: ChannelStatistics(mean, np.sqrt((mean_square - mean**2).clip(0)))
        for name, (mean, mean_square) in zip(names, np.mean(moments, axis=0), strict=True)
    }
