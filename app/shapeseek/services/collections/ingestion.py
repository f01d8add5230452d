"""Adding and replacing images: duplicate detection, then feature extraction."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import Connection

from shapeseek.core.errors import EmptyMaskError, ImageIdConflictError
from shapeseek.core.types import Id, Label, Metadata, RequestModel
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.profiles.descriptor_config import get_descriptor_config, get_storage_options
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.replies import ImageView
from shapeseek.services.bibliography import front_pages
from shapeseek.services.collections import good_images
from shapeseek.services.collections.changes import check_metadata_size
from shapeseek.services.collections.image_storage import (
    IngestionOutcome,
    PreparedImage,
    store_image,
)
from shapeseek.services.collections.image_updates import (
    ImageFields,
    update_image,
)
from shapeseek.services.context.originals import (
    compute_content_hashes,
    compute_digest,
    repair_files,
)
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories.collections import Collection, get_collection
from shapeseek.storage.repositories.images import (
    ImageRecord,
    find_image,
    find_images_by_hash,
    get_images_by_key,
)


class ImageAttributes(RequestModel):
    document: Id | None = None
    """The patent, coil or lot that the image belongs to. It is created if it is new."""
    label: Label | None = None
    """The image's class."""
    metadata: Metadata = Field(default_factory=dict)
    """A JSON object, whose fields override the document's."""


class _Duplicate(NamedTuple):
    """A stored image that has the upload's content."""

    collection: Collection
    image: ImageRecord


def add_image(
    service: ServiceContext,
    name: str,
    source: ImageInput,
    id: str | None = None,
    attributes: ImageAttributes | None = None,
    *,
    replace: bool = False,
    expirable: bool = False,
) -> tuple[IngestionOutcome, ImageView]:
    """Store an image durably. If its content is stored already, apply `attributes` to that image.

    Fields that `attributes` omits keep their stored values, so a retry is safe. With `replace`,
    other content under `id` is replaced, and given metadata replaces the stored metadata.
    `expirable` is for frames that `classify` stores: it never modifies an image that a user added
    or labeled.
    """
    attributes = attributes or ImageAttributes()
    while True:
        try:
            upload = _prepare_upload(service, name, source, id, attributes, replace=replace)
        except EmptyMaskError, ImageIdConflictError:
            if expirable:
                raise
            # An empty mask means a good image, which may be stored already without the mask.
            collection = service.get_collection(name)
            is_inspection = get_profile_config(collection.profile).is_inspection
            if not is_inspection or not good_images.has_empty_mask(service, source):
                raise
            attributes = _label_as_good(collection, attributes)
            source = ImageInput(
                source.data, None, SegmentationOptions(pages=source.segmentation.pages)
            )
            continue
        if isinstance(upload, PreparedImage):
            fields = upload.fields._replace(is_expirable=expirable)
            if stored := store_image(service, upload._replace(fields=fields)):
                return stored
            continue
        fields = ImageFields.from_record(upload.image)
        if fields.is_expirable or not expirable:
            fields = _apply_given_fields(fields, attributes, replace=replace)
            fields = fields._replace(is_expirable=expirable)
        if response := update_image(service, upload.collection, upload.image, fields):
            return "repeat", front_pages.fill_if_unread(service, upload.collection, response)


def prepare_image(
    service: ServiceContext,
    name: str,
    source: ImageInput,
    id: str | None,
    attributes: ImageAttributes,
    *,
    replace: bool,
) -> PreparedImage | ImageView:
    """Extract the image's features, unless its content is stored already.

    The stored image is then returned without `attributes` applied. It is repaired, and it no
    longer expires.
    """
    while True:
        upload = _prepare_upload(service, name, source, id, attributes, replace=replace)
        if isinstance(upload, PreparedImage):
            return upload
        fields = ImageFields.from_record(upload.image)._replace(is_expirable=False)
        if response := update_image(service, upload.collection, upload.image, fields):
            return front_pages.fill_if_unread(service, upload.collection, response)


def _label_as_good(collection: Collection, attributes: ImageAttributes) -> ImageAttributes:
    good_label = collection.settings["good_label"]
    if attributes.label not in (None, good_label):
        raise EmptyMaskError(
            f"The mask is empty, which means no defect, but `label` is {attributes.label!r}.",
            f"Mark the defect as white on black, or set `label` to {good_label!r}.",
        )
    return attributes.model_copy(update={"label": good_label})


def _apply_given_fields(
    stored: ImageFields, attributes: ImageAttributes, *, replace: bool
) -> ImageFields:
    if replace:
        names = attributes.model_fields_set & ImageAttributes.model_fields.keys()
        return stored._replace(**{name: getattr(attributes, name) for name in names})
    return stored._replace(
        document=attributes.document or stored.document,
        label=attributes.label or stored.label,
        metadata=check_metadata_size(stored.metadata | attributes.metadata),
    )


def _prepare_upload(
    service: ServiceContext,
    name: str,
    source: ImageInput,
    id: str | None,
    attributes: ImageAttributes,
    *,
    replace: bool,
) -> PreparedImage | _Duplicate:
    """Find the stored image with this content and repair its files, or prepare a new one."""
    # `classify` also stores images, and its route requires only `read`.
    service.principal.require_role("write")
    service.principal.require_collection_access(name)
    with service.database.begin_read_committed() as connection:
        collection = get_collection(connection, name)
        hashes = compute_content_hashes(
            source, good_images.list_equivalent_segmentations(collection, source)
        )
        if id is None:
            stored = _find_duplicate(connection, collection, attributes, hashes)
            id = (
                stored.id
                if stored
                else _derive_image_id(connection, collection, attributes, hashes[0])
            )
        else:
            stored = find_image(connection, collection.key, id)
        had_derived_document = stored and front_pages.has_derived_document(connection, stored)
    if stored:
        is_duplicate = _has_same_content(collection, stored, attributes, hashes)
        # The file alone repairs an annotated image: its annotations are still in the database.
        may_repair = is_duplicate or source.segmentation == SegmentationOptions()
        if may_repair and repair_files(service, collection, stored, source):
            with service.database.begin_read_committed() as connection:
                stored = next(iter(get_images_by_key(connection, [stored.key])), stored)
            return _Duplicate(collection, stored)
        if is_duplicate:
            return _Duplicate(collection, stored)
        if not replace:
            raise ImageIdConflictError(
                f"Image {id!r} exists with different content.",
                "Choose another id, or replace it with PUT.",
            )
    fields = _select_new_fields(collection, stored, source, attributes)
    extraction_source = good_images.select_extraction_source(collection, source, fields.label)
    specs = get_descriptor_config(collection).to_compute
    service.active_upload_collection_keys.append(collection.key)
    try:
        extraction = service.extractor.extract(
            extraction_source, get_storage_options(collection), specs
        )
    finally:
        service.active_upload_collection_keys.remove(collection.key)
    front_page = None
    if front_pages.has_front_page(collection, extraction.media_type):
        # The document that the replaced PDF implied says nothing about this one.
        document = attributes.document if had_derived_document else fields.document
        if front_page := front_pages.read_pdf(service, source.data, id, document):
            derived_document = front_pages.derive_document_id(front_page, source.data)
            fields = fields._replace(document=document or derived_document or fields.document)
    replaced_fields = ImageFields.from_record(stored) if stored else None
    return PreparedImage(
        collection=collection,
        id=id,
        fields=fields,
        source=source,
        content_hash=hashes[0],
        extraction=extraction,
        replaced_fields=replaced_fields,
        front_page=front_page,
    )


def _select_new_fields(
    collection: Collection,
    replaced: ImageRecord | None,
    source: ImageInput,
    attributes: ImageAttributes,
) -> ImageFields:
    if replaced is None:
        return ImageFields(
            attributes.document, attributes.label, attributes.metadata, is_expirable=False
        )
    fields = ImageFields.from_record(replaced)._replace(is_expirable=False)
    was_annotated = good_images.is_annotated_image(replaced)
    gains_annotation = good_images.is_annotated_source(source) and not was_annotated
    if gains_annotation and good_images.is_good_label(collection, fields.label):
        fields = fields._replace(label=None)  # otherwise the newly marked defect would vote good
    return _apply_given_fields(fields, attributes, replace=True)


def _has_same_content(
    collection: Collection, image: ImageRecord, attributes: ImageAttributes, hashes: Sequence[str]
) -> bool:
    """`hashes` holds the upload's hash, then those that are equivalent for a good image."""
    is_good = good_images.is_good_label(collection, attributes.label or image.label)
    return image.content in (hashes if is_good else hashes[:1])


def _has_same_document(connection: Connection, image: ImageRecord, document: str | None) -> bool:
    if image.document == document:
        return True
    return document is None and front_pages.has_derived_document(connection, image)


def _find_duplicate(
    connection: Connection,
    collection: Collection,
    attributes: ImageAttributes,
    hashes: Sequence[str],
) -> ImageRecord | None:
    """The stored image that an upload without an id repeats: same content and document."""
    duplicates = [
        image
        for image in find_images_by_hash(connection, collection.key, hashes)
        if _has_same_document(connection, image, attributes.document)
        and _has_same_content(collection, image, attributes, hashes)
    ]
    return min(duplicates, key=lambda image: (hashes.index(image.content), image.key), default=None)


def _derive_image_id(
    connection: Connection, collection: Collection, attributes: ImageAttributes, content_hash: str
) -> str:
    """Derive the id from the content, so that only one of concurrent duplicates is stored."""
    id = compute_digest(content_hash, attributes.document)[:20]
    while (image := find_image(connection, collection.key, id)) and (
        image.content != content_hash  # it was replaced
        or not _has_same_document(connection, image, attributes.document)  # or moved
    ):
        id = compute_digest(id)[:20]
    return id
