"""Inserting extracted regions and their vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from shapeseek.extraction.pipeline import ExtractedRegion
from shapeseek.services.context.originals import compute_digest
from shapeseek.storage import tables
from shapeseek.storage.repositories.pending_embeddings import enqueue_inputs
from shapeseek.storage.repositories.rows import insert_rows
from shapeseek.storage.repositories.search.texts import insert_texts
from shapeseek.storage.repositories.vectors import insert_vectors


class ImageRegions(NamedTuple):
    image_key: int
    image_label: str | None
    image_metadata: dict[str, Any]
    id_seed: tuple[str, ...]  # with a region's page and index, it determines the region's id
    regions: Sequence[ExtractedRegion]


def _select_label(region: ExtractedRegion, image_label: str | None) -> str | None:
    """The value of a class-index mask is the label, unless the region or its image has one."""
    if region.label or image_label or "mask_value" not in region.metadata:
        return region.label
    return str(region.metadata["mask_value"])


def _select_metadata(region: ExtractedRegion, image_metadata: dict[str, Any]) -> dict[str, Any]:
    """A `figure` that the user set on the image wins over the label read from a caption."""
    return {} if region.kind == "figure" and "figure" in image_metadata else region.metadata


def insert_regions(
    connection: Connection, collection_key: int, images: Sequence[ImageRegions]
) -> None:
    pairs = [(image, region) for image in images for region in image.regions]
    rows: list[dict[str, Any]] = [
        {
            "image_key": image.image_key,
            "id": "r-" + compute_digest(*image.id_seed, region.page, region.index_on_page)[:20],
            **region.box._asdict(),
            "page": region.page,
            "place": region.index_on_page,
            "kind": region.kind,
            "whole": region.is_whole,
            "outline": region.outline,
            "label": _select_label(region, image.image_label),
            "metadata": _select_metadata(region, image.image_metadata),
        }
        for image, region in pairs
    ]
    keys = insert_rows(connection, tables.regions, rows)
    metadata = {key: row["metadata"] for key, row in zip(keys, rows, strict=True)}
    insert_texts(connection, collection_key, tables.regions, metadata)
    vectors = {key: region.vectors for key, (_, region) in zip(keys, pairs, strict=True)}
    insert_vectors(connection, vectors)
    inputs = {key: region.model_inputs for key, (_, region) in zip(keys, pairs, strict=True)}
    enqueue_inputs(connection, collection_key, inputs)
