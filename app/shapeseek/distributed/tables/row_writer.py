"""Replacing the rows of some images in index tables, with what the database now holds."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.cache.collection_index import require_stored_signatures
from shapeseek.core.arrays import Array
from shapeseek.distributed.coordinator import Connection
from shapeseek.distributed.tables.definitions import TableDefinition, TableKind
from shapeseek.distributed.tables.registry import IndexTable
from shapeseek.distributed.tables.row_encoding import EncodedRegion, encode_regions, encode_text
from shapeseek.distributed.tables.schema import list_columns
from shapeseek.distributed.tables.terms import get_tag
from shapeseek.features.local.local_features import LocalFeatures
from shapeseek.index.catalog.columns import fold_case
from shapeseek.storage.database import Database
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions
from shapeseek.storage.repositories.vectors import get_vectors

_PLAIN_TYPES = ("bigint", "smallint", "boolean", "text", "bytea[]")
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"
# A row of `postings` in the binary format of COPY: a field count, then each field after its size.
_POSTING_DTYPE = np.dtype(
    [
        ("field_count", ">i2"),
        *(("region_key_size", ">i4"), ("region_key", ">i8")),
        *(("image_key_size", ">i4"), ("image_key", ">i8")),
        *(("code_size", ">i4"), ("code", ">u8")),
        *(("keypoint_size", ">i4"), ("keypoint", ">i2")),
    ]
)


class TargetTable(NamedTuple):
    table: IndexTable
    definition: TableDefinition


def replace_images(
    connection: Connection,
    database: Database,
    collection: Collection,
    targets: Sequence[TargetTable],
    image_keys: Sequence[int],
) -> None:
    """The tables must be locked. Repeating a call that only some shards committed is harmless."""
    signatures = sorted({name for _, definition in targets for name in definition.signatures})
    with database.begin_snapshot_read() as source:
        require_stored_signatures(source, collection, signatures)
        regions = list_image_regions(source, image_keys)
        stored = get_vectors(source, [region.key for region in regions], signatures)
    vectors = [stored[region.key] for region in regions]
    encoded_regions = []
    if any(definition.has_filter_columns for _, definition in targets):
        encoded_regions = encode_regions(regions)
        _register_field_sets(connection, collection, encoded_regions)
    has_extra_terms = any(region.columns["extra_terms"] for region in encoded_regions)
    for target in targets:
        if target.definition.has_filter_columns:
            count = _replace_filtered_rows(connection, target, image_keys, encoded_regions, vectors)
        else:
            count = _replace_changed_rows(connection, target, image_keys, regions, vectors)
        connection.execute(
            "UPDATE shapeseek.tables SET row_count = greatest(row_count + %s, 0), "
            "has_extra_terms = has_extra_terms OR %s WHERE id = %s",
            [count, has_extra_terms, target.table.id],
        )


def _replace_filtered_rows(
    connection: Connection,
    target: TargetTable,
    image_keys: Sequence[int],
    regions: Sequence[EncodedRegion],
    stored_vectors: Sequence[Mapping[str, bytes]],
) -> int:
    """Return the change in the number of rows."""
    table, definition = target
    signature = definition.embedding_signature
    rows = [
        region.columns | {"is_pending": bool(signature and not stored[signature])}
        for region, stored in zip(regions, stored_vectors, strict=True)
    ]
    if index_spec := definition.index_spec:
        for row, vector in zip(rows, index_spec.encode_regions(stored_vectors), strict=True):
            row["data"] = row["embedding"] = None
            if vector is not None:
                row["data"] = vector.astype(definition.data_dtype).tobytes()
                if definition.vector_type:
                    row["embedding"] = definition.vector_type.encode_binary(vector)
    deleted_count = _delete_images(connection, table, "rows", image_keys)
    _copy_rows(connection, target, rows)
    return len(rows) - deleted_count


def _replace_changed_rows(
    connection: Connection,
    target: TargetTable,
    image_keys: Sequence[int],
    regions: Sequence[RegionRecord],
    stored_vectors: Sequence[Mapping[str, bytes]],
) -> int:
    """Skip the images whose data is unchanged, as it is after a new label or embedding."""
    table, definition = target
    [signature] = definition.signatures
    data_by_identity = {
        (region.image_key, region.key, _compute_digest(data)): data
        for region, stored in zip(regions, stored_vectors, strict=True)
        if (data := stored[signature])
    }
    indexed = connection.execute(
        f"SELECT image_key, region_key, digest FROM {table.get_parent_name()} "
        f"WHERE image_key = ANY ({format_keys(image_keys)})"
    )
    changed_keys = {identity[0] for identity in data_by_identity.keys() ^ set(indexed)}
    if not changed_keys:
        return 0
    rows = [
        {"image_key": image_key, "region_key": region_key, "digest": digest, "data": data}
        for (image_key, region_key, digest), data in data_by_identity.items()
        if image_key in changed_keys
    ]
    deleted_count = _delete_images(connection, table, "rows", changed_keys)
    _copy_rows(connection, target, rows)
    if definition.kind is not TableKind.LOCAL_FEATURES:
        return len(rows) - deleted_count
    deleted_count = _delete_images(connection, table, "postings", changed_keys)
    postings = [
        _encode_postings(image_key, region_key, data)
        for (image_key, region_key, _), data in data_by_identity.items()
        if image_key in changed_keys
    ]
    statement = f"COPY {table.get_parent_name('postings')} FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        copy.write(
            b"".join([_COPY_HEADER, *(array.tobytes() for array in postings), _COPY_TRAILER])
        )
    return sum(map(len, postings)) - deleted_count


def format_keys(keys: Iterable[int]) -> str:
    """Return a constant array, which unlike a parameter is always sent to the shards."""
    return f"'{{{','.join(map(str, keys))}}}'::bigint[]"


def _compute_digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def _encode_postings(image_key: int, region_key: int, packed_features: bytes) -> Array:
    codes = LocalFeatures.unpack(packed_features).keypoints["code"]
    postings = np.empty(len(codes), _POSTING_DTYPE)
    values = {
        "region_key": region_key,
        "image_key": image_key,
        "code": codes,
        "keypoint": np.arange(len(codes)),
    }
    postings["field_count"] = len(values)
    for name, value in values.items():
        postings[name] = value
        postings[f"{name}_size"] = _POSTING_DTYPE[name].itemsize
    return postings


def _delete_images(
    connection: Connection, table: IndexTable, part: str, image_keys: Iterable[int]
) -> int:
    condition = f"image_key = ANY ({format_keys(image_keys)})"
    return connection.execute(
        f"DELETE FROM {table.get_parent_name(part)} WHERE {condition}"
    ).rowcount


def _copy_rows(
    connection: Connection, target: TargetTable, rows: Iterable[Mapping[str, object]]
) -> None:
    columns = list_columns(target.definition)["rows"]
    statement = f"COPY {target.table.get_parent_name()} FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        # A value that is already in its wire format is sent as it is.
        copy.set_types([name if name in _PLAIN_TYPES else "bytea" for name in columns.values()])
        for row in rows:
            copy.write_row([row[column] for column in columns])


def _register_field_sets(
    connection: Connection, collection: Collection, regions: Sequence[EncodedRegion]
) -> None:
    keys_by_set = {region.field_set: region.field_keys for region in regions}
    known_sets = connection.execute(
        "SELECT field_set FROM shapeseek.field_sets WHERE collection = %s AND folded_tag = %s",
        [collection.storage_prefix, get_tag("id")],
    )
    new_sets = keys_by_set.keys() - {field_set for (field_set,) in known_sets}
    rows = [
        (
            collection.storage_prefix,
            get_tag(fold_case(name)),
            get_tag(name),
            key,
            field_set,
            encode_text(name),
        )
        for field_set in sorted(new_sets)
        for name, key in sorted(keys_by_set[field_set])
    ]
    connection.cursor().executemany(
        "INSERT INTO shapeseek.field_sets VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
        rows,
    )
