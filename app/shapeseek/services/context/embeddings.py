"""Embedding a collection's queued inputs, and reporting the state of its queue.

A batch is computed outside any transaction, and stored only for the regions that are still queued.
So a crash loses at most one batch of work, and a concurrent delete or runner does no harm.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from shapeseek.core.errors import ModelInstallingError, ModelUnavailableError
from shapeseek.core.metrics import time_stage
from shapeseek.extraction.embedder import embed_input, make_model_warning
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.replies import ResponseWarning
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.storage.repositories import collections, pending_embeddings
from shapeseek.storage.repositories.change_log import log_change
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.pending_embeddings import EmbeddingCounts, QueuedInput

if TYPE_CHECKING:
    from shapeseek.inference.encoders import ImageEncoder

# Each batch ends with one commit, one index update and some idle cores. A larger one costs less,
# but shows its embeddings later, and keeps other collections waiting longer.
_BATCH_SIZE_PER_WORKER = 16
log = logging.getLogger(__name__)


def count_embeddings(connection: Connection, collection: Collection) -> EmbeddingCounts:
    spec = get_descriptor_config(collection).neural_target
    if spec is None:
        return EmbeddingCounts(0, 0)
    return pending_embeddings.count_embeddings(connection, collection.key, spec.signature)


def list_model_warnings(service: ServiceContext, collection: Collection) -> list[ResponseWarning]:
    """Return `model-unavailable` while the collection's queue cannot get its model."""
    spec = get_descriptor_config(collection).neural_target
    if spec is None or collection.embedding_error is None:
        return []
    if service.database.is_embedded:  # one host, where the model may have been installed since
        model = service.extractor.embedder.find_model(spec)
        if model and model.is_usable:
            return []
    return [make_model_warning(collection.embedding_error)]


def drain_embeddings(
    service: ServiceContext,
    collection_key: int,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> None:
    """Embed the inputs that are queued now, after installing the model if necessary.

    It takes the newest first. A server on the same data takes the oldest, so they share the work.
    Raises ModelUnavailableError if there are some, and the model cannot be installed.
    """
    with service.database.begin_snapshot_read() as connection:
        collection = collections.get_collection_by_key(connection, collection_key)
        total_count = count_embeddings(connection, collection).pending
        newest_key = pending_embeddings.find_newest_region_key(connection, collection_key)
    done_count = 0
    while collection.has_pending_embeddings and (done_count < total_count or not done_count):
        progress(done_count, total_count)
        batch_size = embed_next_batch(
            service, collection_key, wait=True, descend_from_key=newest_key
        )
        if not batch_size:
            break
        done_count += batch_size
    progress(total_count, total_count)


def load_bulk_encoder(
    service: ServiceContext, collection: Collection, spec: DescriptorSpec, *, wait: bool
) -> ImageEncoder:
    """Return the encoder for `spec`, and record in `collection` whether it is available."""
    embedder = service.extractor.embedder
    try:
        encoder = embedder.require_model(spec, wait=wait).get_bulk_image_encoder()
    except ModelUnavailableError as error:
        if not isinstance(error, ModelInstallingError):
            _set_embedding_error(service, collection, str(error))
        raise
    _set_embedding_error(service, collection, None)
    return encoder


def _set_embedding_error(service: ServiceContext, collection: Collection, text: str | None) -> None:
    if collection.embedding_error != text:
        if text and service.extractor.embedder.is_serving:
            log.warning("Collection %s has no embeddings for now. %s", collection.name, text)
        with service.database.begin_write() as connection:
            latest = collections.lock_collection(connection, collection)
            collections.update_model_info(connection, latest, {"embedding_error": text})


def embed_next_batch(
    service: ServiceContext,
    collection_key: int,
    *,
    wait: bool,
    stop_requested: threading.Event | None = None,
    descend_from_key: int | None = None,
) -> int:
    """Embed and store the oldest queued inputs, and return how many were taken from the queue.

    `wait` is whether to wait for a model's installation. `stop_requested` cuts the batch short.
    With `descend_from_key`, it takes the newest inputs up to that region key instead.
    """
    with service.database.begin_read_committed() as connection:
        collection = collections.get_collection_by_key(connection, collection_key)
        has_inputs = bool(_list_inputs(connection, collection, 1))
    spec = get_descriptor_config(collection).neural_target
    if spec is None or not has_inputs:
        with service.database.begin_write() as connection:
            _update_queue_flag(connection, collections.lock_collection(connection, collection))
        return 0
    encoder = load_bulk_encoder(service, collection, spec, wait=wait)
    with service.extractor.embedder.queue_lock:
        with service.database.begin_read_committed() as connection:
            batch_size = _BATCH_SIZE_PER_WORKER * service.settings.workers
            batch = _list_inputs(connection, collection, batch_size, descend_from_key)
        results = _embed_batch(service, encoder, spec, batch, stop_requested or threading.Event())
        service.workers.query_gate.wait_for_queries()
        _store_batch(service, collection, spec, results)
    return len(results)


def _list_inputs(
    connection: Connection, collection: Collection, limit: int, descend_from_key: int | None = None
) -> list[QueuedInput]:
    spec = get_descriptor_config(collection).neural_target
    if spec is None:
        return []
    return pending_embeddings.list_pending_inputs(
        connection, collection.key, spec.signature, limit, descend_from_key
    )


def _update_queue_flag(connection: Connection, collection: Collection) -> None:
    has_pending = bool(_list_inputs(connection, collection, 1))
    pending_embeddings.set_queue_flag(connection, collection.key, has_pending)


def _embed_batch(
    service: ServiceContext,
    encoder: ImageEncoder,
    spec: DescriptorSpec,
    batch: Sequence[QueuedInput],
    stop_requested: threading.Event,
) -> dict[int, bytes]:
    """Return the vectors by region key. That of an input that failed is empty."""
    vectors: dict[bytes, bytes] = {}

    def embed_one(packed_input: bytes) -> None:
        if stop_requested.is_set():
            return
        try:
            with time_stage("embed-stored"):
                vectors[packed_input] = embed_input(encoder, spec, packed_input)
        except Exception:  # OpenCV and ONNX Runtime each have their own types
            log.exception("Embedding a region failed")
            vectors[packed_input] = b""

    distinct_inputs = dict.fromkeys(item.data for item in batch)
    list(service.extractor.embedder.bulk_executor.map(embed_one, distinct_inputs))
    return {item.region_key: vectors[item.data] for item in batch if item.data in vectors}


def _store_batch(
    service: ServiceContext, collection: Collection, spec: DescriptorSpec, results: dict[int, bytes]
) -> None:
    vectors = {key: vector for key, vector in results.items() if vector}
    with service.database.begin_write() as connection:
        latest = collections.lock_collection(connection, collection)
        if image_keys := pending_embeddings.store_embeddings(connection, spec.signature, vectors):
            latest = collections.begin_change(connection, latest, len(image_keys))
            log_change(connection, latest, image_keys)
        failed_keys = [key for key in results if key not in vectors]
        pending_embeddings.mark_failed(connection, spec.signature, failed_keys)
        _update_queue_flag(connection, latest)
