"""Reading saved searches, and their JSON responses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NotRequired, TypedDict, cast

from shapeseek.core.errors import NotFoundError
from shapeseek.core.types import Profile
from shapeseek.replies import ResponseWarning, Summary
from shapeseek.services.collections.paging import Page, PageRequest
from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.search.hits import iterate_hit_regions
from shapeseek.storage.files.base import read_file
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.regions import get_regions_by_id
from shapeseek.storage.repositories.search import saved_searches

SavedRegion = dict[str, Any]  # a region as it was when saved, with `gone` if it is deleted


class SavedExample(TypedDict):
    kind: str  # the form's field: image, like or unlike
    id: str | None
    page: int | None
    box: list[int] | None
    polygon: list[list[float]] | None
    rle: dict[str, Any] | None
    has_mask: bool
    pages: list[int]  # the pages that the search used
    sha256: NotRequired[str]
    mask_sha256: NotRequired[str]
    media_type: NotRequired[str]
    stored: NotRequired[SavedRegion]  # of a document, its first region
    is_document: NotRequired[bool]
    feedback: NotRequired[bool]


class SavedSearch(TypedDict):
    id: str
    title: str
    notes: str
    collection: str
    profile: Profile
    owner: str
    user: str
    created: str
    changed: str
    searched: str  # earlier than `created` if the hits came from a receipt
    version: int  # counts the changes
    examples: list[SavedExample]
    options: dict[str, Any]
    versions: dict[str, Any]
    hits: list[SavedRegion]
    warnings: list[ResponseWarning]
    marks: dict[str, SavedRegion]


def get_query_file_name(id: str, example_index: int, *, mask: bool) -> str:
    return f"searches/{id[0]}/{id}.{example_index}{'.mask' if mask else ''}"


def get_vectors_file_name(id: str, example_index: int) -> str:
    return f"{get_query_file_name(id, example_index, mask=False)}.vectors"


def iterate_regions(saved: SavedSearch) -> Iterator[SavedRegion]:
    """Yield every region that `saved` references: examples, then judged regions, then hits."""
    yield from (example["stored"] for example in saved["examples"] if "stored" in example)
    yield from saved["marks"].values()
    yield from iterate_hit_regions(saved["hits"])


def merge_judgments(saved: SavedSearch) -> list[SavedRegion]:
    """Return the hits, each with its `rank` and judgment, then the other judged regions.

    A hit that stands for a document also takes the judgment of another region of that document.
    """
    defaults = {"rank": None, "relevant": None, "note": ""}
    judgments = dict(saved["marks"])
    by_document = {}
    if saved["options"]["group_by"] == "document":
        for judgment in sorted(
            judgments.values(), key=lambda judgment: judgment["relevant"] is True
        ):
            if judgment["document"] and judgment["relevant"] is not None:
                by_document[judgment["document"]] = {"relevant": judgment["relevant"]}
    hits = [
        defaults
        | by_document.get(hit["document"], {})
        | judgments.pop(hit["region"], {})
        | hit
        | {"rank": rank}
        for rank, hit in enumerate(saved["hits"], saved["options"]["offset"] + 1)
    ]
    return hits + [defaults | judgment for judgment in judgments.values()]


def get_search(storage: StorageContext, id: str) -> SavedSearch:
    with storage.database.begin_snapshot_read() as connection:
        row = saved_searches.get_search(connection, storage.principal, id)
        fields: dict[str, Any] = {
            "id": row.id,
            "title": row.title,
            "collection": row.collection,
            "owner": row.owner,
            "user": row.user,
            "created": format_timestamp(row.created),
            # A stored record may lack these keys.
            "warnings": [],
            "version": 0,
        }
        fields |= row.record
        fields["searched"] = format_timestamp(fields.pop("searched_at", row.created))
        saved = cast(SavedSearch, fields)
        # A region's id derives from its image's content, so a replaced image has other ids.
        missing_ids = {region["region"] for region in iterate_regions(saved)}
        with suppress(NotFoundError):
            collection = collections.get_collection(connection, row.collection)
            missing_ids -= get_regions_by_id(connection, collection.key, list(missing_ids)).keys()
    for region in iterate_regions(saved):
        region["gone"] = region["region"] in missing_ids
    return saved


def list_searches(
    storage: StorageContext, collection: str | None, request: PageRequest
) -> Page[Summary]:
    storage.principal.require_collection_access(collection)
    with storage.database.begin_snapshot_read() as connection:
        rows, total = saved_searches.list_searches(
            connection,
            storage.principal,
            collection,
            request.after,
            request.offset,
            request.limit + 1,
        )
        summaries: dict[int, Summary] = {
            row.key: {
                "id": row.id,
                "title": row.title,
                "collection": row.collection,
                "created": format_timestamp(row.created),
                "hits": len(row.record["hits"]),
                "relevant": sum(
                    1 for judgment in row.record["marks"].values() if judgment["relevant"]
                ),
            }
            for row in rows
        }
    keys = list(summaries)[: request.limit]
    next_cursor = keys[-1] if len(summaries) > request.limit else None
    return Page([summaries[key] for key in keys], total, next_cursor)


def read_query_file(storage: StorageContext, id: str, example_index: int, *, mask: bool) -> bytes:
    """Return an example's image or `mask`, as it was uploaded."""
    with storage.database.begin_read_committed() as connection:
        row = saved_searches.get_search(connection, storage.principal, id)
    hashes = [example.get("sha256") for example in row.record["examples"]]
    file_index = example_index
    if not mask and example_index < len(hashes) and hashes[example_index]:
        file_index = hashes.index(hashes[example_index])  # equal uploads are stored once
    if (name := get_query_file_name(id, file_index, mask=mask)) not in row.files:
        message = f"No {'mask' if mask else 'image'} was uploaded as example {example_index}."
        raise NotFoundError("no-such-example", message, "The search's `examples` count from 0.")
    return read_file(storage.files, name)
