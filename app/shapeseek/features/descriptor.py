"""The declaration of a descriptor, and a descriptor bound to its parameters."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import Profile
from shapeseek.features.params import DescriptorParams
from shapeseek.features.region_context import RegionContext

Metric = Literal["l1", "l2"]
FittedState = Mapping[str, Array]
DENSE_DTYPE = np.dtype("<f4")
SPARSE_DTYPE = np.dtype([("bin", "<u2"), ("value", "<f4")])


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    name: str
    summary: str
    source: str
    extract: Callable[[RegionContext, Any], Array | bytes]  # from the region and the parameters
    length: int | Callable[[Any], int]
    metric: Metric
    profile: Profile  # the image type that it was designed for
    params: type[DescriptorParams] = DescriptorParams
    version: int = 1  # increment whenever the same input would give another vector
    is_sparse: bool = False
    # `fit` computes state from a sample of a collection's stored bytes. `encode` maps stored bytes,
    # parameters and that state to the vector that is compared.
    fit: Callable[[Sequence[bytes]], FittedState | None] | None = None
    fit_sample_size: int = 20_000
    encode: Callable[[bytes, Any, FittedState | None], Array] | None = None
    # A custom distance (query, matrix, row indexes), which replaces `metric`.
    match: Callable[[Array, Array, Array], Array] | None = None
    # Maps (vector, rotation_steps, is_reflected) to the vector of the region after reflection and
    # then counterclockwise rotation by 45-degree steps.
    transform_vector: Callable[[Array, int, bool], Array] | None = None
    min_rotation_degrees: int = 45
    visualize: Callable[[RegionContext, Any], Array] | None = None
    is_vector: bool = True  # if False, only a default ranking can use the stored bytes
    is_whole_page_only: bool = False  # nothing is stored for one figure of a multi-figure sheet
    is_float16: bool = False  # stored as 16-bit floats


@dataclass(frozen=True)
class DescriptorSpec:
    """A descriptor with its parameters. Only vectors with one signature can be compared."""

    descriptor: Descriptor
    params: DescriptorParams
    state: FittedState | None = field(default=None, compare=False)
    model_version: int = 0  # the version of the model that the state is from

    @property
    def name(self) -> str:
        return self.descriptor.name

    @cached_property
    def signature(self) -> str:
        digest = hashlib.sha256(self.params.model_dump_json().encode()).hexdigest()[:8]
        return f"{self.name}/{self.descriptor.version}/{digest}"

    @property
    def length(self) -> int:
        length = self.descriptor.length
        return length if isinstance(length, int) else length(self.params)

    def extract(self, region: RegionContext) -> bytes:
        """Return the region's descriptor as the bytes that are stored."""
        if self.descriptor.is_whole_page_only and region.is_partial_figure:
            return b""
        values = self.descriptor.extract(region, self.params)
        if isinstance(values, bytes):
            return values
        return (values.astype("<f2") if self.descriptor.is_float16 else self.pack(values)).tobytes()

    def require_vector_descriptor(self) -> DescriptorSpec:
        """Return `self`, or raise `InvalidInputError` if the descriptor is not a vector."""
        if not self.descriptor.is_vector:
            message = (
                f"The descriptor {self.name!r} is not a vector: only the default ranking uses it."
            )
            raise InvalidInputError(
                "invalid-request", message, "Leave out `descriptor`, or use /v1/compare."
            )
        return self

    def fit(self, sample: Sequence[bytes]) -> FittedState | None:
        return self.descriptor.fit(sample) if self.descriptor.fit and len(sample) > 1 else None

    def encode(self, stored: bytes) -> Array:
        """Convert stored bytes to the dense or sparse vector that is compared."""
        if self.descriptor.encode:
            return self.pack(self.descriptor.encode(stored, self.params, self.state))
        if self.descriptor.is_float16:
            return np.frombuffer(stored, "<f2").astype(DENSE_DTYPE)
        return np.frombuffer(stored, SPARSE_DTYPE if self.descriptor.is_sparse else DENSE_DTYPE)

    def pack(self, values: Array) -> Array:
        return (
            pack_sparse(values) if self.descriptor.is_sparse else values.astype(DENSE_DTYPE).ravel()
        )

    def expand(self, vector: Array) -> Array:
        """Convert a result of `encode` to a dense vector of shape (length,)."""
        if not self.descriptor.is_sparse:
            return vector
        values = np.zeros(self.length, DENSE_DTYPE)
        values[vector["bin"]] = vector["value"]
        return values


def pack_sparse(values: Array) -> Array:
    bins = np.flatnonzero(values != 0)
    packed = np.empty(len(bins), SPARSE_DTYPE)
    packed["bin"], packed["value"] = bins, values[bins]
    return packed
