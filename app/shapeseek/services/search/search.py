"""Search: resolve the examples, rank the rows that the filter allows, and load the hits."""

import time
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

from sqlalchemy import Connection

from shapeseek.core.errors import InvalidInputError
from shapeseek.ranking.base import Ranker
from shapeseek.ranking.drawings import DrawingsRanker
from shapeseek.ranking.query import QueryInput
from shapeseek.ranking.text import get_image_ranker
from shapeseek.replies import Hit, ResponseWarning
from shapeseek.replies.documents import Facets
from shapeseek.services.context.embeddings import list_model_warnings
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.search.collection_ranking import PreparedSearch, rank_collections
from shapeseek.services.search.examples import assign_feedback_roles
from shapeseek.services.search.hits import add_citation_links, build_hits, list_region_keys
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.query_resolution import resolve_query
from shapeseek.services.search.receipts import ReceiptSigner, SearchOutcome
from shapeseek.services.search.selection import deduplicate_warnings
from shapeseek.services.search.text_query import create_search_rankers
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.regions import get_regions_by_key

MAX_EXAMPLES = 100
_MAX_RETRIES = 2  # when hits are deleted concurrently. After that, they are omitted


class SearchResponse(TypedDict):
    hits: list[Hit]
    model: int
    warnings: list[ResponseWarning]
    facets: NotRequired[Facets]
    receipt: NotRequired[str]


class SearchResult(NamedTuple):
    hits: list[Hit]
    warnings: list[ResponseWarning]
    facets: Facets | None


def validate_query_inputs(examples: Sequence[QueryInput], options: SearchOptions) -> None:
    has_query = options.text or not all(example.is_negative for example in examples)
    if not has_query or len(examples) > MAX_EXAMPLES:
        raise InvalidInputError(
            "invalid-request",
            f"A search takes an `image`, a `like` or `text`, and at most {MAX_EXAMPLES} examples.",
            "Upload an image as `image`, name a stored one as `like`, or describe it as `text`.",
        )


def run_search(
    service: ServiceContext,
    name: str,
    examples: Sequence[QueryInput],
    options: SearchOptions,
    *,
    with_receipt: bool = False,
) -> SearchResponse:
    start_time = time.time()
    with service.workers.query_gate.track_query():
        query = prepare_search(service, name, examples, options)
        response = execute_search(service, query, options)
    if with_receipt:
        signer = ReceiptSigner(service, query.collection, examples, options)
        response["receipt"] = signer.create_receipt(build_outcome(query, response, start_time))
    return response


def build_outcome(
    query: PreparedSearch, response: SearchResponse, start_time: float
) -> SearchOutcome:
    return {
        "hits": response["hits"],
        "warnings": response["warnings"],
        "model": response["model"],
        "revision": query.collection.revision,
        "searched": start_time,
    }


def prepare_search(
    service: ServiceContext, name: str, examples: Sequence[QueryInput], options: SearchOptions
) -> PreparedSearch:
    validate_query_inputs(examples, options)
    collection = service.get_collection(name)
    [ranker] = create_search_rankers(service, [collection], examples, options)
    resolved = [
        resolve_query(service, collection, example, ranker.specs, with_figures=uses_figures(ranker))
        for example in examples
    ]
    return PreparedSearch(
        collection, ranker, assign_feedback_roles(examples, resolved, has_text=bool(options.text))
    )


def uses_figures(ranker: Ranker) -> bool:
    return isinstance(get_image_ranker(ranker), DrawingsRanker)


def execute_search(
    service: ServiceContext, query: PreparedSearch, options: SearchOptions
) -> SearchResponse:
    hits, warnings, facets = find_hits(service, [query], options)
    model = service.model_cache.get_model(query.collection).version
    response: SearchResponse = {"hits": hits, "model": model, "warnings": warnings}
    if facets is not None:
        response["facets"] = facets
    return response


def find_hits(
    service: ServiceContext,
    queries: Sequence[PreparedSearch],
    options: SearchOptions,
    *,
    name_collections: bool = False,
) -> SearchResult:
    """Return one list for `queries`, which hold the same examples for different collections."""
    image_rankers = [get_image_ranker(query.ranker) for query in queries]
    if options.fold and not all(isinstance(ranker, DrawingsRanker) for ranker in image_rankers):
        raise InvalidInputError(
            "invalid-request",
            "fold: only the default ranking of drawings confirms copies.",
            "Leave it out.",
        )
    # Indexes are locked in key order, so that concurrent searches cannot deadlock with writers.
    queries = sorted(queries, key=lambda query: query.collection.key)
    for attempt in range(_MAX_RETRIES + 1):
        pending_hits, warnings, facets = rank_collections(service, queries, options)
        with service.database.begin_read_committed() as connection:
            regions = get_regions_by_key(connection, list_region_keys(pending_hits))
            stored_hits = [pending for pending in pending_hits if pending.regions[0][0] in regions]
            if len(stored_hits) == len(pending_hits) or attempt == _MAX_RETRIES:
                collection_keys = {query.collection.name: query.collection.key for query in queries}
                add_citation_links(connection, collection_keys, stored_hits, regions)
                break
            queries = [_refresh_collection(connection, query) for query in queries]
    if deleted_count := len(pending_hits) - len(stored_hits):
        detail = f"{deleted_count:,} of the hits were deleted during the search. Repeat it."
        warnings.append({"code": "truncated-results", "detail": detail})
    hits = build_hits(stored_hits, regions, name_collections=name_collections, fold=options.fold)
    example_warnings = [warning for example in queries[0].examples for warning in example.warnings]
    for query in queries:
        warnings += list_model_warnings(service, query.collection)
    return SearchResult(hits, deduplicate_warnings(example_warnings + warnings), facets)


def _refresh_collection(connection: Connection, query: PreparedSearch) -> PreparedSearch:
    collection = query.collection
    latest = collections.get_collection_by_key(connection, collection.key, collection.name)
    return query._replace(collection=latest)
