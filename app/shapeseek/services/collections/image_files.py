"""Originals, masks and thumbnails of stored images."""

import hashlib

from shapeseek.core.errors import NotFoundError
from shapeseek.imaging.box import Box
from shapeseek.imaging.io.formats import detect_media_type
from shapeseek.imaging.thumbnails import Thumbnail, render_thumbnail
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.lookup import require_image
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.images import ImageRecord


def _load_image(database: Database, name: str, id: str) -> ImageRecord:
    with database.begin_read_committed() as connection:
        return require_image(connection, collections.get_collection(connection, name), id)


def read_stored_file(
    storage: StorageContext, name: str, id: str, *, mask: bool = False
) -> tuple[bytes, str]:
    """Return the original or its `mask` as it was uploaded, and its media type."""
    image = _load_image(storage.database, name, id)
    if mask and not image.mask_file:
        hint = "GET on the image shows its regions."
        raise NotFoundError("no-mask", f"Image {id!r} was added without a mask file.", hint)
    source = read_verified_source(storage, image)
    data = source.mask if mask and source.mask else source.data
    return data, detect_media_type(data)


def get_file_version(storage: StorageContext, name: str, id: str) -> str:
    """Return a token that changes when the image is replaced: files are never overwritten."""
    file_name = _load_image(storage.database, name, id).file
    return hashlib.blake2b(file_name.encode(), digest_size=12).hexdigest()


def render_stored_thumbnail(
    service: ServiceContext, name: str, id: str, page: int, box: Box | None, size: int
) -> Thumbnail:
    is_line_art = get_profile_config(service.get_collection(name).profile).is_line_art
    data, _ = read_stored_file(service, name, id)
    arguments = (data, service.extractor.limits, page, box, size, is_line_art)
    timeout_seconds = service.settings.page_seconds
    return service.workers.run(timeout_seconds, render_thumbnail, *arguments, stage="thumbnail")
