"""The vectors of a saved search's stored example, which outlive the example's deletion.

This is a persisted format: a JSON list of regions, with each vector in Base64.
"""

import base64
from collections.abc import Sequence

import orjson

from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.imaging.box import Box
from shapeseek.profiles.descriptor_config import find_neural_spec
from shapeseek.ranking.query import QueryRegion


def encode_query_regions(regions: Sequence[QueryRegion]) -> bytes:
    entries = [
        {
            "page": region.page,
            "box": list(region.box),
            "is_whole": region.is_whole,
            "kind": region.kind,
            "image": region.image_id,
            "figure": region.figure,
            "vectors": {
                signature: base64.b64encode(vector).decode()
                for signature, vector in region.vectors.items()
            },
        }
        for region in regions
    ]
    return orjson.dumps(entries)


def decode_query_regions(data: bytes, specs: Sequence[DescriptorSpec]) -> list[QueryRegion]:
    """Return no region if one of `specs` is missing. A missing embedding is left empty."""
    neural_spec = find_neural_spec(specs)
    regions = []
    for entry in orjson.loads(data):
        vectors = ({neural_spec.signature: ""} if neural_spec else {}) | entry["vectors"]
        if any(spec.signature not in vectors for spec in specs):
            return []
        regions.append(
            QueryRegion(
                entry["page"],
                Box(*entry["box"]),
                entry["is_whole"],
                {spec.signature: base64.b64decode(vectors[spec.signature]) for spec in specs},
                entry["kind"],
                image_id=entry["image"],
                figure=entry["figure"],
            )
        )
    return regions
