"""Generate any number of images by distorting real ones. Each is seeded by its index."""

import io
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.datasets import Sample, get_data_directory, load_dataset

type Pixels = NDArray[np.uint8]

_HELD_OUT_STRIDE = 10  # every tenth source provides queries and is not indexed
_DEFECT_SIZE = 96
_DEFECT_MARGIN = 24


class GeneratedImage(NamedTuple):
    image: bytes
    mask: bytes | None = None
    label: str = ""


def load_grant_sheets() -> list[Sample]:
    paths = (get_data_directory() / "uspto-grants").rglob("*.tif", case_sensitive=False)
    return [Sample(image_path=path, source=path.parent.name) for path in sorted(paths)]


def load_masked_defects() -> list[Sample]:
    return load_dataset("magnetic-tile") + load_dataset("steel-masked")


def split_by_source(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Return the samples to index and the query samples, which have no source in common."""
    held_out = set(sorted({sample.source for sample in samples})[::_HELD_OUT_STRIDE])
    indexed = [sample for sample in samples if sample.source not in held_out]
    return indexed, [sample for sample in samples if sample.source in held_out]


def sample_affine_transform(
    rng: np.random.Generator,
    input_shape: Sequence[int],
    output_size: Sequence[int],
    scale: float,
    max_stretch: float = 0.25,
    max_degrees: float = 180,
) -> NDArray[np.float64]:
    """Return a (2, 3) random rotation, reflection, stretch and shear from center to center.

    `input_shape` is (height, width), and `output_size` is (width, height).
    """
    angle = np.radians(rng.uniform(-max_degrees, max_degrees))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = scale * rotation @ (np.eye(2) + rng.uniform(-max_stretch, max_stretch, (2, 2)))
    matrix[:, 0] *= rng.choice([-1, 1])
    translation = np.array(output_size) / 2 - matrix @ np.array(input_shape[::-1]) / 2
    return np.column_stack([matrix, translation])


def _encode_png(pixels: Pixels | NDArray[np.bool_]) -> bytes:
    output = io.BytesIO()
    Image.fromarray(pixels).save(output, "PNG")
    return output.getvalue()


@cache
def _load_defect_crops() -> list[tuple[Pixels, Pixels, str]]:
    """Return the pixels, mask and label of each defect, cropped with a margin."""
    crops = []
    indexed, _ = split_by_source(load_masked_defects())
    for sample in indexed:
        assert sample.mask_path is not None
        pixels = np.asarray(Image.open(sample.image_path).convert("L"))
        mask = np.asarray(Image.open(sample.mask_path).convert("L"))
        x, y, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
        rows = slice(max(y - _DEFECT_MARGIN, 0), y + height + _DEFECT_MARGIN)
        columns = slice(max(x - _DEFECT_MARGIN, 0), x + width + _DEFECT_MARGIN)
        crops.append((pixels[rows, columns], mask[rows, columns], sample.label))
    return crops


def generate_defect(index: int) -> GeneratedImage:
    """Distort a real defect and its mask, scale its intensity and add noise."""
    rng = np.random.default_rng([1, index])
    crops = _load_defect_crops()
    size = (_DEFECT_SIZE, _DEFECT_SIZE)
    while True:
        pixels, mask, label = crops[rng.integers(len(crops))]
        scale = min(_DEFECT_SIZE / max(mask.shape), 1) * rng.uniform(0.7, 1.1)
        matrix = sample_affine_transform(rng, mask.shape, size, scale, max_degrees=30)
        warped_mask = cv2.warpAffine(mask, matrix, size) > 127
        # A mask that is mostly white would be refused as ambiguous.
        if 12 <= np.count_nonzero(warped_mask) <= warped_mask.size // 3:
            break
    warped = cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REFLECT)
    noisy = warped * rng.uniform(0.7, 1.3) + rng.normal(0, 2, size)
    image = _encode_png(noisy.clip(0, 255).astype(np.uint8))
    return GeneratedImage(image, _encode_png(warped_mask), label)


@cache
def _load_drawing_crops() -> list[Pixels]:
    """Return the drawings outside `utility-sheets`, inverted and cropped to their foreground."""
    crops = []
    samples = load_grant_sheets() + load_dataset("design-classes") + load_dataset("office-pages")
    for sample in samples:
        image = Image.open(sample.image_path).convert("L")
        image.thumbnail((1100, 1100), Image.Resampling.BOX)
        inverted = 255 - np.asarray(image)
        x, y, width, height = cv2.boundingRect((inverted > 60).view(np.uint8))
        crops.append(inverted[y : y + height, x : x + width].copy())
    return crops


def generate_sheet(index: int) -> GeneratedImage:
    """Stack two distorted drawings into a bilevel sheet."""
    rng = np.random.default_rng([2, index])
    crops = _load_drawing_crops()
    size = (640, 480)
    figures = []
    for _ in range(2):
        crop = crops[rng.integers(len(crops))]
        scale = rng.uniform(450, 750) / max(crop.shape)
        matrix = sample_affine_transform(rng, crop.shape, size, scale, max_stretch=0.3)
        figure = cv2.warpAffine(crop, matrix, size)
        figures.append(np.pad(figure > 0.3 * figure.max(), 20))
    return GeneratedImage(_encode_png(~np.vstack(figures)))


GENERATORS = {"defects": generate_defect, "drawings": generate_sheet}
