"""A collection's images and regions as a zip archive with COCO annotations."""

import io
import re
import time
import zipfile
from collections.abc import Buffer, Iterator, Sequence
from itertools import chain, groupby

from shapeseek.core.errors import InvalidInputError, NotFoundError, TooLargeError
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.extraction.region_shapes import PageShapes, StoredRegion, compute_page_shapes
from shapeseek.imaging.box import Box
from shapeseek.importers.directory_layout import has_image_extension, normalize_path
from shapeseek.profiles.descriptor_config import get_extraction_options
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.exports.coco_document import CocoDocument
from shapeseek.services.exports.selection import Selection, iterate_batches
from shapeseek.services.inspection.training_set import UNMARKED_KINDS, LabeledPage
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import ImageRecord
from shapeseek.storage.repositories.regions import RegionRecord

# Other formats, and the pages of a multi-page file, are converted to PNG.
_EXTENSIONS = {"image/png": ".png", "image/jpeg": ".jpg", "image/bmp": ".bmp"}
# A relative path that cannot leave its directory, and has no hidden component.
_SAFE_PATH_PATTERN = re.compile(r"([^\W_][-\w]{0,59}/){0,8}[^\W_][-\w. ]{0,59}")


class _ChunkBuffer(io.RawIOBase):
    """It is not seekable, so `zipfile` only appends."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Buffer) -> int:
        self._chunks.append(bytes(data))
        return len(self._chunks[-1])

    def take_bytes(self) -> bytes:
        data = b"".join(self._chunks)
        self._chunks.clear()
        return data


def generate_coco_archive(service: ServiceContext, selection: Selection) -> Iterator[bytes]:
    """The profile is checked at once, before the response starts."""
    if not get_profile_config(selection.collection.profile).is_inspection:
        message = f"COCO export needs the profile `defects`, not {selection.collection.profile!r}."
        raise InvalidInputError("invalid-request", message, "Set `format` to `csv`.")
    return _generate_chunks(service, selection)


def _generate_chunks(service: ServiceContext, selection: Selection) -> Iterator[bytes]:
    good_label = selection.collection.settings["good_label"]
    buffer = _ChunkBuffer()
    used_names = set[str]()
    errors = []
    with CocoDocument() as document, zipfile.ZipFile(buffer, "w") as archive:
        for image, all_regions in chain.from_iterable(iterate_batches(service, selection)):
            try:
                source = read_verified_source(service, image)
                for page_number, group in groupby(all_regions, lambda region: region.page):
                    page = LabeledPage(list(group))
                    # In COCO, an image without annotations is good.
                    regions = [] if page.is_good(good_label) else page.regions
                    shapes = _compute_shapes(
                        service, selection.collection, image, source, page_number, regions
                    )
                    name = _assign_file_name(image, page_number, used_names)
                    archive.writestr(name, shapes.png or source.data)
                    document.add_page(name, image, regions, shapes)
                    yield buffer.take_bytes()
            except (InvalidInputError, NotFoundError, TooLargeError) as error:
                errors.append(f"{image.id}: {error.cause}\n")
        if errors:
            archive.writestr("export-errors.txt", "".join(errors))
        entry = zipfile.ZipInfo("annotations.json", time.localtime()[:6])
        entry.compress_type = zipfile.ZIP_DEFLATED
        with archive.open(entry, "w", force_zip64=True) as file:
            for chunk in document.generate_chunks():
                file.write(chunk)
                yield buffer.take_bytes()
    yield buffer.take_bytes()


def _needs_conversion(image: ImageRecord) -> bool:
    return image.pages > 1 or image.media_type not in _EXTENSIONS


def _compute_shapes(
    service: ServiceContext,
    collection: Collection,
    image: ImageRecord,
    source: ImageInput,
    page_number: int,
    regions: Sequence[RegionRecord],
) -> PageShapes:
    stored_regions = [
        StoredRegion(
            region.index_on_page,
            Box(*region.box),
            region.outline,
            region.kind not in UNMARKED_KINDS,
        )
        for region in regions
    ]
    imaging = get_extraction_options(collection).imaging
    limits = service.extractor.limits
    arguments = source, page_number, stored_regions, imaging, limits, _needs_conversion(image)
    return service.workers.run(
        service.settings.page_seconds,
        compute_page_shapes,
        *arguments,
        bulk=True,
        stage="export",
    )


def _assign_file_name(image: ImageRecord, page_number: int, used_names: set[str]) -> str:
    """Return the image's id if that is a safe and unique file name, so that an import keeps it."""
    is_converted = _needs_conversion(image)
    extension = ".png" if is_converted else _EXTENSIONS[image.media_type]
    suffix = f"-{page_number}{extension}" if image.pages > 1 else extension
    name = image.id if has_image_extension(image.id) and not is_converted else image.id + suffix
    if not _SAFE_PATH_PATTERN.fullmatch(image.id) or normalize_path(name) in used_names:
        name = f"image+{image.key}{suffix}"  # no safe id has a "+"
    used_names.add(normalize_path(name))
    return name
