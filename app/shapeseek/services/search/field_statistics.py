"""The fields that a collection can be filtered by, with their most frequent values."""

import math
from collections.abc import Sequence
from typing import TypedDict

from shapeseek.index.catalog.columns import parse_number, parse_timestamp
from shapeseek.index.catalog.interface import BUILT_IN_FIELDS, FieldCounts
from shapeseek.services.context.service_context import ServiceContext

_MAX_FIELD_COUNT = 200
# Metadata with these names needs the `metadata.` prefix.
_RESERVED_NAMES = (*BUILT_IN_FIELDS, "and", "or", "not")


class ValueCount(TypedDict):
    value: str
    count: int


class FieldStatistics(TypedDict):
    name: str
    type: str
    regions: int
    distinct: int
    values: list[ValueCount]


def _infer_type(text: str) -> str:
    if text in ("true", "false"):
        return "boolean"
    if not math.isnan(parse_number(text)):
        return "number"
    return "text" if math.isnan(parse_timestamp(text)) else "date"


def _infer_common_type(texts: Sequence[str]) -> str:
    types = set(map(_infer_type, texts))
    return types.pop() if len(types) == 1 else "mixed"


def _describe_field(counts: FieldCounts) -> FieldStatistics:
    short_name = counts.name.removeprefix("metadata.")
    is_ambiguous = short_name in _RESERVED_NAMES or short_name.startswith("metadata.")
    return {
        "name": counts.name if is_ambiguous else short_name,
        "type": _infer_common_type([text for text, _ in counts.top_values]),
        "regions": counts.region_count,
        "distinct": counts.distinct_count,
        "values": [{"value": text, "count": count} for text, count in counts.top_values],
    }


def list_fields(service: ServiceContext, name: str, values: int) -> list[FieldStatistics]:
    """Return the most frequent fields first. A field's type is inferred from its top `values`."""
    with service.index_cache.acquire_for_read(service.get_collection(name)) as collection_index:
        statistics = list(map(_describe_field, collection_index.catalog.count_field_values(values)))
    return sorted(statistics, key=lambda entry: (-entry["regions"], entry["name"]))[
        :_MAX_FIELD_COUNT
    ]
