"""Loading a collection's indexes before its first query."""

from shapeseek.ranking.factory import create_default_ranker
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.distributed_tables import update_distributed_tables
from shapeseek.services.inspection.inspector import preload_anomaly_model
from shapeseek.storage.repositories.collections import Collection


def preload_indexes(service: ServiceContext, collection: Collection) -> None:
    """Load the indexes of the default ranking and the anomaly model, so that no query has to."""
    if service.distributed_index:
        update_distributed_tables(service, collection)
    else:
        ranker = create_default_ranker(service.model_cache.get_model(collection), collection)
        with service.index_cache.acquire_for_read(collection, ranker.index_specs):
            pass
    preload_anomaly_model(service, collection)
