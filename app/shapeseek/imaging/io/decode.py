"""Decoding of file bytes into upright pages of 8-bit pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError, ShapeSeekError
from shapeseek.core.limits import Limits
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.formats import (
    detect_media_type,
    make_unsupported_error,
    translate_decoder_error,
)
from shapeseek.imaging.io.pdf import PdfFile
from shapeseek.imaging.io.pixel_conversion import are_outliers, convert_to_8_bit, scale_to_bytes

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000")

Image.MAX_IMAGE_PIXELS = None  # `Limits` replaces Pillow's check, with a clearer error


@dataclass(frozen=True)
class Page:
    number: int  # from 1
    image: Image.Image  # upright and opaque, in mode 1, L or RGB

    @property
    def box(self) -> Box:
        return Box(0, 0, *self.image.size)

    @cached_property
    def gray(self) -> Array:
        return get_pixel_bytes(self.image.convert("L") if self.image.mode == "RGB" else self.image)

    @cached_property
    def pixels(self) -> Array:
        """Grayscale of shape (rows, columns), or RGB of shape (rows, columns, 3)."""
        if self.image.mode != "RGB":
            return self.gray
        rgb: Array = cv2.cvtColor(get_pixel_bytes(self.image), cv2.COLOR_RGBA2RGB)
        return rgb


def get_pixel_bytes(image: Image.Image) -> Array:
    """Return Pillow's internal bytes: 0 or 255 in mode 1, and 4 per pixel in mode RGB.

    This makes one copy. `np.asarray` makes three, which cost more than decoding a sheet.
    """
    mode, depth = ("RGBX", [4]) if image.mode == "RGB" else ("L", [])
    pixels = np.empty((image.height, image.width, *depth), np.uint8)
    shared = Image.frombuffer(mode, image.size, pixels)
    shared.im.paste(image.im, (0, 0, *image.size))
    return pixels


class _PageSource(Protocol):
    def __len__(self) -> int: ...
    def decode_image(self, index: int) -> Image.Image: ...


class ImageFile:
    """An opened file. Pages are decoded one at a time, on demand."""

    def __init__(self, data: bytes, limits: Limits, *, is_color: bool = True) -> None:
        limits.check_bytes(len(data))
        self._data = data
        self.media_type = detect_media_type(data)
        with _translate_errors(data):
            is_pdf = self.media_type == "application/pdf"
            self._pages: _PageSource = (
                PdfFile(data, limits, is_color) if is_pdf else RasterFile(data, limits)
            )
        limits.check_pages(len(self))

    def __len__(self) -> int:
        return len(self._pages)

    def decode_page(self, number: int) -> Page:
        if not 1 <= number <= len(self):
            raise InvalidInputError(
                "no-such-page",
                f"There is no page {number}: the file has {len(self)}.",
                "Pages count from 1.",
            )
        with _translate_errors(self._data):
            return Page(number, self._pages.decode_image(number - 1))


def read_raw_values(data: bytes, limits: Limits) -> tuple[Image.Image, bool]:
    """Return a mask's first page, upright but unconverted, and whether it is lossy JPEG."""
    limits.check_bytes(len(data))
    with _translate_errors(data):
        return RasterFile(data, limits).load_upright(0), detect_media_type(data) == "image/jpeg"


class RasterFile:
    """The frames of a file that Pillow reads."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        self._data = data
        self._limits = limits
        self._image = image = Image.open(io.BytesIO(data), formats=FORMATS)
        limits.check_pixels(*image.size)
        # A camera's second JPEG frame is a preview or a depth map.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        limits.check_pages(count)
        self._frames = [
            index for index in range(count) if count == 1 or not self._is_preview(index)
        ] or [0]

    def _is_preview(self, frame: int) -> bool:
        if not isinstance(self._image, TiffImagePlugin.TiffImageFile):
            return False
        self._image.seek(frame)
        return bool(self._image.tag_v2.get(Tag.NewSubfileType, 0) & 1)

    def __len__(self) -> int:
        return len(self._frames)

    def load_upright(self, index: int) -> Image.Image:
        image = self._image
        image.seek(self._frames[index])
        self._limits.check_pixels(*image.size)
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            _check_tiff(image.tag_v2, len(self._data))
        image.load()
        if len(self) > 1 or image.getexif().get(Tag.Orientation, 1) != 1:
            return ImageOps.exif_transpose(image)  # a copy, which outlives the next seek
        return image

    def decode_image(self, index: int) -> Image.Image:
        source = self._image
        source.seek(self._frames[index])
        tags = dict(source.tag_v2) if isinstance(source, TiffImagePlugin.TiffImageFile) else {}
        is_deep_color = source.mode == "RGB" and any(";16" in str(t.args) for t in source.tile)
        image = self.load_upright(index)
        if is_deep_color and source.format in ("PNG", "TIFF"):
            return self._restore_low_bits(image, index)
        if image.mode == "1" and tags:
            return self._resample_to_square_pixels(image, tags)
        # Pillow flips white-is-zero samples up to 8 bits, and no deeper ones.
        is_white_zero = (
            image.mode.startswith(("I", "F")) and tags.get(Tag.PhotometricInterpretation) == 0
        )
        image = convert_to_8_bit(image)
        return ImageOps.invert(image) if is_white_zero else image

    def _restore_low_bits(self, image: Image.Image, index: int) -> Image.Image:
        """Pillow keeps the high byte of 16-bit color, which is 2 bits of a 10-bit sample."""
        if not are_outliers(np.asarray(image) >= 2 ** (14 - 8)):
            return image
        frame = self._frames[index]
        is_decoded, frames = cv2.imdecodemulti(
            np.frombuffer(self._data, np.uint8),
            cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB,
            range=(frame, frame + 1),
        )
        if not is_decoded:
            raise make_unsupported_error("This 16-bit color encoding")
        return Image.fromarray(scale_to_bytes(frames[0]))

    def _resample_to_square_pixels(self, image: Image.Image, tags: dict[int, float]) -> Image.Image:
        """Stretch a fax page, whose lines lie twice as far apart as its columns."""
        x_resolution, y_resolution = (
            float(tags.get(tag, 0)) for tag in (Tag.XResolution, Tag.YResolution)
        )
        if tags.get(Tag.Orientation, 1) > 4:
            x_resolution, y_resolution = y_resolution, x_resolution
        if not (
            x_resolution > 0
            and y_resolution > 0
            and 1.02 < max(x_resolution / y_resolution, y_resolution / x_resolution) < 4
        ):
            return image
        max_resolution = max(x_resolution, y_resolution)
        size = (
            round(image.width * max_resolution / x_resolution),
            round(image.height * max_resolution / y_resolution),
        )
        self._limits.check_pixels(*size)
        return image.resize(size, Image.Resampling.NEAREST)  # enlarging drops no hairline


def _check_tiff(tags: TiffImagePlugin.ImageFileDirectory_v2, file_size: int) -> None:
    """Reject TIFF files that Pillow or libtiff would misread silently."""
    starts = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets) or ()
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts) or ()
    is_compressed = tags.get(Tag.Compression, 1) != 1
    if is_compressed and any(
        start + length > file_size for start, length in zip(starts, lengths, strict=False)
    ):
        raise OSError("file is truncated")
    bits = tags.get(Tag.BitsPerSample, (1,))
    if tags.get(Tag.PlanarConfiguration) == 2 and len(bits) > 1 and bits[0] > 8:
        raise make_unsupported_error(f"Planar {bits[0]}-bit color TIFF")


@contextmanager
def _translate_errors(data: bytes) -> Iterator[None]:
    """Convert any decoder exception into an error that describes the problem."""
    with warnings.catch_warnings(action="ignore"):  # about tags that do not affect the pixels
        try:
            yield
        except ShapeSeekError:
            raise
        except Exception as error:  # decoders raise a dozen unrelated types for bad bytes
            raise translate_decoder_error(data, error) from None
