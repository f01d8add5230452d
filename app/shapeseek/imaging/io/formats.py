"""Media type detection, and error messages for files that cannot be decoded."""

import io
from contextlib import suppress

from PIL import TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from shapeseek.core.errors import InvalidInputError, UnsupportedError

_SIGNATURES = {
    (b"\x89PNG",): "image/png",
    (b"\xff\xd8\xff",): "image/jpeg",
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "image/tiff",
    (b"BM",): "image/bmp",
    (b"GIF8",): "image/gif",
    (b"RIFF",): "image/webp",
    (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6", b"Pf"): "image/x-portable-anymap",
    (b"\0\0\0\x0cjP", b"\xffO\xffQ"): "image/jp2",
}


def detect_media_type(data: bytes) -> str:
    """Return the media type that the file's signature indicates."""
    for signatures, name in _SIGNATURES.items():
        if data.startswith(signatures):
            return name
    return "application/pdf" if b"%PDF-" in data[:1024] else "application/octet-stream"


def make_unsupported_error(description: str) -> UnsupportedError:
    hint = "Save it again as an 8-bit PNG or TIFF."
    return UnsupportedError("unsupported-format", f"{description} is not supported.", hint)


def translate_decoder_error(data: bytes, error: Exception) -> InvalidInputError:
    """Return the error to report for `data`, on which a decoder raised `error`."""
    media_type = detect_media_type(data)
    name = media_type.rpartition("/")[2].rpartition("-")[2].upper()
    if media_type == "application/octet-stream":
        hint = "Send PNG, JPEG, TIFF, BMP, GIF, WebP, PNM, JPEG 2000 or PDF."
        return UnsupportedError(
            "not-a-picture", "The file is not an image in a supported format.", hint
        )
    if str(error).startswith("Unsupported BMP"):
        return make_unsupported_error(f"This {str(error).removeprefix('Unsupported ')}")
    is_unidentified = isinstance(error, UnidentifiedImageError)
    if is_unidentified and name == "JPEG" and _is_12_bit_jpeg(data):
        return make_unsupported_error("12-bit JPEG")
    if is_unidentified and name == "TIFF" and (layout := _describe_tiff_layout(data)):
        return make_unsupported_error(layout)
    detail = "" if is_unidentified else f": {str(error).rstrip('.')}"
    hint = "Check that it opens elsewhere, and send it whole."
    return InvalidInputError(
        "damaged-file", f"The {name} file is truncated or damaged{detail}.", hint
    )


def _is_12_bit_jpeg(data: bytes) -> bool:
    """Read the sample precision that follows an extended frame (SOF1) marker."""
    offset = data.find(b"\xff\xc1\0")
    return offset >= 0 and data[offset + 4 : offset + 5] == b"\x0c"


def _describe_tiff_layout(data: bytes) -> str | None:
    with suppress(Exception):  # the directory itself may be what is damaged
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[:8])
        stream = io.BytesIO(data)
        stream.seek(tags.next)
        tags.load(stream)
        bits = tags[Tag.BitsPerSample]
        is_float = tags.get(Tag.SampleFormat, (1,))[0] == 3
        if is_float or bits[0] not in (1, 8):
            color_mode = "color" if len(bits) > 2 else "grayscale"
            sample_type = "-bit float" if is_float else "-bit"
            return f"This {bits[0]}{sample_type} {color_mode} TIFF"
    return None
