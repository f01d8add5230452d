"""Selection of the index type for each descriptor."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import NEURAL
from shapeseek.index.base import Index, VectorIndex
from shapeseek.index.catalog.columns import Column
from shapeseek.index.contours import ContourIndex
from shapeseek.index.custom_distance import CustomDistanceIndex
from shapeseek.index.flat import FlatIndex
from shapeseek.index.ivf.index import IvfIndex
from shapeseek.index.local_features import LocalFeatureIndex
from shapeseek.index.sparse import SparseIndex

# By descriptor name.
_NON_VECTOR_INDEXES: dict[str, Callable[[], Index]] = {
    "sketch": LocalFeatureIndex,
    "contour": ContourIndex,
}


@dataclass(frozen=True)
class IndexSpec[IndexType: Index = Index]:
    """The definition of one index of a collection. A new `model_version` rebuilds the index."""

    name: str
    model_version: int
    signatures: tuple[str, ...]  # of the descriptors that `encode` reads
    build: Callable[[], IndexType] = field(compare=False)
    encode: Callable[[Sequence[Mapping[str, bytes]]], Iterable[Array]] = field(compare=False)
    embedding_signature: str | None = None  # one of `signatures`, which is empty while pending

    def encode_regions(self, regions: Sequence[Mapping[str, bytes]]) -> list[Array | None]:
        """Return each region's vector, or None if its embedding is pending."""
        signature = self.embedding_signature
        if signature is None:
            return list(self.encode(regions))
        vectors = iter(self.encode([region for region in regions if region[signature]]))
        return [next(vectors) if region[signature] else None for region in regions]

    @cached_property
    def snapshot_key(self) -> str:
        """The key of this index's state in a snapshot."""
        identity = self.name, self.model_version, self.signatures
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:12]


def find_embedding_signature(specs: Iterable[DescriptorSpec]) -> str | None:
    return next((spec.signature for spec in specs if spec.descriptor is NEURAL), None)


def build_index_spec(spec: DescriptorSpec) -> IndexSpec:
    def encode(regions: Sequence[Mapping[str, bytes]]) -> list[Array]:
        packed_values = (region[spec.signature] for region in regions)
        return [
            spec.encode(packed) if spec.descriptor.is_vector else np.frombuffer(packed, "u1")
            for packed in packed_values
        ]

    build = (
        partial(create_index, spec) if spec.descriptor.is_vector else _NON_VECTOR_INDEXES[spec.name]
    )
    return IndexSpec(
        spec.signature,
        spec.model_version,
        (spec.signature,),
        build,
        encode,
        find_embedding_signature([spec]),
    )


def create_index(spec: DescriptorSpec) -> VectorIndex:
    if spec.descriptor.match:
        return CustomDistanceIndex(spec.length, spec.descriptor.match)
    if spec.descriptor.is_sparse:
        return SparseIndex(spec.length)
    return FlatIndex(spec.length, spec.descriptor.metric)


def warm_up_indexes() -> None:
    """Compile the kernels that only a large collection or a filter would run."""
    vectors = np.random.default_rng(0).random((200, 4), np.float32)
    for ivf in (IvfIndex("l1"), IvfIndex("l2")):
        ivf.train(vectors)
        ivf.search(vectors[0], 1, np.ones(len(vectors), bool))
    Column().match_rows(np.zeros(0, bool), 0)
