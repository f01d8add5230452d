"""Computing one descriptor from arrays, without a server or a collection."""

import numpy as np
from numpy.typing import ArrayLike

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry import DESCRIPTORS, get_descriptor_spec
from shapeseek.imaging.run_length import find_runs


def compute_descriptor(
    name: str, mask: ArrayLike, image: ArrayLike | None = None, **params: object
) -> Array:
    """Return the descriptor `name` of a region, as a dense one-dimensional float32 array.

    `mask` has shape (height, width), and its non-zero pixels are the foreground. `image` is the
    uint8 gray (height, width) or RGB (height, width, 3) image under it, which texture and color
    descriptors read. Without it they describe the mask. `params` override the descriptor's
    defaults. No state that a collection would fit, such as whitening, is applied.

    Raises `InvalidInputError` for an invalid argument.

    >>> compute_descriptor("cch", np.ones((2, 3)), normalize=False).tolist()
    [2.0, 0.0, 1.0, 0.0, 2.0, 0.0, 1.0, 0.0]
    """
    spec = get_descriptor_spec(name, params)
    if name not in DESCRIPTORS:
        raise InvalidInputError(
            "invalid-request",
            f"The descriptor {name!r} needs a pretrained model.",
            "Compute it through a collection that uses it.",
        )
    if not spec.descriptor.is_vector:
        raise InvalidInputError(
            "invalid-request",
            f"The descriptor {name!r} is not a vector: only the default ranking uses it.",
            "Choose another `name`.",
        )
    foreground = _validate_mask(mask)
    pixels = None if image is None else _validate_image(image, foreground.shape)
    stored = spec.extract(RegionContext(find_runs(foreground), pixels))
    return spec.expand(spec.encode(stored)).copy()  # `encode` may return a read-only view


def _convert_to_array(value: ArrayLike, parameter: str) -> Array:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InvalidInputError(
            "invalid-request",
            f"`{parameter}` cannot be converted to an array: {error}",
            "Pass a NumPy array.",
        ) from None


def _validate_mask(mask: ArrayLike) -> Array:
    """Return `mask` as a boolean array."""
    values = _convert_to_array(mask, "mask")
    hint = "Pass a 2-D boolean or numeric array that is non-zero on the foreground."
    if values.dtype.kind not in "biuf":
        raise InvalidInputError("invalid-request", f"`mask` has dtype {values.dtype}.", hint)
    if values.ndim != 2 or values.size == 0:
        raise InvalidInputError("invalid-request", f"`mask` has shape {values.shape}.", hint)
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InvalidInputError("invalid-request", "`mask` contains NaN.", hint)
    return np.ascontiguousarray(values, bool)


def _validate_image(image: ArrayLike, mask_shape: tuple[int, ...]) -> Array:
    """Return `image` as a contiguous array."""
    pixels = _convert_to_array(image, "image")
    if pixels.dtype != np.uint8:
        raise InvalidInputError(
            "invalid-request",
            f"`image` has dtype {pixels.dtype}.",
            "Pass a uint8 array, with values from 0 to 255.",
        )
    rgb_shape = (*mask_shape, 3)
    if pixels.shape not in (mask_shape, rgb_shape):
        raise InvalidInputError(
            "invalid-request",
            f"`image` has shape {pixels.shape}, but `mask` has shape {mask_shape}.",
            f"Pass a gray image of shape {mask_shape} or an RGB image of shape {rgb_shape}.",
        )
    return np.ascontiguousarray(pixels)
