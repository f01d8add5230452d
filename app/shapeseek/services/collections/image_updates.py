"""Updating a stored image's fields, and keeping its regions consistent with its label."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection

from shapeseek.core.types import encode_json
from shapeseek.extraction.pipeline import ExtractedRegion
from shapeseek.profiles.descriptor_config import get_descriptor_config, get_storage_options
from shapeseek.replies import ImageView
from shapeseek.services.bibliography.front_pages import apply_date_overrides, has_front_page
from shapeseek.services.collections import good_images
from shapeseek.services.collections.region_rows import ImageRegions, insert_regions
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.serializers import serialize_images
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.training.retained_voters import retain_image_voters
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.documents import get_or_create_document_key
from shapeseek.storage.repositories.images import ImageRecord, get_images_by_key
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions
from shapeseek.storage.repositories.rows import delete_rows, update_row, update_rows
from shapeseek.storage.repositories.search.texts import replace_texts


class ImageFields(NamedTuple):
    """The fields of an image that can change while its content does not."""

    document: str | None
    label: str | None
    metadata: dict[str, Any]
    is_expirable: bool

    @classmethod
    def from_record(cls, image: ImageRecord) -> Self:
        return cls(image.document, image.label, image.metadata, image.is_expirable)


def update_image(
    service: ServiceContext, collection: Collection, image: ImageRecord, fields: ImageFields
) -> ImageView | None:
    """Set the image's fields in one transaction. Nothing is written if nothing would change.

    Returns None if the image or the collection's descriptors changed since `image` was read. The
    caller must then read it again and retry.
    """
    with service.database.begin_snapshot_read() as connection:
        if get_images_by_key(connection, [image.key]) != [image]:
            return None
        regions = list_image_regions(connection, [image.key])
        must_resegment = good_images.needs_resegmentation(collection, image, regions, fields.label)
        if not must_resegment and _has_fields(image, fields):
            return serialize_images(connection, [image])[0]
    new_regions = (
        _resegment_image(service, collection, image, regions, fields.label)
        if must_resegment
        else []
    )
    with service.database.begin_write() as connection:
        latest = collections.begin_change(connection, collection)
        is_stale = (
            get_images_by_key(connection, [image.key]) != [image]
            or list_image_regions(connection, [image.key]) != regions
            or latest.settings != collection.settings
        )
        if is_stale:
            return None
        if new_regions:
            _replace_regions(connection, latest, image, regions, new_regions)
        elif fields.label != image.label:
            keys = _select_following_regions(latest, image, regions, fields.label)
            update_rows(connection, tables.regions, keys, {"label": None})
        values = {
            "document_key": get_or_create_document_key(connection, latest.key, fields.document),
            "label": fields.label,
            "metadata": fields.metadata,
            "is_expirable": fields.is_expirable,
        }
        update_row(connection, tables.images, image.key, values)
        if fields.metadata != image.metadata:
            replace_texts(connection, latest.key, tables.images, image.key, fields.metadata)
        changed_keys = [image.key]
        if fields.document and has_front_page(latest, image.media_type):
            changed_keys += apply_date_overrides(
                connection, latest, fields.document, fields.metadata
            )
        log_change(connection, latest, changed_keys)
        service.record_audit_event(connection, "change-image", latest.name, image.id)
        return serialize_images(connection, get_images_by_key(connection, [image.key]))[0]


def _has_fields(image: ImageRecord, fields: ImageFields) -> bool:
    # Compared as JSON, because Python considers 1 and True equal.
    return encode_json(tuple(ImageFields.from_record(image))) == encode_json(tuple(fields))


def _select_following_regions(
    collection: Collection,
    image: ImageRecord,
    regions: Sequence[RegionRecord],
    new_label: str | None,
) -> list[int]:
    """The keys of the regions whose annotation label is superseded by the image's `new_label`.

    An annotation with several classes says more than one image label can, so only the class that
    the image had follows it, unless the image becomes good. Labels set by a user never follow.
    """
    inheriting = [region for region in regions if region.inherits_label]
    has_one_class = len({region.label for region in inheriting}) == 1
    if good_images.is_good_label(collection, new_label) or (new_label and has_one_class):
        return [region.key for region in inheriting]
    return [region.key for region in inheriting if region.label == image.label]


def _resegment_image(
    service: ServiceContext,
    collection: Collection,
    image: ImageRecord,
    regions: Sequence[RegionRecord],
    label: str | None,
) -> list[ExtractedRegion]:
    """The regions that adding the image with `label` gives. Empty if the stored ones are those."""
    stored_source = read_verified_source(service, image)
    source = good_images.select_extraction_source(collection, stored_source, label)
    specs = get_descriptor_config(collection).to_compute
    extraction = service.extractor.extract(source, get_storage_options(collection), specs)
    pages = {region.page for region in regions}  # a page whose regions were deleted stays deleted
    new_regions = [region for region in extraction.regions if region.page in pages]
    is_unchanged = [new.kind for new in new_regions] == [old.kind for old in regions]
    return [] if is_unchanged else new_regions


def _replace_regions(
    connection: Connection,
    collection: Collection,
    image: ImageRecord,
    old_regions: Sequence[RegionRecord],
    new_regions: Sequence[ExtractedRegion],
) -> None:
    retain_image_voters(connection, collection, [image.key])
    delete_rows(connection, tables.regions, [region.key for region in old_regions])
    # Seeded by an old id, so that an id that a client still holds never names another area.
    id_seed = (image.id, old_regions[0].id)
    insert_regions(
        connection,
        collection.key,
        [ImageRegions(image.key, None, image.metadata, id_seed, new_regions)],
    )
