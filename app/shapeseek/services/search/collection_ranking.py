"""Ranking and grouping the rows of one or more collections, under their read locks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.core.errors import UnknownFieldError
from shapeseek.core.metrics import time_stage
from shapeseek.index.catalog.facets import DEFAULT_FACET_LIMIT, merge_facets
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.filters.evaluation import warn_if_shadowed
from shapeseek.ranking.base import Ranker, RankingResult
from shapeseek.ranking.documents.ranker import select_document_ranker
from shapeseek.ranking.drawings import DrawingsRanker
from shapeseek.ranking.page_verification import MIN_VERIFIED_SCORE
from shapeseek.ranking.query import ResolvedQuery
from shapeseek.ranking.text import TextRanker, get_image_ranker
from shapeseek.replies import ResponseWarning
from shapeseek.replies.documents import Facets
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.search.merging import (
    Candidate,
    Ranking,
    collapse_duplicates,
    merge_rankings,
)
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.selection import select_rows
from shapeseek.storage.repositories.collections import Collection

_MAX_DUPLICATE_COUNT = 1000


class PreparedSearch(NamedTuple):
    """A collection, its ranker, and examples with the vectors that the ranker needs."""

    collection: Collection
    ranker: Ranker
    examples: list[ResolvedQuery]
    image_keys: Sequence[int] | None = None  # only these images can be hits


class PendingHit(NamedTuple):
    """A hit whose regions have yet to be read from the database."""

    regions: list[tuple[int, str]]  # the key and collection of the hit, then of its copies
    fields: dict[str, Any]


class RankedHits(NamedTuple):
    hits: list[PendingHit]
    warnings: list[ResponseWarning]
    facets: Facets | None


def rank_collections(
    service: ServiceContext, queries: Sequence[PreparedSearch], options: SearchOptions
) -> RankedHits:
    hit_count = options.offset + options.k
    group_count = hit_count + _MAX_DUPLICATE_COUNT if options.fold else hit_count
    for query in queries[1:]:  # load these first, or writers would wait on the locks held so far
        with service.index_cache.acquire_for_read(query.collection, query.ranker.index_specs):
            pass
    with ExitStack() as locks:
        collection_indexes = [
            cast(
                "IndexView",
                locks.enter_context(
                    service.index_cache.acquire_for_read(query.collection, query.ranker.index_specs)
                ),
            )
            for query in queries
        ]
        locks.enter_context(time_stage("rank"))
        rankings = _rank_each_collection(collection_indexes, queries, options, group_count)
        candidates = merge_rankings(rankings, options.group_by, options.ratio)
        warnings = list(_collect_warnings(rankings, options.group_by))
        if options.fold:
            # Only a copy of the query can duplicate a verified hit, but a text has no copies.
            min_score = 0 if options.text else MIN_VERIFIED_SCORE
            duplicate_groups = collapse_duplicates(candidates, hit_count, min_score)
            is_short = len(duplicate_groups) < hit_count
            if any(_is_collapse_truncated(ranking, group_count, is_short) for ranking in rankings):
                detail = f"`fold` considered only a collection's best {group_count:,} matches."
                warnings.append({"code": "truncated-results", "detail": detail})
        else:
            duplicate_groups = [[candidate] for candidate in candidates[:hit_count]]
        facets = None
        if options.facets:
            limit = DEFAULT_FACET_LIMIT if len(rankings) == 1 else None
            facets = merge_facets(
                ranking.catalog.count_facets(ranking.selection.allowed, limit)
                for ranking in rankings
            )
        hits = _build_pending_hits(rankings, duplicate_groups[options.offset :])
        return RankedHits(hits, warnings, facets)


def _rank_each_collection(
    collection_indexes: Sequence[IndexView],
    queries: Sequence[PreparedSearch],
    options: SearchOptions,
    group_count: int,
) -> list[Ranking]:
    """A field in `options` need only be known to one of the collections."""
    rankings = []
    unknown_count = 0
    for collection_index, query in zip(collection_indexes, queries, strict=True):
        try:
            rankings.append(
                _rank_collection(
                    collection_index, query, options, group_count, allow_missing_fields=False
                )
            )
        except UnknownFieldError:
            unknown_count += 1
            if unknown_count == len(queries):
                raise
            rankings.append(
                _rank_collection(
                    collection_index, query, options, group_count, allow_missing_fields=True
                )
            )
    return rankings


def _rank_collection(
    collection_index: IndexView,
    query: PreparedSearch,
    options: SearchOptions,
    group_count: int,
    *,
    allow_missing_fields: bool,
) -> Ranking:
    collection, ranker, examples, image_keys = query
    image_ranker = get_image_ranker(ranker)
    if isinstance(image_ranker, DrawingsRanker):
        image_ranker = select_document_ranker(image_ranker, examples, options.group_by)
        ranker = (
            replace(ranker, image_ranker=image_ranker)
            if isinstance(ranker, TextRanker)
            else image_ranker
        )
    collection_index = collection_index.as_exact() if options.exact else collection_index
    selection = select_rows(
        collection_index.catalog,
        examples,
        options,
        allow_missing_fields,
        excludes_judged_documents=options.group_by == "document"
        or isinstance(image_ranker, DrawingsRanker),
        image_keys=image_keys,
    )
    get_group_ids = partial(
        collection_index.catalog.get_group_ids,
        field=options.group_by,
        allow_missing=allow_missing_fields,
    )
    result, positions = rank_groups(
        collection_index, ranker, examples, selection.allowed, get_group_ids, group_count
    )
    local_index = None
    if options.fold and isinstance(image_ranker, DrawingsRanker):
        local_index = image_ranker.get_local_index(collection_index)
    return Ranking(
        collection.name, collection_index.catalog, selection, result, positions, local_index
    )


def _is_collapse_truncated(ranking: Ranking, group_count: int, is_short: bool) -> bool:
    """Whether matches past `group_count` could be copies, or could fill a list that is short."""
    scores = ranking.result.scores[ranking.positions]
    return len(scores) == group_count and (is_short or bool(scores[-1] >= MIN_VERIFIED_SCORE))


def _collect_warnings(rankings: Sequence[Ranking], group_by: str) -> Iterator[ResponseWarning]:
    for ranking in rankings:
        prefix = f"{ranking.collection}: " if len(rankings) > 1 else ""
        shadowed = warn_if_shadowed(ranking.catalog, group_by)
        for warning in (*ranking.selection.warnings, *ranking.result.warnings, *shadowed):
            yield {"code": warning["code"], "detail": prefix + warning["detail"]}


def _build_pending_hits(
    rankings: Sequence[Ranking], duplicate_groups: list[list[Candidate]]
) -> list[PendingHit]:
    fields_by_candidate: dict[Candidate, dict[str, Any]] = {}
    for ranking in rankings:
        leading_candidates = [
            duplicates[0] for duplicates in duplicate_groups if duplicates[0].ranking is ranking
        ]
        positions = [candidate.position for candidate in leading_candidates]
        explanations = ranking.result.explain(positions)
        for candidate, fields in zip(leading_candidates, explanations, strict=True):
            fields["score"] = candidate.score
            fields_by_candidate[candidate] = fields
        if cutoff := ranking.selection.cutoff:
            reasons = cutoff.explain_rows(ranking.result.rows[positions])
            for fields, prior_art in zip(explanations, reasons, strict=True):
                fields["undated"] = prior_art["reason"] == "undated"
                fields["prior_art"] = prior_art
    return [
        PendingHit(
            [(candidate.region_key, candidate.ranking.collection) for candidate in duplicates],
            fields_by_candidate[duplicates[0]],
        )
        for duplicates in duplicate_groups
    ]


def rank_groups(
    collection_index: IndexView,
    ranker: Ranker,
    examples: Sequence[ResolvedQuery],
    allowed: RowMask,
    get_group_ids: Callable[[Array], Array],
    group_count: int,
) -> tuple[RankingResult, Array]:
    """Rank until `group_count` groups are found. Also return the index of each one's best row."""
    depth = group_count + group_count // 4 + 8
    while True:
        result = ranker.rank(collection_index, examples, allowed, depth)
        first_indexes = np.sort(np.unique(get_group_ids(result.rows), return_index=True)[1])
        if (
            result.is_complete
            or len(first_indexes) >= group_count
            or not collection_index.catalog.has_more_rows(allowed, depth - 1)
        ):
            return result, first_indexes[:group_count]
        depth *= 4
