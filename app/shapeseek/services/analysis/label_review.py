"""What the label issue, cluster and outlier jobs share."""

from typing import Literal

from shapeseek.cache.collection_index import CollectionIndex
from shapeseek.core.errors import InvalidInputError
from shapeseek.learning.metric_learning import remove_learned_metric
from shapeseek.ranking.factory import create_default_ranker
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.management import JobResponse, start_job
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.region_samples import RegionSample, sample_whole_regions
from shapeseek.storage.repositories.vectors import get_vectors

MAX_LISTED_REGIONS = 1000  # label issues or outliers in a result


def _require_fusion_ranker(service: ServiceContext, collection: Collection) -> FusionRanker:
    ranker = create_default_ranker(service.model_cache.get_model(collection), collection)
    if not isinstance(ranker, FusionRanker):
        hint = 'PATCH the collection with "descriptors": null.'
        raise InvalidInputError(
            "invalid-request", "This needs the profile's own descriptors.", hint
        )
    return ranker


def start_review_job(
    service: ServiceContext,
    name: str,
    kind: Literal["doubts", "clusters", "novelties"],
    count: int | None = None,
) -> JobResponse:
    collection = service.get_collection(name)
    _require_fusion_ranker(service, collection)
    return start_job(service, collection, kind, {"name": name, "count": count})


def index_region_sample(
    service: ServiceContext, name: str, labeled: bool
) -> tuple[RegionSample, FusionRanker, CollectionIndex]:
    collection = service.get_collection(name)
    ranker = _require_fusion_ranker(service, collection)
    with service.database.begin_snapshot_read() as connection:
        sample = sample_whole_regions(connection, collection.key, labeled)
        keys = [region.key for region in sample.regions]
        vectors = get_vectors(connection, keys, ranker.fused_index_spec.signatures)
    ranker = ranker.select_ranker(vectors.values())
    # The learned metric is removed, because it was fitted to the labels under review.
    ranker = FusionRanker(ranker.config, remove_learned_metric(ranker.state), 0)
    return (
        sample,
        ranker,
        CollectionIndex.from_regions(
            sample.regions, list(vectors.values()), [ranker.fused_index_spec]
        ),
    )
