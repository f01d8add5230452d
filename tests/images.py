"""Small synthetic images and encoders, shared by the tests."""

import io
import math

import cv2
import numpy as np
from hypothesis import strategies
from PIL import Image, ImageDraw, ImageFont

BODY_TEXT = "the housing of claim 1 further holds a shaft, which turns in FIG. 2 as is shown"
BODY_WORDS = BODY_TEXT.split()


def parse_ascii_art(text):
    """A mask typed as rows of # and dots."""
    return np.array([[character == "#" for character in row] for row in text.split()])


def draw_star(angles, width, length=90):
    """Strokes from one center, at angles in degrees clockwise from east, with round ends."""
    size = 2 * length + 4 * width + 9
    rows, columns = np.indices((size, size)) - size // 2 - (0.5 if width % 2 == 0 else 0)
    mask = np.zeros((size, size), bool)
    for angle in map(math.radians, angles):
        x, y = math.cos(angle), math.sin(angle)
        along = np.clip(columns * x + rows * y, 0, length)
        mask |= np.hypot(columns - along * x, rows - along * y) <= width / 2
    return mask


def draw_block(height, width, size=64, top=5, left=5):
    """A white rectangle on black."""
    pixels = np.zeros((size, size), np.uint8)
    pixels[top : top + height, left : left + width] = 255
    return pixels


def convert_to_drawing(mask):
    return np.where(mask, 0, 255).astype(np.uint8)


def encode_image(image, format, **options):
    stream = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        stream, format, **options
    )
    return stream.getvalue()


def encode_pages(*pages, format="TIFF"):
    first, *rest = (Image.fromarray(pixels).convert("1") for pixels in pages)
    options = {"compression": "group4"} if format == "TIFF" else {"resolution": 300}
    return encode_image(first, format, save_all=True, append_images=rest, **options)


@strategies.composite
def generate_blobs(draw):
    """Masks from salt and pepper to smooth blobs, often wider than one 64-bit word."""
    rng = np.random.default_rng(draw(strategies.integers(0, 2**32)))
    noise = rng.normal(size=(rng.integers(1, 60), rng.integers(1, 150)))
    if sigma := rng.choice([0, 0.7, 1.5, 4]):
        noise = cv2.GaussianBlur(noise, (0, 0), sigma)
    return noise >= np.quantile(noise, rng.uniform(0.1, 0.9))


def draw_sheet(*figures, header=True, prose=0):
    """A page at 200 dpi. Each figure is (pixels, x, y, caption or None).

    `prose` is the number of lines of body text.
    """
    image = Image.new("L", (1700, 2200), 255)
    canvas = ImageDraw.Draw(image)
    font = ImageFont.load_default
    for pixels, x, y, caption in figures:
        image.paste(0, (x, y), Image.fromarray(255 - pixels))
        if caption:
            canvas.text((x + len(pixels) // 2, y + len(pixels) + 30), caption, 0, font(56), "mm")
    if header:
        canvas.text(
            (200, 110),
            "U.S. Patent      Mar. 5, 2019      Sheet 2 of 9      US 10,000,000 B2",
            0,
            font(40),
        )
        canvas.text((830, 2100), "- 12 -", 0, font(30))
    for line in range(prose):
        text = " ".join(np.random.default_rng(line).choice(BODY_WORDS, 17))
        canvas.text((200, 240 + 36 * line), text, 0, font(28))
    return np.where(np.asarray(image) < 128, 0, 255).astype(np.uint8)
