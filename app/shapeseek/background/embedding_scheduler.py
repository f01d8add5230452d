"""Runs the collections' embedding queues in the background, one batch of each in turn."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from shapeseek.core.errors import ModelUnavailableError, NotFoundError, UnavailableError
from shapeseek.extraction.embedder import get_neural_params
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.services.context.embeddings import embed_next_batch, load_bulk_encoder
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.recompute import migrate_to_configured_model
from shapeseek.storage.repositories.collections import Collection

_RETRY_DELAY_SECONDS = 1
log = logging.getLogger(__name__)


class EmbeddingScheduler:
    def __init__(self, service: ServiceContext) -> None:
        self._service = service
        self._embedder = service.extractor.embedder
        self._executor = ThreadPoolExecutor(1)
        self._future: Future[None] | None = None
        self._stop_requested = threading.Event()
        self._retry_times: dict[int, float] = {}  # by collection key, as are the sets
        self._preloaded_keys: set[int] = set()
        # Each is migrated at most once, or two servers with different models would never finish.
        self._migrated_keys: set[int] = set()

    def schedule_embedding(self, all_collections: list[Collection]) -> None:
        if self._future and not self._future.done():
            return
        if due_collections := list(filter(self._is_due, all_collections)):
            self._future = self._executor.submit(self._process_collections, due_collections)
            if any(collection.has_pending_embeddings for collection in due_collections):
                # The next round starts at once, so that the cores are not idle until a tick.
                self._future.add_done_callback(lambda _: self._service.job_queued.set())

    def close(self) -> None:
        self._stop_requested.set()
        self._executor.shutdown()

    def _is_due(self, collection: Collection) -> bool:
        if time.monotonic() < self._retry_times.get(collection.key, 0):
            return False
        spec = get_descriptor_config(collection).neural_target
        if spec is None or not collection.revision:
            return collection.has_pending_embeddings
        return (
            collection.has_pending_embeddings
            or collection.embedding_error is not None
            or self._needs_migration(collection, spec)
            or (self._embedder.is_serving and collection.key not in self._preloaded_keys)
        )

    def _needs_migration(self, collection: Collection, spec: DescriptorSpec) -> bool:
        if not get_neural_params(spec).model:
            return True
        is_unchecked = collection.key not in self._migrated_keys
        return self._embedder.is_serving and is_unchecked and not collection.settings["frozen"]

    def _process_collections(self, due_collections: list[Collection]) -> None:
        for collection in due_collections:
            if self._stop_requested.is_set():
                return
            is_complete = False
            try:
                is_complete = self._process_collection(collection)
            except ModelUnavailableError, NotFoundError:  # in its `warnings`, or deleted
                pass
            except UnavailableError as error:
                log.warning("Embedding must wait. %s", error.cause)
            except Exception:
                log.exception("Embedding %s failed, and will be tried again", collection.name)
            if not is_complete:
                self._retry_times[collection.key] = time.monotonic() + _RETRY_DELAY_SECONDS

    def _process_collection(self, collection: Collection) -> bool:
        """Return False if the next attempt should be delayed."""
        spec = get_descriptor_config(collection).neural_target
        is_migration_blocked = False
        if spec and self._needs_migration(collection, spec):
            try:
                is_changed = migrate_to_configured_model(self._service, collection)
            except ModelUnavailableError:  # the present model serves until that one is installed
                is_migration_blocked = True
            else:
                self._migrated_keys.add(collection.key)
                if is_changed:
                    return True
        if collection.has_pending_embeddings:
            lock_name = f"embed {collection.key}"
            with self._service.database.try_lease(lock_name) as is_locked:
                if is_locked:
                    embed_next_batch(
                        self._service,
                        collection.key,
                        wait=False,
                        stop_requested=self._stop_requested,
                    )
            return is_locked
        if spec:
            load_bulk_encoder(self._service, collection, spec, wait=False)
            self._embedder.get_image_encoder(spec)  # so that the first query does not load it
            self._preloaded_keys.add(collection.key)
        return not is_migration_blocked
