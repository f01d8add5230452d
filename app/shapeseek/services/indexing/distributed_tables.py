"""Keeping a collection's tables in the distributed index current."""

from contextlib import suppress

from shapeseek.cache.index_status import IndexStatus
from shapeseek.core.errors import IndexBuildingError
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.index_specs import list_index_specs
from shapeseek.storage.repositories.collections import Collection


def update_distributed_tables(service: ServiceContext, collection: Collection) -> IndexStatus:
    """Apply the change log to every table in use, so that none keeps deleted rows."""
    index = service.distributed_index
    assert index
    index_names = index.refresh_status(collection).index_names
    specs = list_index_specs(service.model_cache.get_model(collection), collection, index_names)
    with suppress(IndexBuildingError), index.acquire_for_read(collection, specs):
        pass
    return index.refresh_status(collection)
