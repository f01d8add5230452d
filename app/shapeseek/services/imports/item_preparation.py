"""Convert one import item into an image to store, or reconcile it with the stored image."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from shapeseek.core.errors import (
    CollectionNotFoundError,
    ConflictError,
    EmptyMaskError,
    ImageIdConflictError,
    InvalidInputError,
    ShapeSeekError,
    UnavailableError,
)
from shapeseek.core.types import Id, validate_model
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.masks.files import encode_mask_outlines, is_empty_mask
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.importers.annotations import read_embedded_image
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportItem, ImportOutcome, ReportEntry
from shapeseek.importers.options import ImportOptions
from shapeseek.importers.sidecar_files import GOOD_DIRECTORY
from shapeseek.replies import ImageView
from shapeseek.services.bibliography.front_pages import describe_doubts
from shapeseek.services.collections.image_storage import PreparedImage
from shapeseek.services.collections.images import ImageChange, change_image
from shapeseek.services.collections.ingestion import ImageAttributes, prepare_image
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories.documents import find_document

_ID_CONFLICT_HINT = "Use --replace if the file has changed, or --prefix for another batch."


class _ItemAttributes(ImageAttributes):
    id: Id


type _Preparation = tuple[PreparedImage | ImageView, _ItemAttributes]


@dataclass(frozen=True, kw_only=True)
class ItemPreparer:
    service: ServiceContext
    collection_name: str
    tree: FileTree
    options: ImportOptions
    mask_options: dict[str, Any]  # fields of `SegmentationOptions` for the items that have masks
    good_label: str | None  # None unless this is an inspection collection

    def prepare_item(self, item: ImportItem) -> PreparedImage | ReportEntry:
        """Return the image to store, or the final report entry if it is stored or invalid."""
        try:
            image, attributes = self._prepare_by_kind(item)
            if isinstance(image, PreparedImage):
                return image
            image = self._omit_overridden_fields(image, attributes.metadata)
            if change := _diff_attributes(attributes, image, replace=self.options.replace):
                change_image(self.service, self.collection_name, attributes.id, change)
                return ReportEntry(item.file, "updated")
            return build_report_entry(item, "repeat", image)
        except UnavailableError, CollectionNotFoundError:
            raise
        except ImageIdConflictError as error:
            return ReportEntry(item.file, "failed", f"{error.cause} {_ID_CONFLICT_HINT}")
        except ShapeSeekError as error:
            return ReportEntry(item.file, "failed", str(error))

    def _omit_overridden_fields(self, image: ImageView, metadata: dict[str, Any]) -> ImageView:
        """A value that was read from a front page yields to the import's, without `replace`."""
        stored = image["metadata"]
        differing = {name for name, value in metadata.items() if stored.get(name, value) != value}
        if not (differing and image["document"]):
            return image
        collection = self.service.get_collection(self.collection_name)
        with self.service.database.begin_read_committed() as connection:
            document = find_document(connection, collection.key, image["document"])
        if document is None:
            return image
        read_names = differing & document.front_page_record["sources"].keys()
        omitted = {name for name in read_names if document.metadata[name] == stored[name]}
        return {**image, "metadata": {name: stored[name] for name in stored.keys() - omitted}}

    def _read_input(self, item: ImportItem) -> ImageInput:
        segmentation: dict[str, Any] = {"split": self.options.split, "pieces": self.options.pieces}
        if item.mask:
            segmentation |= self.mask_options
        if item.region_masks:
            masks = [self.tree.read(name) for name in item.region_masks]
            mask_options = SegmentationOptions(**self.mask_options)
            annotations = self._run_decoder(
                encode_mask_outlines, masks, mask_options, stage="encode-mask-annotations"
            )
            segmentation["outlines"] = annotations or None
        data = self.tree.read(item.file)
        mask = self.tree.read(item.mask) if item.mask else None
        if item.is_embedded:
            try:
                data = read_embedded_image(data)
            except ValueError, TypeError:
                message = "Its `imageData` is not valid Base64."
                raise InvalidInputError("damaged-file", message, "Export it again.") from None
        segmentation |= item.segmentation
        return ImageInput(data, mask, validate_model(SegmentationOptions, **segmentation))

    def _run_decoder[Result](
        self, decode: Callable[..., Result], *arguments: object, stage: str
    ) -> Result:
        settings = self.service.settings
        return self.service.workers.run(
            settings.page_seconds, decode, *arguments, settings.limits, stage=stage, bulk=True
        )

    def _has_empty_mask(self, source: ImageInput) -> bool:
        if not source.mask:
            return False
        return self._run_decoder(is_empty_mask, source.mask, source.segmentation, stage="read-mask")

    def _prepare_by_kind(self, item: ImportItem) -> _Preparation:
        """Prepare `item` as a good image if nothing marks a defect on it, and else as given."""
        source = self._read_input(item)
        if item.region_masks and not source.segmentation.outlines:
            return self._prepare_good_image(item, source)
        if self.good_label and is_good_sample(item, self.good_label):
            return self._prepare_good_image(item, source)
        try:
            return self._prepare_image(item, source, replace=False)
        except (EmptyMaskError, ImageIdConflictError) as error:
            if self._has_empty_mask(source):
                return self._prepare_good_image(item, source)
            if isinstance(error, EmptyMaskError) or not self.options.replace:
                raise
        return self._prepare_image(item, source, replace=True)

    def _prepare_good_image(self, item: ImportItem, source: ImageInput) -> _Preparation:
        item = dataclasses.replace(item, label=self.good_label or item.label)
        segmentation = SegmentationOptions(pages=source.segmentation.pages, split=False)
        unsegmented = ImageInput(source.data, None, segmentation)
        try:
            return self._prepare_image(item, unsegmented, replace=False)
        except ImageIdConflictError:
            if not self.options.replace:
                raise
        return self._prepare_image(item, unsegmented, replace=True)

    def _prepare_image(
        self, item: ImportItem, source: ImageInput, *, replace: bool
    ) -> _Preparation:
        attributes = validate_model(
            _ItemAttributes,
            id=self.options.prefix + (item.id or item.file),
            document=item.document,
            label=item.label,
            metadata=item.metadata,
        )
        image = prepare_image(
            self.service, self.collection_name, source, attributes.id, attributes, replace=replace
        )
        return image, attributes


def is_good_sample(item: ImportItem, good_label: str) -> bool:
    """Whether `item` has no mask or annotation, and is marked or labeled as free of defects."""
    if item.mask or item.region_masks or item.segmentation.get("outlines"):
        return False
    return item.is_good or (item.label or "").casefold() in (GOOD_DIRECTORY, good_label.casefold())


def build_report_entry(item: ImportItem, outcome: ImportOutcome, image: ImageView) -> ReportEntry:
    if item.mask and not image["has_mask"]:
        return ReportEntry(item.file, outcome, "Its mask is empty, so the image is stored whole.")
    skipped_pages = ", ".join(str(page["page"]) for page in image["skipped"])
    details = [
        f"Skipped text or blank pages: {skipped_pages}." if skipped_pages else "",
        describe_doubts(image.get("doubts", {})),
    ]
    return ReportEntry(item.file, outcome, " ".join(filter(None, details)) or None)


def _diff_attributes(
    attributes: ImageAttributes, image: ImageView, *, replace: bool
) -> ImageChange | None:
    """Return the `attributes` that the stored `image` lacks, or None if it has them all."""
    fields = {"label": attributes.label, "document": attributes.document}
    changed_fields = _diff_values(fields, image, replace=replace)
    changed_metadata = _diff_values(attributes.metadata, image["metadata"], replace=replace)
    if not changed_fields and not changed_metadata:
        return None
    return ImageChange(**changed_fields, metadata=changed_metadata)


def _diff_values(
    new_values: Mapping[str, object], stored_values: Mapping[str, object], *, replace: bool
) -> dict[str, Any]:
    """Return the `new_values` to write. Only `replace` allows overwriting a stored value."""
    changes = {}
    for name, value in new_values.items():
        stored_value = stored_values.get(name)
        if value in (None, stored_value):
            continue
        if stored_value is not None and not replace:
            message = f"The stored `{name}` is {stored_value!r}, but the import has {value!r}."
            raise ConflictError("other-values", message, "Use --replace to overwrite it.")
        changes[name] = value
    return changes
