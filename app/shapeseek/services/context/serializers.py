"""Converting database records to their JSON responses."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, cast

from sqlalchemy import Connection

from shapeseek.replies import Hit, ImageView, Place, RegionView
from shapeseek.replies.documents import DocumentView
from shapeseek.storage.repositories.documents import (
    PDF_MEDIA_TYPE,
    DocumentRecord,
    get_document_doubts,
)
from shapeseek.storage.repositories.images import ImageRecord, list_document_images
from shapeseek.storage.repositories.regions import (
    RegionRecord,
    list_image_regions,
)
from shapeseek.storage.repositories.search.citations import find_citation_links


def format_timestamp(seconds: float) -> str:
    """Format a Unix time as ISO 8601, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def serialize_region(region: RegionRecord) -> RegionView:
    response: RegionView = {
        "id": region.id,
        "image": region.image_id,
        "document": region.document,
        "page": region.page,
        "box": region.box,
        "kind": region.kind,
        "label": region.label,
        "metadata": region.metadata,
    }
    if region.outline:
        response["outline"] = region.outline
    return response


def serialize_images(connection: Connection, images: Sequence[ImageRecord]) -> list[ImageView]:
    regions = defaultdict(list)
    for region in list_image_regions(connection, [image.key for image in images]):
        regions[region.image_key].append(serialize_region(region))
    views: list[ImageView] = [
        {
            "id": image.id,
            "document": image.document,
            "label": image.label,
            "metadata": (image.document_metadata or {}) | image.metadata,
            "media_type": image.media_type,
            "bytes": image.bytes,
            "pages": image.pages,
            "has_mask": image.mask_file is not None,
            "created": format_timestamp(image.created),
            "regions": regions[image.key],
            "skipped": image.skipped,
        }
        for image in images
    ]
    pdfs = [
        (image.document_key, view)
        for image, view in zip(images, views, strict=True)
        if image.media_type == PDF_MEDIA_TYPE and image.document_key
    ]
    document_doubts = get_document_doubts(connection, [key for key, _ in pdfs]) if pdfs else {}
    for key, view in pdfs:
        doubts = document_doubts.get(key, {})
        if fields := [field for field in doubts if field not in view["metadata"]]:
            view["doubts"] = {field: doubts[field] for field in fields}
    return views


def serialize_documents(
    connection: Connection, documents: Sequence[DocumentRecord]
) -> list[DocumentView]:
    """`documents` are of one collection."""
    if not documents:
        return []
    images = defaultdict(list)
    for image in list_document_images(connection, [document.key for document in documents]):
        images[image.document_key].append(image.id)
    ids = [document.id for document in documents]
    links = find_citation_links(connection, documents[0].collection_key, ids)
    return [
        {
            "id": document.id,
            "metadata": document.metadata,
            "sources": dict.fromkeys(document.metadata, "user")
            | document.front_page_record["sources"],
            "doubts": document.front_page_record["doubts"],
            "images": images[document.key],
            **links[document.id],
        }
        for document in documents
    ]


def build_hit(region: RegionRecord, extra_fields: dict[str, Any]) -> Hit:
    return cast(
        Hit, {**build_region_reference(region), "metadata": region.metadata, **extra_fields}
    )


def build_region_reference(region: RegionRecord) -> Place:
    return {
        "id": region.image_id,
        "region": region.id,
        "document": region.document,
        "page": region.page,
        "box": region.box,
        "label": region.label,
    }
