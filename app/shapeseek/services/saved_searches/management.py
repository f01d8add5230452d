"""Saving, changing and deleting searches. Relevance judgments have the public name `marks`."""

import hashlib
import secrets
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import Connection

from shapeseek.core.errors import ConflictError, TooLargeError
from shapeseek.core.limits import Limits
from shapeseek.core.types import Id, Label, RequestModel, encode_json
from shapeseek.imaging.io.formats import detect_media_type
from shapeseek.imaging.segmentation_options import RegionAnnotation
from shapeseek.profiles.descriptor_config import serialize_specs
from shapeseek.ranking.query import QueryInput, ResolvedQuery
from shapeseek.replies import Place
from shapeseek.services.context.file_cleanup import begin_write_with_cleanup, stage_files
from shapeseek.services.context.lookup import require_image, require_region
from shapeseek.services.context.serializers import build_hit, format_timestamp
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.saved_searches.query_vectors import encode_query_regions
from shapeseek.services.saved_searches.serializers import (
    SavedExample,
    SavedRegion,
    SavedSearch,
    get_query_file_name,
    get_search,
    get_vectors_file_name,
)
from shapeseek.services.search.hits import cite_region
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.receipts import ReceiptSigner
from shapeseek.services.search.search import build_outcome, execute_search, prepare_search
from shapeseek.storage import tables
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.regions import list_image_regions
from shapeseek.storage.repositories.rows import delete_rows, insert_row, update_row
from shapeseek.storage.repositories.search import saved_searches

MAX_JUDGMENTS = 2000
_JUDGMENT_REGION_FIELDS = *Place.__annotations__, "metadata"


class RelevanceJudgment(RequestModel):
    relevant: bool | None = None
    note: str = Field(default="", max_length=5000)


RelevanceJudgments = Annotated[dict[Id, RelevanceJudgment | None], Field(max_length=MAX_JUDGMENTS)]


class SavedSearchFields(RequestModel):
    title: Label = "Untitled search"
    notes: str = Field(default="", max_length=50_000)
    marks: RelevanceJudgments = Field(default_factory=dict)
    """By region id: whether it is `relevant`, and a `note`. `null` removes the mark."""


class SavedSearchUpdate(SavedSearchFields):
    version: int | None = None
    """Refuse the change with 409 unless the saved search still has this `version`."""


def save_search(
    service: ServiceContext,
    name: str,
    examples: Sequence[QueryInput],
    options: SearchOptions,
    update: SavedSearchFields,
    receipt: str | None = None,
) -> SavedSearch:
    """Save the hits in `receipt`, or else run the search. Either way the server computed them."""
    id = secrets.token_hex(12)
    now = time.time()
    query = prepare_search(service, name, examples, options)
    collection = query.collection
    if receipt is None:
        outcome = build_outcome(query, execute_search(service, query, options), now)
    else:
        outcome = ReceiptSigner(service, collection, examples, options).read_receipt(receipt)
    record: dict[str, Any] = {
        "profile": collection.profile,
        "changed": format_timestamp(now),
        "searched_at": outcome["searched"],
        "notes": update.notes,
        "examples": [
            _serialize_example(service.database, collection, example, resolved)
            for example, resolved in zip(examples, query.examples, strict=True)
        ],
        "options": options.serialize(),
        "hits": outcome["hits"],
        "warnings": outcome["warnings"],
        "marks": {},
    }
    with service.database.begin_snapshot_read() as connection:
        record["versions"] = {
            "release": version("shapeseek"),
            "model": outcome["model"],
            "descriptors": serialize_specs(query.ranker.specs),
            "revision": outcome["revision"],
            **collections.count_contents(connection, collection),
        }
        record["marks"] = _apply_judgments(connection, name, record, update.marks)
        used_bytes = saved_searches.sum_owner_bytes(connection, service.principal)
    uploads = _collect_query_files(id, examples, query.examples)
    byte_count = sum(map(len, (encode_json(record), *uploads.values())))
    _check_quota(service.settings, used_bytes + byte_count)
    row = {
        "id": id,
        "owner": service.principal.owner,
        "user": service.principal.user,
        "collection": name,
        "title": update.title,
        "record": record,
        "files": list(uploads),
        "bytes": byte_count,
        "created": now,
    }
    with stage_files(service.files, uploads), service.database.begin_write() as connection:
        insert_row(connection, tables.searches, row)
        service.record_audit_event(connection, "save-search", name, id)
    return get_search(service, id)


def _collect_query_files(
    id: str, examples: Sequence[QueryInput], resolved_examples: Sequence[ResolvedQuery]
) -> dict[str, bytes]:
    """Return each distinct upload, each mask, and the vectors of each stored example, by name."""
    files = {}
    sources = [example.source for example in examples]
    for index, (example, resolved) in enumerate(zip(examples, resolved_examples, strict=True)):
        if isinstance(example.source, str):
            files[get_vectors_file_name(id, index)] = encode_query_regions(resolved.regions)
        elif sources.index(example.source) == index:
            files[get_query_file_name(id, index, mask=False)] = example.source
        if example.mask is not None:
            files[get_query_file_name(id, index, mask=True)] = example.mask
    return files


def _check_quota(limits: Limits, total_bytes: int) -> None:
    limits.check("max_saved_bytes", total_bytes, "Saved searches would take {} bytes")


def _serialize_example(
    database: Database, collection: Collection, example: QueryInput, resolved: ResolvedQuery
) -> SavedExample:
    options = example.segmentation
    annotation = options.outlines[0] if options.outlines else RegionAnnotation.model_construct()
    fields: SavedExample = {
        "kind": "image",
        "id": None,
        "page": options.pages[0] if options.pages else None,
        "box": list(options.box) if options.box else None,
        "polygon": annotation.polygon,
        "rle": annotation.rle.model_dump(mode="json") if annotation.rle else None,
        "has_mask": example.mask is not None,
        "pages": sorted({region.page for region in resolved.primary_regions}),
    }
    if not example.is_negative:
        fields["feedback"] = resolved.is_feedback
    if example.mask is not None:
        fields["mask_sha256"] = hashlib.sha256(example.mask).hexdigest()
    if isinstance(example.source, bytes):
        digest = hashlib.sha256(example.source).hexdigest()
        return {**fields, "sha256": digest, "media_type": detect_media_type(example.source)}
    query_region = resolved.primary_regions[0]
    with database.begin_snapshot_read() as connection:
        image_keys = [resolved.image_key] if resolved.image_key else []
        if resolved.is_document:
            fields["is_document"] = True
            image_keys = [require_image(connection, collection, str(query_region.image_id)).key]
        image_regions = list_image_regions(connection, image_keys)
        region = next(
            (region for region in image_regions if region.page == query_region.page), None
        )
        if region is None:
            region = require_region(connection, collection, example.source)
    stored = dict(
        build_hit(
            region, cite_region(region) | {"page": query_region.page, "box": list(query_region.box)}
        )
    )
    kind = "unlike" if example.is_negative else "like"
    return {**fields, "kind": kind, "id": example.source, "stored": stored}


def _apply_judgments(
    connection: Connection,
    name: str,
    record: dict[str, Any],
    changes: Mapping[str, RelevanceJudgment | None],
) -> dict[str, SavedRegion]:
    """Return the judgments after `changes`. Each describes its region, which need not be a hit."""
    judgments = dict(record["marks"])
    hits = {hit["region"]: hit for hit in record["hits"]}
    for id, change in changes.items():
        if change is None:
            judgments.pop(id, None)
            continue
        if id not in judgments:
            if id not in hits:
                collection = collections.get_collection(connection, name)
                region = require_region(connection, collection, id)
                hits[id] = build_hit(region, cite_region(region))
            region_fields = {
                field: hits[id][field] for field in _JUDGMENT_REGION_FIELDS if field in hits[id]
            }
            judgments[id] = region_fields | RelevanceJudgment().model_dump()
        judgments[id] = judgments[id] | change.model_dump(exclude_unset=True)
    if len(judgments) > MAX_JUDGMENTS:
        raise TooLargeError(
            "too-large",
            f"The search would have {len(judgments):,} marks, past the limit of {MAX_JUDGMENTS:,}.",
            "Remove some `marks`, or save another search.",
        )
    return judgments


def change_search(storage: StorageContext, id: str, update: SavedSearchUpdate) -> SavedSearch:
    """Change the title, notes and judgments. The query and the hits are immutable."""
    with storage.database.begin_write() as connection:
        row = saved_searches.get_search(connection, storage.principal, id, lock=True)
        stored_version = row.record.get("version", 0)
        if update.version not in (None, stored_version):
            message = f"The saved search has `version` {stored_version}, not {update.version}."
            raise ConflictError("stale-version", message, "Read it again, and repeat the change.")
        record = row.record | update.model_dump(include={"notes"}, exclude_unset=True)
        record["marks"] = _apply_judgments(connection, row.collection, record, update.marks)
        record["version"] = stored_version + 1
        record["changed"] = format_timestamp(time.time())
        added_bytes = len(encode_json(record)) - len(encode_json(row.record))
        if added_bytes > 0:
            used_bytes = saved_searches.sum_owner_bytes(connection, storage.principal)
            _check_quota(storage.settings, used_bytes + added_bytes)
        values = update.model_dump(include={"title"}, exclude_unset=True)
        values |= {"record": record, "bytes": row.bytes + added_bytes}
        update_row(connection, tables.searches, row.key, values)
        storage.record_audit_event(connection, "change-search", row.collection, id)
    return get_search(storage, id)


def delete_search(storage: StorageContext, id: str) -> None:
    with begin_write_with_cleanup(storage.database, storage.files) as (connection, files_to_delete):
        row = saved_searches.get_search(connection, storage.principal, id, lock=True)
        delete_rows(connection, tables.searches, [row.key])
        storage.record_audit_event(connection, "delete-search", row.collection, id)
        files_to_delete.names += row.files


def delete_collection_searches(storage: StorageContext, collection_name: str) -> int:
    """Delete every owner's searches of a collection, which need not exist. Returns their count."""
    storage.principal.require_collection_access(collection_name)
    with begin_write_with_cleanup(storage.database, storage.files) as (connection, files_to_delete):
        rows = saved_searches.list_files_by_search(connection, collection_name)
        if rows:
            delete_rows(connection, tables.searches, [row.key for row in rows])
            storage.record_audit_event(
                connection, "delete-search", collection_name, *(row.id for row in rows)
            )
        files_to_delete.names += [name for row in rows for name in row.files]
    return len(rows)
