"""Reading a PDF's front page in a worker, and storing its fields in the PDF's document."""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from shapeseek.core.errors import InvalidInputError, NotFoundError, TooLargeError
from shapeseek.core.logging import RemoteError
from shapeseek.extraction.front_page import read_patent_pdf
from shapeseek.patents.front_page import FrontPage
from shapeseek.patents.front_page.reader import DEFAULT_OCR_BUDGET
from shapeseek.patents.numbers import parse_patent_number
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.replies import ImageView
from shapeseek.services.bibliography.merging import (
    EARLIEST_DATE_FIELDS,
    DocumentState,
    merge_front_page,
    remove_derived_dates,
)
from shapeseek.services.context.lookup import require_document
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.serializers import serialize_images
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections, documents
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.documents import PDF_MEDIA_TYPE, DocumentRecord
from shapeseek.storage.repositories.images import (
    ImageRecord,
    find_image,
    get_images_by_key,
    list_document_images,
)
from shapeseek.storage.repositories.rows import update_row

log = logging.getLogger(__name__)


def has_front_page(collection: Collection, media_type: str) -> bool:
    return media_type == PDF_MEDIA_TYPE and get_profile_config(collection.profile).is_line_art


def read_pdf(
    service: ServiceContext,
    data: bytes,
    image_id: str,
    document_id: str | None,
    ocr_budget: float = DEFAULT_OCR_BUDGET,
) -> FrontPage | None:
    """Return None if reading fails, which must not reject a PDF whose drawings are readable.

    A document or image id that is a patent number is cross-checked, as the file's name.
    """
    is_number = document_id and parse_patent_number(document_id)
    arguments = data, service.settings.limits, f"{document_id}.pdf" if is_number else image_id
    try:
        return service.workers.run(
            service.settings.page_seconds,
            read_patent_pdf,
            *arguments,
            ocr_budget,
            bulk=True,
            stage="read-front-page",
        )
    except InvalidInputError, TooLargeError, RemoteError:
        log.warning("A PDF's front page could not be read", exc_info=True)
        return None


def derive_document_id(page: FrontPage, data: bytes) -> str | None:
    """The document of a PDF that was given none. A PDF that is no patent gets none."""
    if "number" not in page.metadata:
        return f"pdf-{hashlib.sha256(data).hexdigest()[:16]}" if page.doubts else None
    number = str(page.metadata["number"])
    # A US number is one publication, with this id in a USPTO import. Other offices reuse theirs.
    return number if number.startswith("US") else f"{number}{page.metadata.get('kind_code', '')}"


def has_derived_document(connection: Connection, image: ImageRecord) -> bool:
    """Whether `image` is in the document that adding it without `document` gives."""
    if image.media_type != PDF_MEDIA_TYPE or image.document is None:
        return False
    document = documents.find_document(connection, image.collection_key, image.document)
    return document is not None and (
        document.front_page_record["pdfs"].get(image.content) == image.document
    )


def store_front_page(
    connection: Connection, collection: Collection, image_key: int, page: FrontPage, data: bytes
) -> list[int]:
    """Merge `page` into the image's document. Returns the keys of the images that this changes."""
    [image] = get_images_by_key(connection, [image_key])
    if image.document is None:
        return []
    document = require_document(connection, collection, image.document)
    images = list_document_images(connection, [document.key])
    pdf_keys = [other.key for other in images if other.media_type == PDF_MEDIA_TYPE]
    state = DocumentState.from_document(document)
    merge_front_page(state, page, image.metadata, is_only_pdf=pdf_keys == [image.key])
    state.record["pdfs"][image.content] = derive_document_id(page, data)
    return save_document(connection, document, state)


def save_document(
    connection: Connection, document: DocumentRecord, state: DocumentState
) -> list[int]:
    """Returns the keys of the images whose inherited metadata has changed."""
    if state.record != document.front_page_record:
        update_row(connection, tables.documents, document.key, {"front_page": state.record})
    if state.metadata == document.metadata:
        return []
    documents.set_document_metadata(connection, document, state.metadata)
    return [image.key for image in list_document_images(connection, [document.key])]


def apply_date_overrides(
    connection: Connection, collection: Collection, document_id: str, metadata: Mapping[str, Any]
) -> list[int]:
    """Let the dates in a PDF's own `metadata` win. Returns the keys of the changed images."""
    if metadata.keys().isdisjoint(EARLIEST_DATE_FIELDS.values()):
        return []
    document = require_document(connection, collection, document_id)
    state = DocumentState.from_document(document)
    remove_derived_dates(state, metadata)
    return save_document(connection, document, state)


def fill_stored_pdf(
    service: ServiceContext,
    collection: Collection,
    image: ImageRecord,
    ocr_budget: float = DEFAULT_OCR_BUDGET,
) -> FrontPage | None:
    """Read and store the front page of `image`. Raises `NotFoundError` if its file is damaged."""
    data = read_verified_source(service, image).data
    page = read_pdf(service, data, image.id, image.document, ocr_budget)
    if page is None or not (image.document or derive_document_id(page, data)):
        return page
    with service.database.begin_write() as connection:
        latest = collections.begin_change(connection, collection)
        for current in get_images_by_key(connection, [image.key]):  # unless it was deleted
            changed_keys = []
            if current.document is None:
                id = derive_document_id(page, data)
                key = documents.get_or_create_document_key(connection, latest.key, id)
                update_row(connection, tables.images, image.key, {"document_key": key})
                changed_keys.append(image.key)
            changed_keys += store_front_page(connection, latest, image.key, page, data)
            log_change(connection, latest, changed_keys)
            service.record_audit_event(connection, "read-front-page", latest.name, image.id)
    return page


def find_front_page_doubts(connection: Connection, image: ImageRecord) -> dict[str, str] | None:
    """Return None if the front page of `image` has not been read into its document."""
    document = image.document and documents.find_document(
        connection, image.collection_key, image.document
    )
    if not document or image.content not in document.front_page_record["pdfs"]:
        return None
    return document.front_page_record["doubts"]


def fill_if_unread(service: ServiceContext, collection: Collection, view: ImageView) -> ImageView:
    """Return the stored image `view`, after reading its front page if that is still due."""
    if not has_front_page(collection, view["media_type"]):
        return view
    with service.database.begin_snapshot_read() as connection:
        image = find_image(connection, collection.key, view["id"])
        if image is None or find_front_page_doubts(connection, image) is not None:
            return view
    with suppress(NotFoundError):  # the job reports a damaged original
        fill_stored_pdf(service, collection, image)
    with service.database.begin_snapshot_read() as connection:
        views = serialize_images(connection, get_images_by_key(connection, [image.key]))
    return views[0] if views else view


def describe_doubts(doubts: Mapping[str, str]) -> str:
    return " ".join(f"Left `{field}` empty: {reason}" for field, reason in doubts.items())
