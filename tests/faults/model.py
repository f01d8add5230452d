"""A reference model of a collection's documented behavior. It shares no code with the product.

Each operation returns the HTTP status that the API must give, or raises `RequestRejectedError`.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class RequestRejectedError(Exception):
    def __init__(self, status):
        super().__init__(status)
        self.status = status


class Annotation(NamedTuple):
    box: tuple
    label: str | None = None


class Upload(NamedTuple):
    """All uploads have the same file, so `annotations` determine their content."""

    annotations: tuple
    document: str | None
    label: str | None
    metadata: dict


@dataclass
class Region:
    box: tuple
    label: str | None
    metadata: dict = field(default_factory=dict)
    inherits_label: bool = True


@dataclass
class Image:
    annotations: tuple
    document: str | None
    label: str | None
    metadata: dict
    regions: list = field(init=False)

    def __post_init__(self):
        self.regions = [Region(annotation.box, annotation.label) for annotation in self.annotations]

    def get_region_label(self, region):
        if region.label is None and region.inherits_label:
            return self.label
        return region.label

    def set_label(self, label):
        """Also relabel the regions of the image's previous class, or of its only class."""
        if label == self.label:
            return
        inheriting_regions = [region for region in self.regions if region.inherits_label]
        classes = {self.get_region_label(region) for region in inheriting_regions}
        relabels_all = label is not None and len(classes) == 1
        for region in inheriting_regions:
            if relabels_all or self.get_region_label(region) == self.label:
                region.label = None
        self.label = label


def merge_metadata(stored, patch):
    """A value of None in `patch` removes the field."""
    return {name: value for name, value in (stored | patch).items() if value is not None}


def compute_distance(box, other_box):
    """Return the Euclidean distance between the chain code histograms of two rectangles.

    A rectangle has four directions, and all four bins differ by the same amount.
    """
    difference = _compute_horizontal_bin(box) - _compute_horizontal_bin(other_box)
    return math.sqrt(4 * difference**2)


def _compute_horizontal_bin(box):
    _, _, width, height = box
    perimeter = 2 * (width + height - 2)
    return (width - 1) / perimeter


def matches_filter(record, conditions):
    return all(_matches_condition(record, name, operand) for name, operand in conditions.items())


def _matches_condition(record, name, operand):
    if name == "not":
        return not matches_filter(record, operand)
    if name == "or":
        return any(matches_filter(record, alternative) for alternative in operand)
    value = record[name] if name in record else record["metadata"].get(name)
    if isinstance(operand, dict):
        return value is not None and value >= operand["gte"]
    if isinstance(value, str) and isinstance(operand, str):
        return value.casefold() == operand.casefold()
    return value == operand


def require_entry(entries, id):
    if id not in entries:
        raise RequestRejectedError(404)
    return entries[id]


class Collection:
    def __init__(self):
        # Both are ordered oldest first. A document's value is its metadata.
        self.images = {}
        self.documents = {}

    def add_image(self, id, upload):
        """A repeated upload applies the fields that it gives, and its metadata is merged."""
        if id not in self.images:
            return self.put_image(id, upload)
        image = self.images[id]
        if image.annotations != upload.annotations:
            raise RequestRejectedError(409)
        image.set_label(upload.label or image.label)
        image.document = upload.document or image.document
        image.metadata = image.metadata | upload.metadata
        self._create_document_if_missing(image.document)
        return 200

    def put_image(self, id, upload):
        """A replacement keeps the fields that it omits, and its metadata is not merged."""
        self._create_document_if_missing(upload.document)
        image = self.images.get(id)
        if image is None:
            self.images[id] = Image(*upload)
            return 201
        document = upload.document or image.document
        label = upload.label or image.label
        metadata = upload.metadata or image.metadata
        if image.annotations == upload.annotations:
            image.set_label(label)
            image.document = document
            image.metadata = metadata
        else:
            del self.images[id]  # so that it becomes the newest
            self.images[id] = Image(upload.annotations, document, label, metadata)
        return 200

    def find_duplicate_ids(self, upload):
        """Return the ids of the stored images that `upload` repeats if it has no id."""
        return [
            id
            for id, image in self.images.items()
            if image.annotations == upload.annotations and image.document == upload.document
        ]

    def patch_image(self, id, patch):
        image = require_entry(self.images, id)
        image.set_label(patch.get("label", image.label))
        image.document = patch.get("document", image.document)
        image.metadata = merge_metadata(image.metadata, patch.get("metadata", {}))
        self._create_document_if_missing(image.document)
        return 200

    def patch_region(self, image_id, region, patch):
        if "label" in patch:
            region.label = patch["label"]
            region.inherits_label = region.label is None and self.images[image_id].label is None
        region.metadata = merge_metadata(region.metadata, patch.get("metadata", {}))
        return 200

    def delete_image(self, id):
        require_entry(self.images, id)
        del self.images[id]
        return 204

    def delete_region(self, image_id, region):
        regions = self.images[image_id].regions
        if len(regions) == 1:
            raise RequestRejectedError(409)
        regions.remove(region)
        return 204

    def put_document(self, id, metadata):
        is_new = id not in self.documents
        self.documents[id] = merge_metadata({}, metadata)
        return 201 if is_new else 200

    def patch_document(self, id, metadata):
        self.documents[id] = merge_metadata(require_entry(self.documents, id), metadata)
        return 200

    def delete_document(self, id):
        require_entry(self.documents, id)
        del self.documents[id]
        for image_id in self.list_document_image_ids(id):
            del self.images[image_id]
        return 204

    def list_document_image_ids(self, document_id):
        return [id for id, image in self.images.items() if image.document == document_id]

    def list_regions(self):
        """Return each region with the id of its image."""
        return [(id, region) for id, image in self.images.items() for region in image.regions]

    def build_image_record(self, id):
        """Return the image's fields, including those that it inherits."""
        image = self.images[id]
        metadata = self.documents.get(image.document, {}) | image.metadata
        return {"id": id, "document": image.document, "label": image.label, "metadata": metadata}

    def build_region_record(self, image_id, region):
        """Return the region's fields, including those that it inherits. `id` is its image's."""
        record = self.build_image_record(image_id)
        record["label"] = self.images[image_id].get_region_label(region)
        record["metadata"] |= region.metadata
        record["box"] = list(region.box)
        return record

    def list_region_records(self, conditions=None):
        records = [self.build_region_record(id, region) for id, region in self.list_regions()]
        return [record for record in records if matches_filter(record, conditions or {})]

    def _create_document_if_missing(self, id):
        if id is not None:
            self.documents.setdefault(id, {})
