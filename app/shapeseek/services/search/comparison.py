"""Comparing two images with the ranker that a search uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapeseek.cache.collection_index import CollectionIndex
from shapeseek.cache.model_cache import CollectionModel
from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import Profile
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.ranking.base import Ranker
from shapeseek.ranking.factory import create_default_ranker, create_profile_ranker
from shapeseek.ranking.query import QueryInput, QueryRegion, ResolvedQuery
from shapeseek.ranking.single_descriptor import SingleDescriptorRanker
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.search.query_resolution import extract_query_regions, resolve_query
from shapeseek.services.search.selection import deduplicate_warnings
from shapeseek.storage.repositories.regions import RegionRecord


def compare_images(
    service: ServiceContext, examples: Sequence[QueryInput], profile: Profile, name: str | None
) -> dict[str, Any]:
    collection = service.get_collection(name) if name else None
    has_stored_example = any(isinstance(example.source, str) for example in examples)
    if (
        len(examples) != 2
        or any(example.is_negative for example in examples)
        or (has_stored_example and not collection)
    ):
        message = (
            "A comparison takes two examples, each an `image` or, with `collection`, a `like`."
        )
        raise InvalidInputError("invalid-request", message, "Send `image` twice.")
    ranker = (
        create_default_ranker(service.model_cache.get_model(collection), collection)
        if collection
        else create_profile_ranker(profile, CollectionModel())
    )

    def resolve_example(example: QueryInput) -> ResolvedQuery:
        if collection:
            return resolve_query(service, collection, example, ranker.specs)
        assert isinstance(example.source, bytes)
        source = ImageInput(example.source, example.mask, example.segmentation)
        return extract_query_regions(
            service.extractor, source, get_profile_config(profile).extraction, ranker.specs
        )

    first, second = service.workers.map_concurrently(resolve_example, list(examples))
    warnings = deduplicate_warnings([*first.warnings, *second.warnings])
    first = replace(first, regions=first.primary_regions)  # both sides are compared whole
    return find_best_match(ranker, first, second.primary_regions) | {"warnings": warnings}


def _create_placeholder_region(key: int, target: QueryRegion) -> RegionRecord:
    """Return a record for a region that is not stored, as the only region of its image."""
    return RegionRecord(
        key=key,
        id="0",
        index_on_page=0,
        page=target.page,
        **target.box._asdict(),
        kind="part",
        is_whole=True,
        own_label=None,
        own_metadata={},
        image_key=key,
        image_id="",
        content_hash="0",
        image_label=None,
        image_metadata={},
        document=None,
        document_metadata=None,
    )


def find_best_match(
    ranker: Ranker, query: ResolvedQuery, targets: Sequence[QueryRegion]
) -> dict[str, Any]:
    """Return the hit fields of the best of `targets` for `query`."""
    regions = [_create_placeholder_region(key, target) for key, target in enumerate(targets)]
    if isinstance(ranker, SingleDescriptorRanker):
        for target in targets:
            ranker.encode_region(target)  # raises if the target has no embedding
    collection_index = CollectionIndex.from_regions(
        regions, [target.vectors for target in targets], ranker.index_specs
    )
    result = ranker.rank(collection_index, [query], np.ones(len(targets), bool), len(targets) + 1)
    best = targets[result.rows[0]]
    return {
        "score": float(result.scores[0]),
        "page": best.page,
        "box": list(best.box),
    } | result.explain([0])[0]
