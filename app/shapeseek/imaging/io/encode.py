"""PNG encoding, at a compression level that favors speed."""

import io

from PIL import Image

from shapeseek.core.arrays import Array


def encode_png(pixels: Array) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG", compress_level=1)
    return stream.getvalue()
