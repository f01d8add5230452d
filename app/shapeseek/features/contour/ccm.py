"""The contour co-occurrence matrix and the chain code histogram (Rautkorpi and Iivarinen, 2004)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from shapeseek.core.arrays import Array, kernel, normalize_sum
from shapeseek.features.contour.chain_code import Chains
from shapeseek.features.params import NormalizationParams

Displacement = Annotated[int, Field(ge=-(10**6), le=10**6)]
_LINK_LENGTHS = np.array([1, 2**0.5] * 4)


class Ccm1Params(NormalizationParams):
    displacements: tuple[Displacement, ...] = Field(default=(10, 20), min_length=1, max_length=32)
    combine: Literal["concatenate", "sum"] = "concatenate"


class Ccm2Params(NormalizationParams):
    displacements: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = Field(
        default=(0.1, 0.2, 0.3, 0.4), min_length=1, max_length=32
    )
    combine: Literal["concatenate", "sum"] = "sum"


def compute_ccm(chains: Chains, params: Ccm1Params | Ccm2Params) -> Array:
    """Return CCM1 or CCM2, by the type of `params`: 64 values per matrix, in row-major order."""
    counts = count_co_occurrences(
        chains.codes,
        chains.starts,
        np.array(params.displacements, np.float64),
        isinstance(params, Ccm2Params),
    )
    if params.combine == "sum":
        counts = counts.sum(axis=0)
    return (normalize_sum(counts) if params.normalize else counts.astype(np.float32)).ravel()


def get_ccm_length(params: Ccm1Params | Ccm2Params) -> int:
    return 64 if params.combine == "sum" else 64 * len(params.displacements)


@kernel
def count_co_occurrences(
    codes: Array, starts: Array, displacements: Array, is_relative: bool
) -> Array:
    """Equation 1, summed over the contours. Returns shape (len(displacements), 64).

    A relative displacement c means d = cn links, rounded half up, on a contour of n links.
    """
    counts = np.zeros((len(displacements), 64), np.int64)
    for contour in range(len(starts) - 1):
        chain = codes[starts[contour] : starts[contour + 1]]
        link_count = len(chain)
        for index in range(len(displacements)):
            displacement = displacements[index] * (link_count if is_relative else 1)
            paired_link = int(np.floor(displacement + 0.5)) % link_count
            for link in range(link_count):
                counts[index, 8 * chain[link] + chain[paired_link]] += 1
                paired_link = paired_link + 1 if paired_link + 1 < link_count else 0
    return counts


def compute_cch(chains: Chains, params: NormalizationParams) -> Array:
    """Return the chain code histogram: the number of links in each of the 8 directions."""
    counts = np.bincount(chains.codes, minlength=8)
    return normalize_sum(counts) if params.normalize else counts.astype(np.float32)


def transform_cch(vector: Array, rotation_steps: int, is_reflected: bool) -> Array:
    """Return the CCH of the shape after reflection, then rotation by 45-degree steps."""
    return _shift_directions(vector[None], _LINK_LENGTHS, rotation_steps, is_reflected)


def transform_ccm(vector: Array, rotation_steps: int, is_reflected: bool) -> Array:
    """As `transform_cch`. Reflection reverses the contour, which transposes each matrix."""
    matrices = vector.reshape(-1, 8, 8)
    lengths = np.sqrt(np.outer(_LINK_LENGTHS, _LINK_LENGTHS))
    if is_reflected:
        matrices = matrices.transpose(0, 2, 1)
    return _shift_directions(matrices, lengths, rotation_steps, is_reflected)


def _shift_directions(
    counts: Array, lengths: Array, rotation_steps: int, is_reflected: bool
) -> Array:
    """Permute the bins. Rotation preserves contour length per direction, not the link count."""
    source_codes = (np.arange(8) - rotation_steps) * (-1 if is_reflected else 1) % 8
    axes = tuple(range(1, counts.ndim))
    shifted = counts * lengths
    for axis in axes:
        shifted = shifted.take(source_codes, axis)
    shifted /= lengths
    original_total = counts.sum(axis=axes, keepdims=True)
    shifted_total = shifted.sum(axis=axes, keepdims=True)
    rescaled: Array = shifted * original_total / np.maximum(shifted_total, 1e-30)
    return rescaled.ravel()
