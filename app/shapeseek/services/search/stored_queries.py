"""Building the regions of a query from stored vectors."""

from collections.abc import Sequence

from sqlalchemy import Connection

from shapeseek.core.errors import InvalidInputError, TooLargeError, UnavailableError
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.imaging.box import Box
from shapeseek.profiles.descriptor_config import find_neural_spec
from shapeseek.ranking.query import QueryInput, QueryRegion, ResolvedQuery
from shapeseek.replies import ResponseWarning
from shapeseek.storage.repositories.documents import DocumentRecord
from shapeseek.storage.repositories.images import list_document_images
from shapeseek.storage.repositories.regions import RegionRecord, list_image_regions
from shapeseek.storage.repositories.vectors import get_vectors

MAX_DOCUMENT_REGIONS = 5000  # each holds about 20 KB of vectors during a search
PENDING_QUERY_WARNING: ResponseWarning = {
    "code": "embeddings-pending",
    "detail": "A stored example has no embedding yet, so only classical descriptors were compared.",
}


def get_figure_label(metadata: dict[str, object]) -> str | None:
    label = metadata.get("figure")
    return str(label) if isinstance(label, str | int) else None


def load_query_regions(
    connection: Connection, regions: Sequence[RegionRecord], specs: Sequence[DescriptorSpec]
) -> list[QueryRegion]:
    signatures = [spec.signature for spec in specs]
    vectors = get_vectors(connection, [region.key for region in regions], signatures)
    if neural_spec := find_neural_spec(specs):
        for region_vectors in vectors.values():  # the example's collection need not store it
            region_vectors.setdefault(neural_spec.signature, b"")
    if any(len(region_vectors) < len(signatures) for region_vectors in vectors.values()):
        raise UnavailableError("changed", "The collection's descriptors changed.", "Try again.")
    return [
        QueryRegion(
            region.page,
            Box(*region.box),
            region.is_whole,
            vectors[region.key],
            region.kind,
            region.outline,
            region.image_id,
            get_figure_label(region.metadata),
        )
        for region in regions
    ]


def resolve_document(
    connection: Connection,
    document: DocumentRecord,
    example: QueryInput,
    specs: Sequence[DescriptorSpec],
) -> ResolvedQuery:
    """Return all regions of `document` with their stored vectors. No original is read."""
    if example.selects_part:
        raise InvalidInputError(
            "invalid-request",
            f"{document.id!r} is a document, so no `page`, `box` or mask applies to it.",
            "Name one of its images instead.",
        )
    images = list_document_images(connection, [document.key])
    regions = list_image_regions(connection, [image.key for image in images])
    if not regions:
        message = f"The document {document.id!r} has no image."
        raise InvalidInputError("empty-document", message, "Add its drawings first.")
    if len(regions) > MAX_DOCUMENT_REGIONS:
        raise TooLargeError(
            "too-large",
            f"The document {document.id!r} has {len(regions):,} regions, "
            f"past a query's limit of {MAX_DOCUMENT_REGIONS:,}.",
            "Name some of its images instead.",
        )
    regions.sort(key=lambda region: region.content_hash)  # independent of the insertion order
    query_regions = load_query_regions(connection, regions, specs)
    neural_spec = find_neural_spec(specs)
    is_pending = neural_spec and not all(
        region.vectors[neural_spec.signature] for region in query_regions
    )
    return ResolvedQuery(
        query_regions,
        example.is_negative,
        is_document=True,
        document=document.id,
        warnings=[PENDING_QUERY_WARNING] if is_pending else [],
    )
