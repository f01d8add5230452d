"""The groups of pages in a collection that show the same drawing."""

from typing import Any

import numpy as np

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.jobs import CollectionJobParams
from shapeseek.ranking.drawings import DrawingsRanker
from shapeseek.ranking.factory import create_default_ranker
from shapeseek.services.context.serializers import build_region_reference
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.management import JobResponse, start_job
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.jobs import JobRecord
from shapeseek.storage.repositories.regions import get_regions_by_key


def _require_drawings_ranker(service: ServiceContext, collection: Collection) -> DrawingsRanker:
    ranker = create_default_ranker(service.model_cache.get_model(collection), collection)
    if not isinstance(ranker, DrawingsRanker):
        message = "Copies are confirmed only in drawings with the profile's own descriptors."
        raise InvalidInputError(
            "invalid-request", message, "Search this collection with `like` instead."
        )
    return ranker


def start_duplicates_job(service: ServiceContext, name: str) -> JobResponse:
    collection = service.get_collection(name)
    _require_drawings_ranker(service, collection)
    return start_job(service, collection, "duplicates", {"name": name})


def find_duplicates(
    service: ServiceContext, job: JobRecord[CollectionJobParams], progress: JobProgress
) -> dict[str, Any]:
    """Run one search per page, so the time is linear. The lock is released between searches."""
    collection = service.get_collection(job.params["name"])
    ranker = _require_drawings_ranker(service, collection)
    with service.index_cache.acquire_for_read(collection) as collection_index:
        catalog = collection_index.catalog
        mask = catalog.live_mask & catalog.whole_mask
        keys = catalog.list_keys("region", mask, after=0, offset=0, limit=None).keys.tolist()
    groups: dict[int, set[int]] = {}
    for done_count, key in enumerate(keys):
        progress(done_count, len(keys))
        with service.index_cache.acquire_for_read(
            collection, [ranker.local_index_spec]
        ) as collection_index:
            catalog = collection_index.catalog
            [row] = catalog.find_rows(np.array([key])).tolist()
            local_index = ranker.get_local_index(collection_index)
            copy_rows = local_index.find_row_copies(row, catalog.live_mask) if row >= 0 else []
            copies = catalog.region_keys[np.array(copy_rows, np.int64)]
        if len(copies):
            merged_group = set().union(
                *(groups.get(member, {member}) for member in (key, *copies.tolist()))
            )
            groups |= dict.fromkeys(merged_group, merged_group)
    progress(len(keys), len(keys))
    with service.database.begin_read_committed() as connection:
        regions = get_regions_by_key(connection, list(groups))
    distinct_groups = {min(group): sorted(group & regions.keys()) for group in groups.values()}
    group_references = [
        [build_region_reference(regions[key]) for key in group]
        for group in distinct_groups.values()
        if len(group) > 1
    ]
    return {"groups": sorted(group_references, key=len, reverse=True)}
