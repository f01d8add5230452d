"""The resources of a process that extracts features and searches."""

import copy
import threading
from typing import TYPE_CHECKING

from shapeseek.cache.index_cache import IndexCache
from shapeseek.cache.model_cache import ModelCache
from shapeseek.core.principal import Principal
from shapeseek.core.processes import limit_native_thread_pools
from shapeseek.core.settings import Settings
from shapeseek.extraction.embedder import Embedder
from shapeseek.extraction.pipeline import FeatureExtractor
from shapeseek.extraction.worker_pool import WorkerPool
from shapeseek.services.context.group_commit import GroupCommitter
from shapeseek.services.context.handoff import HandoffStore
from shapeseek.services.context.storage_context import StorageContext

if TYPE_CHECKING:
    from shapeseek.distributed.index import DistributedIndex


class ServiceContext(StorageContext):
    """The database and file store, with this process's worker pool, indexes and models."""

    def __init__(self, settings: Settings, workers: WorkerPool) -> None:
        super().__init__(settings)
        try:
            files = self.files
        except BaseException:
            self.database.close()
            raise
        limit_native_thread_pools()
        self.workers = workers
        embedder = Embedder(settings)
        self.extractor = FeatureExtractor(workers, settings.limits, settings.page_seconds, embedder)
        # Set when a job should start before the scheduler's next tick.
        self.job_queued = threading.Event()
        # One entry for each upload whose features are being extracted. Training waits for them.
        self.active_upload_collection_keys: list[int] = []
        self.group_committer = GroupCommitter()
        self.job_handoffs = HandoffStore()
        self.model_cache = ModelCache(self.database)
        self.index_cache: IndexCache | DistributedIndex
        if settings.index_url:
            from shapeseek.distributed import index  # imports the PostgreSQL driver

            coordinator = index.open_coordinator(settings, self.database)
            self.index_cache = index.DistributedIndex(coordinator, self.database, self.model_cache)
        else:
            self.index_cache = IndexCache(self.database, files, self.model_cache)

    @property
    def distributed_index(self) -> DistributedIndex | None:
        return None if isinstance(self.index_cache, IndexCache) else self.index_cache

    def with_principal(self, principal: Principal) -> ServiceContext:
        """Return a copy that shares all resources, and acts as `principal`."""
        context = copy.copy(self)
        context.principal = principal
        return context

    def __exit__(self, *_: object) -> None:
        self.extractor.embedder.close()
        self.index_cache.close()
        self.job_handoffs.close()
        super().__exit__()
