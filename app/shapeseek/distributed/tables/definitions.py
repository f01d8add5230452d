"""What each kind of index stores in its table."""

import struct
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DENSE_DTYPE, SPARSE_DTYPE, Metric
from shapeseek.index.custom_distance import CustomDistanceIndex
from shapeseek.index.factory import IndexSpec, find_embedding_signature
from shapeseek.index.flat import FlatIndex
from shapeseek.index.local_features import LocalFeatureIndex
from shapeseek.index.sparse import SparseIndex
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.storage.repositories.collections import Collection

CATALOG_NAME = "catalog"
# Longer vectors are compared in 16 bits. Their rounding errors average out, and the candidates are
# re-ranked in 32 bits.
_MAX_FLOAT32_LENGTH = 256
_MAX_HNSW_LENGTH = 4000  # pgvector's limits
_MAX_DENSE_LENGTH = 16_000
_MAX_FLOAT16 = float(np.finfo(np.float16).max)


class TableKind(Enum):
    CATALOG = auto()
    VECTORS = auto()
    LOCAL_FEATURES = auto()
    CONTOURS = auto()


class VectorType(NamedTuple):
    """The pgvector type of a table's `embedding` column."""

    name: str
    length: int
    metric: Metric | None  # of the HNSW index, if there can be one

    def format_literal(self, vector: Array) -> str:
        if self.name == "sparsevec":
            items = ",".join(f"{bin_index + 1}:{value:.9g}" for bin_index, value in vector.tolist())
            return f"'{{{items}}}/{self.length}'::sparsevec"
        values = ",".join(f"{value:.9g}" for value in self._convert_dense(vector).tolist())
        return f"'[{values}]'::{self.name}"

    def encode_binary(self, vector: Array) -> bytes:
        """Return the value in pgvector's wire format."""
        if self.name == "sparsevec":
            header = struct.pack(">iii", self.length, len(vector), 0)
            bins = vector["bin"].astype(">i4")
            return header + bins.tobytes() + vector["value"].astype(">f4").tobytes()
        return struct.pack(">hh", self.length, 0) + self._convert_dense(vector).tobytes()

    def _convert_dense(self, vector: Array) -> Array:
        if self.name == "halfvec":
            return np.nan_to_num(vector).clip(-_MAX_FLOAT16, _MAX_FLOAT16).astype(">f2")
        return np.nan_to_num(vector).astype(">f4")


@dataclass(frozen=True)
class TableDefinition:
    kind: TableKind
    index_spec: IndexSpec | None  # None for the catalog
    embedding_signature: str | None  # the collection's, which `is_pending` refers to
    data_dtype: np.dtype[np.generic] = DENSE_DTYPE
    vector_type: VectorType | None = None  # None if PostgreSQL cannot compute the distance

    @property
    def has_filter_columns(self) -> bool:
        return self.kind in (TableKind.CATALOG, TableKind.VECTORS)

    @property
    def can_be_approximate(self) -> bool:
        return bool(self.vector_type and self.vector_type.metric)

    @property
    def name(self) -> str:
        return self.index_spec.name if self.index_spec else CATALOG_NAME

    @property
    def model_version(self) -> int:
        return self.index_spec.model_version if self.index_spec else 0

    @property
    def signatures(self) -> tuple[str, ...]:
        """Of the stored vectors that the table's rows are computed from."""
        signatures = self.index_spec.signatures if self.index_spec else ()
        pending_signatures = [self.embedding_signature] if self.embedding_signature else []
        return tuple(sorted({*signatures, *pending_signatures}))

    @property
    def key(self) -> str:
        """Tables with equal keys hold the same rows."""
        index_key = self.index_spec.snapshot_key if self.index_spec else CATALOG_NAME
        return f"{index_key} {self.embedding_signature or ''}".strip()


def define_table(collection: Collection, index_spec: IndexSpec | None) -> TableDefinition:
    """Return the definition of the table of `index_spec`, or of the catalog if that is None."""
    signature = find_embedding_signature(get_descriptor_config(collection).current.values())
    if index_spec is None:
        return TableDefinition(TableKind.CATALOG, None, signature)
    match index_spec.build():
        case CustomDistanceIndex():
            return TableDefinition(TableKind.VECTORS, index_spec, signature)
        case FlatIndex(length=length, metric=metric):
            vector_type = _choose_dense_type(length, metric)
            return TableDefinition(
                TableKind.VECTORS, index_spec, signature, DENSE_DTYPE, vector_type
            )
        case SparseIndex(length=length):
            vector_type = VectorType("sparsevec", length, None)
            return TableDefinition(
                TableKind.VECTORS, index_spec, signature, SPARSE_DTYPE, vector_type
            )
        case LocalFeatureIndex():
            return TableDefinition(TableKind.LOCAL_FEATURES, index_spec, None, np.dtype(np.uint8))
        case _:
            return TableDefinition(TableKind.CONTOURS, index_spec, None, np.dtype(np.uint8))


def _choose_dense_type(length: int, metric: Metric) -> VectorType | None:
    if length > _MAX_DENSE_LENGTH:
        return None
    name = "vector" if length <= _MAX_FLOAT32_LENGTH else "halfvec"
    return VectorType(name, length, metric if length <= _MAX_HNSW_LENGTH else None)
