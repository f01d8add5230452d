"""Whether a mask marks its area on a black or on a white background."""

import numpy as np
from PIL import Image

from shapeseek.core.arrays import Array
from shapeseek.core.errors import AmbiguousMaskError
from shapeseek.imaging.io.decode import get_pixel_bytes
from shapeseek.imaging.segmentation_options import MaskBackground

_WHITE_LEVEL = 224  # admits off-white and JPEG noise, and no class number in common use


def infer_background(image: Image.Image) -> MaskBackground:
    """The background is the color that fills most of both the border and the area.

    Large defects in steel and tile datasets cover up to 70% of a mask, but under half of its
    border. A mask that is white throughout marks the whole image.
    """
    is_white = _find_white_pixels(image)
    border = np.concatenate([is_white[0], is_white[-1], is_white[:, 0], is_white[:, -1]])
    border_fraction = border.mean()
    if border_fraction <= 0.5 or is_white.all():
        return "black"
    area_fraction = is_white.mean()
    if area_fraction <= 0.5 and border_fraction < 0.75:
        return "black"
    if min(border_fraction, area_fraction) >= 0.75:
        return "white"
    if border_fraction >= 0.95 and area_fraction > 0.5:
        return "white"
    raise AmbiguousMaskError(
        f"White fills {area_fraction:.0%} of the mask and {border_fraction:.0%} of its border, "
        "so it could be the background or the marked area.",
        "Set `mask_background` to `black` or `white`.",
    )


def _find_white_pixels(image: Image.Image) -> Array:
    """A boolean array. Paint on a transparent layer is never background, whatever its color."""
    is_white: Array
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        full_scales = (1, 255, 65535) if image.mode == "F" else (255, 65535)
        return np.isin(samples, [value for value in full_scales if value == samples.max()])
    if image.has_transparency_data:
        min_alpha = np.asarray(image.convert("RGBA").getchannel("A")).min()
        if min_alpha < 128:
            return np.zeros((image.height, image.width), bool)
    if image.mode in ("1", "L"):
        is_white = get_pixel_bytes(image) >= _WHITE_LEVEL
    else:
        channels = get_pixel_bytes(image.convert("RGB")) >= _WHITE_LEVEL
        is_white = channels[..., 0] & channels[..., 1] & channels[..., 2]
    return is_white
