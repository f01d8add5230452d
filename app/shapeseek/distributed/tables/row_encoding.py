"""The filter and catalog columns of regions, in the binary format of COPY."""

import struct
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from shapeseek.core.words import compute_text_digest
from shapeseek.distributed.tables.terms import LEXICAL_NAMES, encode_value, get_tag
from shapeseek.index.catalog.columns import fold_case
from shapeseek.index.catalog.facets import FACETS
from shapeseek.index.catalog.region_table import (
    compute_tie_break_key,
    generate_page_rows,
    iterate_field_values,
)
from shapeseek.storage.repositories.regions import RegionRecord

# Big-endian, so that ordering by the column orders by content hash.
ATTRIBUTES_DTYPE = np.dtype(
    [
        ("tie_break_key", ">i8", 2),
        ("image_key", ">i8"),
        ("page_key", ">i8"),
        ("group_key", ">i8"),
        ("box", ">i4", 4),
    ]
)
# A `tsvector` holds 1 MB. Only metadata with thousands of values needs `extra_terms`.
_MAX_TERM_COUNT = 2000
SAMPLE_KEY_COUNT = 2**62  # `sample_key` is uniform below this
_TSVECTOR_OID = 3614
_FACET_FIELDS = [
    (bytes([index]), {f"metadata.{field}" for field in fields}, parse)
    for index, (fields, parse) in enumerate(FACETS.values())
]


class EncodedRegion(NamedTuple):
    columns: dict[str, object]
    field_set: int
    field_keys: frozenset[tuple[str, str]]  # the name of each field with each key that it has


def compute_code(text: str) -> int:
    """Return a non-negative code, which for a document's id is its `group_key`."""
    return compute_text_digest(text) & (2**63 - 1)


def encode_text(text: str) -> bytes:
    """Users' text is stored as bytes, which hold a NUL and sort by code point in every locale."""
    return text.encode(errors="surrogatepass")


def decode_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def encode_regions(regions: Sequence[RegionRecord]) -> list[EncodedRegion]:
    """Each sheet in `regions` directly precedes its figures."""
    page_keys = (regions[index].key for index in generate_page_rows(regions, 0))
    return list(map(_encode_region, regions, page_keys, strict=False))


def _encode_region(region: RegionRecord, page_key: int) -> EncodedRegion:
    values = list(iterate_field_values(region))
    encoded = [encode_value(name, text) for name, text in values]
    field_keys = frozenset(
        (name, key) for (name, _), value in zip(values, encoded, strict=True) for key in value.keys
    )
    field_set = compute_code(repr(sorted(field_keys)))
    terms = {term for value in encoded for term in value.terms}
    first_terms, *extra_terms = batched(terms, _MAX_TERM_COUNT)
    words = {word for value in encoded for word in (*value.words, *value.lexical_terms)}
    group_key = compute_code(region.document) if region.document else -1 - region.image_key
    attributes = compute_tie_break_key(region), region.image_key, page_key, group_key, region.box
    columns = {
        "region_key": region.key,
        "image_key": region.image_key,
        "page_key": page_key,
        "group_key": group_key,
        "field_set": field_set,
        "sample_key": compute_code(region.id) % SAMPLE_KEY_COUNT,
        "is_whole": region.is_whole,
        "attributes": np.array(attributes, ATTRIBUTES_DTYPE).tobytes(),
        "terms": _encode_tsvector(first_terms),
        "extra_terms": _encode_tsvector_array(extra_terms) if extra_terms else None,
        "words": _encode_tsvector(words),
        "phrases": "".join(f" {' '.join(value.words)} |" for value in encoded if value.words[1:]),
        "field_values": _tag_values(values),
        "lexical_values": _tag_values(
            pair for pair in values if fold_case(pair[0]) in LEXICAL_NAMES
        ),
        "facets": _list_facet_values(values),
    }
    return EncodedRegion(columns, field_set, field_keys)


def _encode_tsvector(lexemes: Iterable[str]) -> bytes:
    """Return the wire format: a count, then each terminated lexeme with 0 positions."""
    entries = sorted(lexeme.encode() + b"\0\0\0" for lexeme in lexemes)
    return struct.pack(">i", len(entries)) + b"".join(entries)


def _encode_tsvector_array(lexeme_lists: Sequence[Iterable[str]]) -> bytes:
    """Return the wire format: dimensions, flags, element type, length and first index."""
    header = struct.pack(">5i", 1, 0, _TSVECTOR_OID, len(lexeme_lists), 1)
    elements = map(_encode_tsvector, lexeme_lists)
    return header + b"".join(struct.pack(">i", len(element)) + element for element in elements)


def _tag_values(values: Iterable[tuple[str, str]]) -> list[bytes]:
    return [encode_text(get_tag(name) + text) for name, text in values]


def _list_facet_values(values: Sequence[tuple[str, str]]) -> list[bytes]:
    """Each value follows its facet's index. The index alone marks that the facet has a value."""
    entries = set()
    for name, text in values:
        folded_name = fold_case(name)
        for index_byte, names, parse in _FACET_FIELDS:
            if folded_name in names and (value := parse(text)):
                entries |= {index_byte, index_byte + encode_text(value)}
    return sorted(entries)
