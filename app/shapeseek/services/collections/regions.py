"""Reading, listing, relabeling and deleting regions."""

from collections.abc import Sequence
from typing import Any, TypedDict

from pydantic import Field
from sqlalchemy import Connection

from shapeseek.core.errors import ConflictError
from shapeseek.core.types import Id, Label, RequestModel
from shapeseek.replies import RegionView
from shapeseek.services.collections.changes import begin_audited_change, merge_metadata
from shapeseek.services.collections.documents import DocumentChange
from shapeseek.services.collections.paging import Page, PageRequest, paginate_keys
from shapeseek.services.context.lookup import require_found, require_region
from shapeseek.services.context.serializers import serialize_region
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.services.training.retained_voters import retain_voters
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.regions import (
    RegionRecord,
    get_regions_by_id,
    get_regions_by_key,
    list_image_regions,
)
from shapeseek.storage.repositories.rows import delete_rows, update_row, update_rows
from shapeseek.storage.repositories.search.texts import replace_texts


class RegionChange(DocumentChange):
    label: Label | None = None
    """null removes the label. A region is then unlabeled, even if its image has a label."""


class Relabelling(RequestModel):
    ids: list[Id] = Field(min_length=1, max_length=10_000)
    """Region ids."""
    label: Label | None
    inherits_label: bool | None = None
    """Whether the regions follow their image's label. Set it only to restore a `previous` entry."""
    if_label: Label | None = None
    """If given, even as null, regions that now have another label are skipped."""
    ignore_missing: bool = False
    """Skip the ids of deleted regions, instead of failing."""


class PreviousLabels(TypedDict):
    """Regions that had one label. As a request body, it restores that label."""

    ids: list[str]
    label: str | None
    inherits_label: bool


class RelabellingResult(TypedDict):
    relabelled: int
    previous: list[PreviousLabels]


def get_region(storage: StorageContext, name: str, id: str) -> RegionView:
    with storage.database.begin_read_committed() as connection:
        collection = collections.get_collection(connection, name)
        return serialize_region(require_region(connection, collection, id))


def list_regions(
    service: ServiceContext, name: str, condition: dict[str, Any] | None, request: PageRequest
) -> Page[RegionView]:
    """List the regions that pass the filter `condition`, oldest first."""
    with service.index_cache.acquire_for_read(service.get_collection(name)) as collection_index:
        page = paginate_keys(collection_index.catalog, "region", condition, request)
    with service.database.begin_read_committed() as connection:
        regions_by_key = get_regions_by_key(connection, page.rows)
    regions = [serialize_region(regions_by_key[key]) for key in sorted(regions_by_key)]
    return Page(regions, page.total, page.next_cursor)


def change_region(storage: StorageContext, name: str, id: str, change: RegionChange) -> RegionView:
    with begin_audited_change(storage, name, "change-region", id) as (connection, collection, _):
        region = require_region(connection, collection, id)
        metadata = merge_metadata(region.own_metadata, change.metadata)
        update_row(connection, tables.regions, region.key, {"metadata": metadata})
        if change.metadata:
            replace_texts(connection, collection.key, tables.regions, region.key, metadata)
        if "label" in change.model_fields_set:
            _set_region_labels(connection, [region], change.label)
        log_change(connection, collection, [region.image_key])
        return serialize_region(require_region(connection, collection, id))


def relabel_regions(storage: StorageContext, name: str, change: Relabelling) -> RelabellingResult:
    """Set the label of `change.ids` in one transaction, and return what they had before."""
    transaction = begin_audited_change(storage, name, "change-region", *change.ids)
    with transaction as (connection, collection, _):
        ids = list(dict.fromkeys(change.ids))
        regions_by_id = get_regions_by_id(connection, collection.key, ids)
        if change.ignore_missing:
            ids = [id for id in ids if id in regions_by_id]
        regions = [require_found(regions_by_id.get(id), "region", id, collection) for id in ids]
        if "if_label" in change.model_fields_set:
            regions = [region for region in regions if region.label == change.if_label]
        if change.inherits_label is None:
            _set_region_labels(connection, regions, change.label)
        else:
            values = {"label": change.label, "inherits_label": change.inherits_label}
            update_rows(connection, tables.regions, [region.key for region in regions], values)
        if regions:
            log_change(connection, collection, [region.image_key for region in regions])
    return {"relabelled": len(regions), "previous": _group_by_stored_label(regions)}


def _group_by_stored_label(regions: Sequence[RegionRecord]) -> list[PreviousLabels]:
    ids_by_label: dict[tuple[str | None, bool], list[str]] = {}
    for region in regions:
        ids_by_label.setdefault((region.own_label, region.inherits_label), []).append(region.id)
    return [
        {"ids": ids, "label": label, "inherits_label": inherits_label}
        for (label, inherits_label), ids in ids_by_label.items()
    ]


def delete_region(storage: StorageContext, name: str, id: str) -> None:
    with begin_audited_change(storage, name, "delete-region", id) as (connection, collection, _):
        region = require_region(connection, collection, id)
        if len(list_image_regions(connection, [region.image_key])) == 1:
            message = f"Region {id!r} is the only region of image {region.image_id!r}."
            raise ConflictError("last-region", message, "Delete the image.")
        retain_voters(connection, collection, [region.key])
        delete_rows(connection, tables.regions, [region.key])
        log_change(connection, collection, [region.image_key])


def _set_region_labels(
    connection: Connection, regions: Sequence[RegionRecord], label: str | None
) -> None:
    """With `label` None, a region of an unlabeled image still inherits a later image label."""
    keys_by_inheritance: dict[bool, list[int]] = {False: [], True: []}
    for region in regions:
        inherits_label = label is None and region.image_label is None
        keys_by_inheritance[inherits_label].append(region.key)
    for inherits_label, keys in keys_by_inheritance.items():
        values = {"label": label, "inherits_label": inherits_label}
        update_rows(connection, tables.regions, keys, values)
    if label:
        image_keys = list({region.image_key for region in regions})
        update_rows(connection, tables.images, image_keys, {"is_expirable": False})
