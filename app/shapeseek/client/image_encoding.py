"""Converting paths and arrays to the bytes of an image file."""

import io
import zlib
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapeseek.core.errors import InvalidInputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

type ImageSource = str | PathLike[str] | bytes | NDArray[Any]


def read_image_bytes(image: ImageSource) -> bytes:
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | PathLike):
        return Path(image).read_bytes()
    if not hasattr(image, "dtype"):
        hint = "Give a path, a file's bytes or a NumPy array, as np.asarray(image) makes."
        raise InvalidInputError(
            "no-picture", f"A {type(image).__name__} cannot be sent as an image.", hint
        )
    return _encode_array(image)


def _encode_array(pixels: NDArray[Any]) -> bytes:
    """Encode (height, width) or (height, width, 1, 3 or 4): integers as PNG, floats as TIFF."""
    from PIL import Image

    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    is_gray = pixels.ndim == 2
    dtype_kind = pixels.dtype.kind
    stream = io.BytesIO()
    is_unsigned = pixels.size and dtype_kind in "iu" and pixels.min() >= 0
    if is_gray and pixels.size and dtype_kind == "f":
        Image.fromarray(pixels.astype("float32")).save(stream, "TIFF")
        return stream.getvalue()
    if is_unsigned and (is_gray or pixels.shape[2:] in ((3,), (4,))) and pixels.max() < 2**8:
        # A dark frame from a 16-bit camera must keep the scale of the bright ones.
        pixels = pixels.astype("uint16" if is_gray and pixels.dtype == "uint16" else "uint8")
    elif is_unsigned and is_gray and pixels.max() < 2**16:
        pixels = pixels.astype("uint16")
    elif not (is_gray and pixels.size and dtype_kind == "b"):
        message = f"An array of {pixels.dtype} with shape {pixels.shape} is not an image."
        hint = "Give height x width of bool, float or 0 to 65,535, or RGB or RGBA of 0 to 255."
        raise InvalidInputError("invalid-array", message, hint)
    Image.fromarray(pixels).save(stream, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return stream.getvalue()
