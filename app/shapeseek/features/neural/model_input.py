"""The parameters of the neural descriptor, and the input that a worker prepares for the model."""

import struct
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.params import DescriptorParams

type InputKind = Literal["drawing", "surface"]

_HEADER = struct.Struct("<2H")  # the rows and columns of the patch grid


class NeuralParams(DescriptorParams):
    model: str = ""  # the digest of its files. Empty until a custom model has been resolved
    width: int = 384  # the length of its tokens
    input_kind: InputKind = "drawing"
    is_siglip2_base: bool = False  # enables the constants that were measured for that checkpoint

    @property
    def length(self) -> int:
        return 2 * self.width if self.input_kind == "drawing" else self.width

    @property
    def text_slice(self) -> slice | None:
        """The unit vector, within an embedding, that is comparable with the model's text tower."""
        return slice(self.width) if self.input_kind == "drawing" else None


@dataclass(frozen=True)
class ModelInput:
    image: Array  # gray or RGB uint8
    coverage: Array  # uint8 (rows, columns): the part of each patch that the region covers, of 255

    def pack(self) -> bytes:
        """Return a compact form for the queue of pending embeddings. Equal inputs pack equally."""
        png = cv2.imencode(".png", self.image)[1]
        return b"".join(
            [_HEADER.pack(*self.coverage.shape), self.coverage.tobytes(), png.tobytes()]
        )

    @classmethod
    def unpack(cls, packed: bytes) -> ModelInput:
        row_count, column_count = _HEADER.unpack_from(packed)
        data = np.frombuffer(packed, np.uint8, offset=_HEADER.size)
        coverage, png = np.split(data, [row_count * column_count])
        image = cv2.imdecode(png, cv2.IMREAD_UNCHANGED)
        assert image is not None
        return cls(image, coverage.reshape(row_count, column_count))
