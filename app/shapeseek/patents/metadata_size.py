"""Truncation of a patent's long lists, so that its metadata stays within the size limit."""

from collections.abc import Iterable
from typing import Any

from shapeseek.core.types import MAX_METADATA_BYTES, encode_json

MAX_CAPTION_BYTES = 40_000  # leaves space for the other fields
_RESERVED_BYTES = 8_000  # for the fields that a user adds later


def limit_texts(texts: Iterable[str], max_bytes: int) -> list[str]:
    """The first `texts`, up to `max_bytes` as JSON."""
    kept = []
    for text in texts:
        max_bytes -= len(encode_json(text)) + len(",")
        if max_bytes <= 0:
            break
        kept.append(text)
    return kept


def limit_citations(metadata: dict[str, Any]) -> dict[str, Any]:
    """Keep the distinct `citations` that fit, and count the others in `omitted_citations`."""
    citations = dict.fromkeys(metadata.get("citations", ()))
    other_bytes = len(encode_json(metadata | {"citations": []}))
    kept = limit_texts(citations, MAX_METADATA_BYTES - _RESERVED_BYTES - other_bytes)
    return metadata | {"citations": kept, "omitted_citations": len(citations) - len(kept)}
