"""Running a saved search again, and comparing the hits with the saved ones. Nothing is stored."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from shapeseek.core.errors import ConflictError, NotFoundError
from shapeseek.core.types import validate_model
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.index.catalog.columns import flatten_field, fold_case
from shapeseek.index.catalog.interface import BUILT_IN_FIELDS
from shapeseek.ranking.base import Ranker
from shapeseek.ranking.query import QueryInput, ResolvedQuery
from shapeseek.replies import ResponseWarning
from shapeseek.replies.search import GoneHit, Rerun, RerunHit
from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.saved_searches.query_vectors import decode_query_regions
from shapeseek.services.saved_searches.serializers import (
    SavedExample,
    SavedSearch,
    get_search,
    get_vectors_file_name,
    read_query_file,
)
from shapeseek.services.search.collection_ranking import PreparedSearch
from shapeseek.services.search.examples import assign_feedback_roles
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.query_resolution import resolve_query
from shapeseek.services.search.search import execute_search, uses_figures
from shapeseek.services.search.text_query import create_search_rankers
from shapeseek.storage.files.base import read_file
from shapeseek.storage.repositories.added_images import list_added_image_keys
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.search import saved_searches


def rerun_search(service: ServiceContext, id: str, *, added_only: bool) -> tuple[str, Rerun]:
    """Return the collection's name and the result. `added_only` searches only newer images."""
    saved = get_search(service, id)
    collection = service.get_collection(saved["collection"])
    if collection.profile != saved["profile"]:
        message = (
            f"The search is of {saved['profile']}, and {collection.name!r} now has the profile "
        )
        raise ConflictError("unlike-collections", f"{message}{collection.profile}.", "Search anew.")
    with service.database.begin_snapshot_read() as connection:
        row = saved_searches.get_search(connection, service.principal, id)
        since = row.record.get("searched_at", row.created)
        image_keys = (
            list_added_image_keys(connection, collection.key, since) if added_only else None
        )
    overrides = {"facets": False, **({"offset": 0} if added_only else {})}
    options = validate_model(SearchOptions, **(saved["options"] | overrides))
    query, warnings = _restore_query(service, saved, row.files, collection, options)
    response = execute_search(service, query._replace(image_keys=image_keys), options)
    saved_ranks = {
        _get_group_key(hit, options.group_by): rank
        for rank, hit in enumerate(saved["hits"], saved["options"]["offset"] + 1)
    }
    hits = []
    for hit in response["hits"]:
        rank = saved_ranks.pop(_get_group_key(hit, options.group_by), None)
        status = "new" if rank is None else "kept"
        hits.append(cast(RerunHit, {**hit, "status": status, "previous_rank": rank}))
    gone_hits = [
        cast(GoneHit, {**hit, "previous_rank": rank})
        for rank, hit in enumerate(saved["hits"], saved["options"]["offset"] + 1)
        if not added_only and _get_group_key(hit, options.group_by) in saved_ranks
    ]
    return collection.name, {
        "hits": hits,
        "gone": gone_hits,
        "since": format_timestamp(since),
        "model": response["model"],
        "warnings": warnings + response["warnings"],
    }


def _get_group_key(hit: Mapping[str, Any], group_by: str) -> tuple[str, str]:
    """Return what identifies a hit across searches: its group, or its image if it has none."""
    if group_by == "region":
        return "region", hit["region"]
    if group_by in BUILT_IN_FIELDS and group_by != "id":
        if hit.get(group_by) is not None:
            return "value", str(hit[group_by])
    elif group_by not in ("image", "id"):
        field = fold_case(f"metadata.{group_by.removeprefix('metadata.')}")
        for name, text in flatten_field("metadata", hit["metadata"]):
            if fold_case(name) == field:
                return "value", text
    return "image", hit["id"]


def _restore_query(
    service: ServiceContext,
    saved: SavedSearch,
    file_names: Sequence[str],
    collection: Collection,
    options: SearchOptions,
) -> tuple[PreparedSearch, list[ResponseWarning]]:
    inputs = [_restore_input(service, saved, index) for index in range(len(saved["examples"]))]
    [ranker] = create_search_rankers(service, [collection], inputs, options)
    usable_inputs = []
    examples = []
    warnings: list[ResponseWarning] = []
    for index, (example, query_input) in enumerate(zip(saved["examples"], inputs, strict=True)):
        resolved = _resolve_if_present(service, collection, ranker, example, query_input)
        if resolved is None:
            name = get_vectors_file_name(saved["id"], index)
            data = read_file(service.files, name) if name in file_names else b"[]"
            resolved = ResolvedQuery(
                decode_query_regions(data, ranker.specs),
                query_input.is_negative,
                is_document=example.get("is_document", False),
                document=example["stored"]["document"],
            )
            outcome = "its saved vectors were used" if resolved.regions else "it was left out"
            detail = f"The example {example['id']!r} was deleted or replaced, so {outcome}."
            warnings.append({"code": "example-deleted", "detail": detail})
        if resolved.regions:
            usable_inputs.append(query_input)
            examples.append(resolved)
    if not options.text and all(item.is_negative or item.is_feedback for item in usable_inputs):
        raise ConflictError(
            "example-deleted",
            "Every query drawing of the search was deleted, and no usable vectors were saved.",
            "Add the same file under the same id, or search anew.",
        )
    examples = assign_feedback_roles(usable_inputs, examples, has_text=bool(options.text))
    return PreparedSearch(collection, ranker, examples), warnings


def _resolve_if_present(
    service: ServiceContext,
    collection: Collection,
    ranker: Ranker,
    example: SavedExample,
    query_input: QueryInput,
) -> ResolvedQuery | None:
    """Return None for a stored example that was deleted, or whose id now has other content."""
    if "stored" in example and example["stored"]["gone"]:
        return None
    with suppress(NotFoundError):
        return resolve_query(
            service, collection, query_input, ranker.specs, with_figures=uses_figures(ranker)
        )
    return None


def _restore_input(service: ServiceContext, saved: SavedSearch, index: int) -> QueryInput:
    example = saved["examples"][index]
    source = example["id"] or read_query_file(service, saved["id"], index, mask=False)
    mask = read_query_file(service, saved["id"], index, mask=True) if example["has_mask"] else None
    annotation = {"polygon": example["polygon"], "rle": example["rle"]}
    segmentation = SegmentationOptions.model_validate(
        {
            "pages": [example["page"]] if example["page"] else None,
            "box": example["box"],
            "outlines": [annotation] if any(annotation.values()) else None,
        }
    )
    return QueryInput(
        source, mask, segmentation, example["kind"] == "unlike", example.get("feedback")
    )
