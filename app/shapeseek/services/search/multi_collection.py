"""One search over several collections."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NotRequired, TypedDict

from shapeseek.core.errors import InvalidInputError, NotFoundError
from shapeseek.features.registry import NEURAL
from shapeseek.profiles.descriptor_config import get_extraction_options
from shapeseek.ranking.query import QueryInput, ResolvedQuery
from shapeseek.replies import Hit, ResponseWarning
from shapeseek.replies.documents import Facets
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.search.collection_ranking import PreparedSearch
from shapeseek.services.search.examples import assign_feedback_roles
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.query_resolution import resolve_query
from shapeseek.services.search.search import (
    find_hits,
    uses_figures,
    validate_query_inputs,
)
from shapeseek.services.search.text_query import create_search_rankers


class MultiSearchResponse(TypedDict):
    hits: list[Hit]
    models: dict[str, int]
    warnings: list[ResponseWarning]
    facets: NotRequired[Facets]


def run_multi_collection_search(
    service: ServiceContext,
    names: Sequence[str],
    examples: Sequence[QueryInput],
    options: SearchOptions,
) -> MultiSearchResponse:
    """Resolve `examples` once. A stored one comes from the first collection that has it."""
    validate_query_inputs(examples, options)
    collections = [service.get_collection(name) for name in dict.fromkeys(names)]
    rankers = create_search_rankers(service, collections, examples, options)
    # A collection that is ranked without embeddings can be searched together with one that has
    # them, just as one collection's pending and embedded regions are.
    specs = max((ranker.specs for ranker in rankers), key=len)
    signatures = {spec.signature for spec in specs}
    extraction_configs = {
        (
            get_extraction_options(collection),
            *(spec.signature for spec in ranker.specs if spec.descriptor is not NEURAL),
        )
        for collection, ranker in zip(collections, rankers, strict=True)
    }
    has_other_model = any(
        spec.signature not in signatures for ranker in rankers for spec in ranker.specs
    )
    if len(extraction_configs) > 1 or has_other_model:
        message = (
            "The collections differ in profile or descriptors, so their scores do not compare."
        )
        raise InvalidInputError("unlike-collections", message, "Search them one by one.")

    resolve = partial(resolve_query, service, specs=specs, with_figures=uses_figures(rankers[0]))

    def resolve_example(example: QueryInput) -> tuple[int, ResolvedQuery]:
        for collection in collections[:-1]:
            with suppress(NotFoundError):
                return collection.key, resolve(collection, example)
        return collections[-1].key, resolve(collections[-1], example)

    located = list(map(resolve_example, examples))
    resolved = assign_feedback_roles(
        examples, [example for _, example in located], has_text=bool(options.text)
    )
    queries = []
    for collection, ranker in zip(collections, rankers, strict=True):
        collection_examples = [
            example if key == collection.key else replace(example, image_key=None, region_key=None)
            for (key, _), example in zip(located, resolved, strict=True)
        ]
        queries.append(PreparedSearch(collection, ranker, collection_examples))
    hits, warnings, facets = find_hits(service, queries, options, name_collections=True)
    models = {
        collection.name: service.model_cache.get_model(collection).version
        for collection in collections
    }
    response: MultiSearchResponse = {"hits": hits, "models": models, "warnings": warnings}
    if facets is not None:
        response["facets"] = facets
    return response
