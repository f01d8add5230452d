"""Citations and adapters that several descriptor families share."""

from collections.abc import Callable, Sequence

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.types import Profile
from shapeseek.features.descriptor import DENSE_DTYPE, Descriptor, FittedState
from shapeseek.features.normalization import apply_normalization
from shapeseek.features.params import DescriptorParams
from shapeseek.features.region_context import RegionContext

CCM_PAPER = "Rautkorpi and Iivarinen, Contour Co-occurrence Matrix"
LPH_PAPER = "Bhatti and Hanbury, Local Primitive Histograms for Patent Binary Image Retrieval"
MPEG7_BOOK = "Manjunath, Salembier and Sikora, Introduction to MPEG-7"


def declare_ranking_feature(
    *,
    name: str,
    summary: str,
    profile: Profile,
    extract: Callable[[RegionContext], Array | bytes],
    length: int,
    is_vector: bool = True,
    is_whole_page_only: bool = False,
) -> Descriptor:
    """Declare a descriptor of a default ranking: no parameters, L2 distance, 16-bit storage."""
    return Descriptor(
        name=name,
        summary=summary,
        source="ShapeSeek",
        extract=lambda region, _: extract(region),
        length=length,
        metric="l2",
        profile=profile,
        is_float16=True,
        is_vector=is_vector,
        is_whole_page_only=is_whole_page_only,
    )


def stack_dense_vectors(sample: Sequence[bytes]) -> Array:
    """Return stored dense vectors as an (n, d) matrix."""
    return np.stack([np.frombuffer(stored, DENSE_DTYPE) for stored in sample])


def encode_normalized(stored: bytes, _params: DescriptorParams, state: FittedState | None) -> Array:
    """Apply the linear normalization `state`, if one has been fitted, to a stored dense vector."""
    return apply_normalization(np.frombuffer(stored, DENSE_DTYPE), state)
