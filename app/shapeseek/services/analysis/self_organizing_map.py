"""A self-organizing map of a collection, on which similar regions are adjacent."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any

import numpy as np
from sqlalchemy import Connection

from shapeseek.core.arrays import Array
from shapeseek.core.jobs import MapJobParams
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.index.factory import find_embedding_signature
from shapeseek.learning.distances import find_nearest_references
from shapeseek.learning.fusion import StoredVectors
from shapeseek.learning.som import train_som
from shapeseek.ranking.factory import create_default_ranker
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.services.context.serializers import build_region_reference
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.management import JobResponse, start_job
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.jobs import JobRecord
from shapeseek.storage.repositories.region_samples import sample_whole_regions
from shapeseek.storage.repositories.regions import RegionRecord
from shapeseek.storage.repositories.vectors import get_vectors

_MAX_LISTED_REGIONS = 6144
_MAX_LISTED_PER_CELL = 24
_DEFAULT_REGIONS_PER_CELL = 6
_MAX_DEFAULT_SIDE = 16  # cells, which still fit a screen
_MAX_TRAINING_REGIONS = 8192  # eight per cell of the largest map
_BATCH_SIZE = 500  # regions whose stored vectors are in memory at a time
_MAX_DIMENSIONS = 256  # a longer descriptor is projected to this length

Encoder = Callable[[Sequence[StoredVectors]], Array]


def start_map_job(service: ServiceContext, name: str, side: int | None) -> JobResponse:
    return start_job(service, service.get_collection(name), "map", {"name": name, "side": side})


def _create_projection(spec: DescriptorSpec) -> Encoder:
    """Return a random projection of `spec`'s vectors, which approximately preserves distances."""
    shape = (spec.length, _MAX_DIMENSIONS)
    generator = np.random.default_rng(0)
    axes = generator.normal(size=shape) if spec.length > _MAX_DIMENSIONS else np.eye(spec.length)

    def encode(stored: Sequence[StoredVectors]) -> Array:
        rows: Array = np.array(
            [spec.expand(spec.encode(vectors[spec.signature])) for vectors in stored]
        )
        return np.asarray(rows @ axes)

    return encode


def _select_embedded_regions(
    connection: Connection, specs: Sequence[DescriptorSpec], regions: list[RegionRecord]
) -> list[RegionRecord]:
    """Return the `regions` that have their embedding, or all if `specs` need none."""
    if (signature := find_embedding_signature(specs)) is None:
        return regions
    embedded_regions = []
    for batch in batched(regions, _BATCH_SIZE):
        vectors = get_vectors(connection, [region.key for region in batch], [signature])
        embedded_regions += [region for region in batch if vectors[region.key].get(signature)]
    return embedded_regions


def build_map(
    service: ServiceContext, job: JobRecord[MapJobParams], progress: JobProgress
) -> dict[str, Any]:
    collection = service.get_collection(job.params["name"])
    ranker = create_default_ranker(service.model_cache.get_model(collection), collection)
    batches = list[Array]()
    with service.database.begin_snapshot_read() as connection:
        regions, total = sample_whole_regions(connection, collection.key)
        embedded_regions = _select_embedded_regions(connection, ranker.specs, regions)
        encode: Encoder
        if isinstance(ranker, FusionRanker):
            if ranker.fallback and len(embedded_regions) < len(regions):
                ranker = ranker.fallback
            signatures = ranker.fused_index_spec.signatures
            encode = ranker.encode
        else:
            regions = embedded_regions
            signatures = (ranker.specs[0].signature,)
            encode = _create_projection(ranker.specs[0])
        for keys in batched([region.key for region in regions], _BATCH_SIZE):
            progress(_BATCH_SIZE * len(batches), len(regions))
            batches.append(encode(list(get_vectors(connection, keys, signatures).values())))
    default_side = min(
        max(round((len(regions) / _DEFAULT_REGIONS_PER_CELL) ** 0.5), 2), _MAX_DEFAULT_SIDE
    )
    side = job.params["side"] or default_side
    members = defaultdict(list)
    if regions:
        vectors = np.vstack(batches, dtype=np.float32)
        units = train_som(vectors[:_MAX_TRAINING_REGIONS], side)
        best_units = find_nearest_references(vectors, units)
        for row in np.lexsort((((vectors - units[best_units]) ** 2).sum(axis=1), best_units)):
            members[int(best_units[row])].append(regions[row])
    listed_count = min(_MAX_LISTED_PER_CELL, _MAX_LISTED_REGIONS // side**2)
    cells = [
        {"x": unit % side, "y": unit // side, "size": len(cell_regions)}
        | {"regions": list(map(build_region_reference, cell_regions[:listed_count]))}
        for unit, cell_regions in members.items()
    ]
    progress(len(regions), len(regions))
    return {"side": side, "total": total, "mapped": len(regions), "cells": cells}
