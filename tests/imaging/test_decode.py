"""A drawing decodes the same from any file format, and limits apply before allocation."""

import io
import struct
import zlib

import numpy as np
import pypdfium2
import pytest
from PIL import Image

from shapeseek.core.errors import InvalidInputError, TooLargeError
from shapeseek.core.limits import Limits
from shapeseek.imaging.drawings.binarization import binarize_drawing, binarize_silhouette
from shapeseek.imaging.io.decode import ImageFile, Page
from shapeseek.imaging.run_length import rasterize_runs
from shapeseek.imaging.synthetic import generate_drawing
from tests.images import draw_block, encode_image, encode_pages

GRAY = generate_drawing("flowchart", 1, 500)[:, :470].copy()
FOREGROUND = GRAY == 0
IMAGE = Image.fromarray(GRAY)
BITS = Image.fromarray(~FOREGROUND)


def decode_foreground(data, page_number=1):
    page = ImageFile(data, Limits()).decode_page(page_number)
    return rasterize_runs(binarize_drawing(page), page.box)


def encode_with_exif_rotation(format, **options):
    exif = Image.Exif()
    exif[274] = 6
    return encode_image(IMAGE.transpose(Image.Transpose.ROTATE_90), format, exif=exif, **options)


def encode_on_transparent(level):
    return encode_image(np.dstack([np.full_like(GRAY, level)] * 3 + [255 - GRAY]), "PNG")


def encode_rotated_pdf():
    document = pypdfium2.PdfDocument(encode_image(BITS.transpose(Image.Transpose.ROTATE_90), "PDF"))
    stream = io.BytesIO()
    document[0].set_rotation(90)
    document.save(stream)
    return stream.getvalue()


def encode_unevenly_lit():
    light = (
        np.linspace(0.35, 1, FOREGROUND.shape[1]) * np.linspace(1, 0.8, len(FOREGROUND))[:, None]
    )
    noise = np.random.default_rng(0).normal(0, 3, FOREGROUND.shape)
    return encode_image(
        (np.where(FOREGROUND, 70, 235) * light + noise).clip(0, 255).astype(np.uint8), "PNG"
    )


ENCODERS = {
    **{
        name: lambda name=name: encode_image(IMAGE, name)
        for name in ("PNG", "BMP", "GIF", "PPM", "JPEG2000")
    },
    "WebP": lambda: encode_image(IMAGE, "WEBP", lossless=True),
    "JPEG": lambda: encode_image(IMAGE, "JPEG", quality=90),
    "1-bit": lambda: encode_image(BITS, "PNG"),
    "Group 3": lambda: encode_image(BITS, "TIFF", compression="group3"),
    "Group 4": lambda: encode_image(BITS, "TIFF", compression="group4"),
    "white is zero": lambda: encode_image(BITS, "TIFF", compression="group4", tiffinfo={262: 0}),
    "palette": lambda: encode_image(IMAGE.convert("RGB").quantize(2), "PNG"),
    "CMYK": lambda: encode_image(IMAGE.convert("CMYK"), "JPEG", quality=95),
    "12 bits in 16": lambda: encode_image(
        np.where(FOREGROUND, 300, 4000).astype(np.uint16), "TIFF"
    ),
    "16 bits": lambda: encode_image(np.where(FOREGROUND, 3000, 60000).astype(np.uint16), "PNG"),
    "float": lambda: encode_image((GRAY / 255).astype(np.float32), "TIFF"),
    "black on transparent": lambda: encode_on_transparent(0),
    "white on transparent": lambda: encode_on_transparent(255),
    "white on black": lambda: encode_image(255 - GRAY, "PNG"),
    "white on black, 1-bit": lambda: encode_image(FOREGROUND, "PNG"),
    "rotated PNG": lambda: encode_with_exif_rotation("PNG"),
    "rotated TIFF": lambda: encode_with_exif_rotation("TIFF"),
    "rotated JPEG": lambda: encode_with_exif_rotation("JPEG", quality=90),
    "PDF": lambda: encode_image(BITS, "PDF"),
    "PDF at 300 dpi": lambda: encode_image(BITS, "PDF", resolution=300),
    "rotated PDF": encode_rotated_pdf,
    "unevenly lit": encode_unevenly_lit,
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_decode_any_encoding_gives_same_foreground(encoding):
    assert np.array_equal(decode_foreground(ENCODERS[encoding]()), FOREGROUND)


def test_decode_fax_page_gets_square_pixels():
    fax = encode_image(~FOREGROUND[::2], "TIFF", compression="group3", dpi=(200, 100))
    assert np.array_equal(decode_foreground(fax), FOREGROUND[::2].repeat(2, axis=0))


def test_decode_pages_of_different_sizes_keep_them():
    file = encode_pages(GRAY, GRAY[:300, :200])
    assert [decode_foreground(file, page_number).shape for page_number in (2, 1)] == [
        (300, 200),
        FOREGROUND.shape,
    ]


def test_binarize_silhouette_tight_crop_in_either_polarity_finds_shape():
    shape = draw_block(60, 64, top=2, left=0)
    for pixels in (shape, 255 - shape):
        page = ImageFile(encode_image(pixels, "PNG"), Limits()).decode_page(1)
        assert np.array_equal(rasterize_runs(binarize_silhouette(page), page.box), shape > 0)


@pytest.mark.parametrize(
    "encoding", ["PNG", "JPEG", "GIF", "BMP", "Group 4", "WebP", "JPEG2000", "PDF"]
)
def test_decode_truncated_file_raises(encoding):
    data = ENCODERS[encoding]()
    with pytest.raises(InvalidInputError, match="truncated"):
        decode_foreground(data[: len(data) // 2])


def test_image_file_oversized_header_raises_before_decoding():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 0, 0, 0, 0)
    small = ENCODERS["PNG"]()
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    with pytest.raises(TooLargeError, match="3,600,000,000 pixels"):
        ImageFile(huge, Limits())


@pytest.mark.parametrize("format", ["TIFF", "PDF"])
def test_image_file_too_many_pages_raises(format):
    with pytest.raises(TooLargeError, match="3 pages"):
        ImageFile(encode_pages(GRAY, GRAY, GRAY, format=format), Limits(max_pages=2))


@pytest.mark.parametrize("format", ["TIFF", "PDF"])
def test_decode_oversized_later_page_raises(format):
    file = ImageFile(encode_pages(GRAY[:9], GRAY, format=format), Limits(max_pixels=9999))
    with pytest.raises(TooLargeError, match="SHAPESEEK_MAX_PIXELS"):
        file.decode_page(2)


@pytest.mark.parametrize("depth", [1, 20])
def test_decode_oversized_scan_in_pdf_form_raises(depth):
    data = encode_image(Image.new("1", (3000, 3000)), "PDF", resolution=3000)
    for _ in range(depth):
        with pypdfium2.PdfDocument(data) as inner, pypdfium2.PdfDocument.new() as outer:
            page = outer.new_page(72, 72)
            page.insert_obj(inner.page_as_xobject(0, outer).as_pageobject())
            page.gen_content()
            outer.save(stream := io.BytesIO())
        data = stream.getvalue()
    with pytest.raises(TooLargeError, match="9,000,000"):
        ImageFile(data, Limits(max_pixels=10**6)).decode_page(1)


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_page_arrays_any_mode_match_pillow(mode):
    colors = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
    image = Image.fromarray(colors).convert(mode)
    page = Page(1, image)
    assert np.array_equal(page.gray, image.convert("L"))
    assert np.array_equal(page.pixels, image.convert("RGB" if mode == "RGB" else "L"))
