"""Content hashes, and reading a stored image's files with verification against its hash."""

import hashlib
import secrets
from collections.abc import Sequence

from pydantic_core import to_json

from shapeseek.core.errors import NotFoundError
from shapeseek.core.types import STORED_VALUE_CONTEXT
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.services.context.file_cleanup import begin_write_with_cleanup
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage import tables
from shapeseek.storage.content_hash import combine_content_digests
from shapeseek.storage.files.base import FileStore, read_file
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import ImageRecord, get_images_by_key
from shapeseek.storage.repositories.rows import update_row


def compute_digest(*parts: object) -> str:
    """Hash `parts` with SHA-256. Stored image and region ids derive from the result."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _hash_files(data: bytes, mask: bytes | None) -> tuple[str, str | None]:
    mask_digest = hashlib.sha256(mask).hexdigest() if mask else None
    return hashlib.sha256(data).hexdigest(), mask_digest


def compute_content_hashes(
    source: ImageInput, segmentations: Sequence[SegmentationOptions]
) -> list[str]:
    """The value of `images.content` for the files of `source` with each of `segmentations`."""
    digests = _hash_files(source.data, source.mask)
    return [
        combine_content_digests(*digests, options.model_dump_json(exclude_defaults=True))
        for options in segmentations
    ]


def matches_content_hash(image: ImageRecord, data: bytes, mask: bytes | None) -> bool:
    """Whether `data` and `mask` are the files that were uploaded for `image`."""
    # The stored JSON is hashed directly: validating it as `SegmentationOptions` could normalize it.
    segmentation_json = to_json(image.cut).decode()
    return combine_content_digests(*_hash_files(data, mask), segmentation_json) == image.content


def parse_stored_segmentation(image: ImageRecord) -> SegmentationOptions:
    return SegmentationOptions.model_validate(image.cut, context=STORED_VALUE_CONTEXT)


def read_verified_source(storage: StorageContext, image: ImageRecord) -> ImageInput:
    """The image as it was uploaded. Raises `NotFoundError` if a file is missing or corrupt."""
    hint = "Add the same file again with the same `id` and `mask`. That repairs it."
    try:
        data = read_file(storage.files, image.file)
        mask = read_file(storage.files, image.mask_file) if image.mask_file else None
    except NotFoundError as error:
        message = f"The original or mask of image {image.id!r} is missing from the file store."
        raise NotFoundError(error.code, message, hint) from None
    if not matches_content_hash(image, data, mask):
        message = f"The original or mask of image {image.id!r} does not match its SHA-256 hash."
        raise NotFoundError("file-corrupt", message, hint)
    return ImageInput(data, mask, parse_stored_segmentation(image))


def generate_directory_name(collection: Collection) -> str:
    """One of the collection's 16 subdirectories in the file store."""
    return f"{collection.storage_prefix}/{secrets.token_hex(1)[0]}"


def assign_file_names(directory: str, data: bytes, mask: bytes | None) -> dict[str, bytes]:
    """The original, then the mask if there is one, each under a new name in `directory`."""
    name = f"{directory}/{secrets.token_hex(16)}"
    return {name: data} | ({f"{name}.mask": mask} if mask else {})


def _read_optional_file(files: FileStore, name: str | None) -> bytes | None:
    try:
        return read_file(files, name) if name else None
    except NotFoundError:
        return None


def repair_files(
    storage: StorageContext, collection: Collection, image: ImageRecord, upload: ImageInput
) -> bool:
    """Replace missing or corrupt files of `image` if `upload` holds the correct bytes.

    Returns whether they were replaced. `upload` needs no mask while the stored mask is intact.
    """
    if len(upload.data) != image.bytes:
        return False
    stored_mask = _read_optional_file(storage.files, image.mask_file)
    mask = upload.mask or stored_mask
    if not matches_content_hash(image, upload.data, mask):
        return False
    if mask == stored_mask and _read_optional_file(storage.files, image.file) == upload.data:
        return False
    new_files = assign_file_names(generate_directory_name(collection), upload.data, mask)
    storage.files.put(new_files)
    file_name, *mask_names = new_files
    with begin_write_with_cleanup(storage.database, storage.files) as (connection, files_to_delete):
        collections.lock_collection(connection, collection)
        current_rows = get_images_by_key(connection, [image.key])
        if not current_rows:
            files_to_delete.names += new_files
            return False
        files_to_delete.names += current_rows[0].file_names
        values = {"file": file_name, "mask_file": next(iter(mask_names), None)}
        update_row(connection, tables.images, image.key, values)
        storage.record_audit_event(connection, "repair-image", collection.name, image.id)
    return True
