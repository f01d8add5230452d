"""Decides when stale models are retrained in the background."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, Protocol

from shapeseek.core.errors import NotFoundError, ShapeSeekError
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.state import is_anomaly_model_stale
from shapeseek.services.inspection.trainer import confirm_anomaly_model, retrain_anomaly_model
from shapeseek.services.training.staleness import (
    has_major_change,
    is_model_stale,
    lacks_ranking_parts,
)
from shapeseek.services.training.trainer import retrain_model
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import AnomalyState, Collection, ModelInfo

# Training starts after this long without writes. Each new version re-encodes the index, and a minor
# change barely moves the model, so it waits longer for more changes.
_MAJOR_CHANGE_DEBOUNCE_SECONDS = 0.15
_MINOR_CHANGE_DEBOUNCE_SECONDS = 1.0
_MAX_DEBOUNCE_SECONDS = 60  # under continuous writes
_COOLDOWN_FACTOR = 4  # times the last training's duration, which bounds its CPU usage
_INITIAL_BACKOFF_SECONDS = 1.0  # doubles with each consecutive failure
_MAX_BACKOFF_SECONDS = 600
_REPORTED_FAILURE_COUNT = 3  # consecutive failures that set the collection's `error`
log = logging.getLogger(__name__)


class _Staleness(NamedTuple):
    revision: int
    last_write_time: float
    start_time: float
    is_checked: bool = False  # by `confirm_model`, at this revision


class _Backoff(NamedTuple):
    failure_count: int = 0
    delay_seconds: float = 0
    retry_time: float = 0


class Training(Protocol):
    """The training of one of a collection's models."""

    lock_name: str

    def is_stale(self, collection: Collection) -> bool: ...
    def is_urgent(self, collection: Collection) -> bool: ...
    def must_wait(self, collection: Collection) -> bool: ...
    def get_state(self, collection: Collection) -> ModelInfo | AnomalyState: ...
    def train_model(self, service: ServiceContext, key: int, stop: threading.Event) -> None: ...

    def confirm_model(self, service: ServiceContext, key: int) -> None:
        """Mark the model as current if training would not change it. It runs in the cooldown."""


class RankingTraining:
    lock_name = "learn"

    def is_stale(self, collection: Collection) -> bool:
        return is_model_stale(collection)

    def is_urgent(self, collection: Collection) -> bool:
        return has_major_change(collection)

    def must_wait(self, collection: Collection) -> bool:
        """Whether a usable model exists, and the next embeddings would outdate a new one."""
        is_embedding = collection.has_pending_embeddings and collection.embedding_error is None
        return is_embedding and not lacks_ranking_parts(collection)

    def get_state(self, collection: Collection) -> ModelInfo:
        return collection.model

    def train_model(self, service: ServiceContext, key: int, stop: threading.Event) -> None:
        retrain_model(service, key)

    def confirm_model(self, service: ServiceContext, key: int) -> None:
        """Every change can move a ranking model."""


class AnomalyTraining:
    lock_name = "train anomaly model"

    def is_stale(self, collection: Collection) -> bool:
        return is_anomaly_model_stale(collection)

    def is_urgent(self, collection: Collection) -> bool:
        """Most changes leave the training set as it is, and that is cheap to find out."""
        return True

    def must_wait(self, collection: Collection) -> bool:
        return False

    def get_state(self, collection: Collection) -> AnomalyState:
        return collection.anomaly_state

    def train_model(self, service: ServiceContext, key: int, stop: threading.Event) -> None:
        retrain_anomaly_model(service, key, stop)

    def confirm_model(self, service: ServiceContext, key: int) -> None:
        """The search embeddings of its good frames make a new model stale, but do not change it."""
        confirm_anomaly_model(service, key)


class TrainingScheduler:
    """Retrains stale models one at a time, on a separate thread."""

    def __init__(self, service: ServiceContext, training: Training) -> None:
        self._service = service
        self._training = training
        self._stop_requested = threading.Event()
        self._executor = ThreadPoolExecutor(1)
        self._training_future: Future[None] | None = None
        self._stale: dict[int, _Staleness] = {}  # by collection key
        self._backoffs: dict[int, _Backoff] = {}

    def schedule_training(self, all_collections: list[Collection]) -> None:
        now = time.monotonic()
        previously_stale = self._stale
        self._stale = {}
        for collection in filter(self._training.is_stale, all_collections):
            key = collection.key
            staleness = previously_stale.get(key, _Staleness(collection.revision, now, now))
            is_uploading = key in self._service.active_upload_collection_keys
            if (
                is_uploading
                or self._training.must_wait(collection)
                or staleness.revision != collection.revision
            ):
                staleness = _Staleness(collection.revision, now, staleness.start_time)
            if not self._is_due(collection, staleness, now):
                self._stale[key] = staleness
            elif not self._is_cooling_down(collection):
                self._training_future = self._executor.submit(self._train_model, collection)
            else:
                self._stale[key] = staleness._replace(is_checked=True)
                if not staleness.is_checked:
                    self._training_future = self._executor.submit(self._confirm_model, key)

    def close(self) -> None:
        self._stop_requested.set()
        self._executor.shutdown()

    def _is_due(self, collection: Collection, staleness: _Staleness, now: float) -> bool:
        if self._training_future and not self._training_future.done():
            return False
        if now < self._backoffs.get(collection.key, _Backoff()).retry_time:
            return False
        debounce_seconds = _MINOR_CHANGE_DEBOUNCE_SECONDS
        if self._training.is_urgent(collection):
            debounce_seconds = _MAJOR_CHANGE_DEBOUNCE_SECONDS
        return (
            now - staleness.last_write_time >= debounce_seconds
            or now - staleness.start_time >= _MAX_DEBOUNCE_SECONDS
        )

    def _is_cooling_down(self, collection: Collection) -> bool:
        state = self._training.get_state(collection)
        return abs(time.time() - state["time"]) < _COOLDOWN_FACTOR * state["seconds"]

    def _confirm_model(self, collection_key: int) -> None:
        with suppress(ShapeSeekError):  # the training after the cooldown reports it
            self._training.confirm_model(self._service, collection_key)

    def _train_model(self, collection: Collection) -> None:
        try:
            lock_name = f"{self._training.lock_name} {collection.key}"
            with self._service.database.try_lease(lock_name) as is_locked:
                if is_locked:
                    self._training.train_model(self._service, collection.key, self._stop_requested)
        except ShapeSeekError as error:
            log.warning("Training %s failed: %s", collection.name, error)
            self._record_failure(collection, str(error))
        except Exception as error:
            log.exception("Training %s failed", collection.name)
            self._record_failure(collection, f"{type(error).__name__}. See the server's log.")
        else:
            self._backoffs.pop(collection.key, None)

    def _record_failure(self, collection: Collection, reason: str) -> None:
        previous = self._backoffs.get(collection.key, _Backoff())
        delay = min(2 * previous.delay_seconds or _INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS)
        backoff = _Backoff(previous.failure_count + 1, delay, time.monotonic() + delay)
        self._backoffs[collection.key] = backoff
        if backoff.failure_count < _REPORTED_FAILURE_COUNT:
            return
        message = f"Training failed {backoff.failure_count} times and will be retried: {reason}"
        with suppress(NotFoundError), self._service.database.begin_write() as connection:
            latest = collections.lock_collection(connection, collection)
            collections.update_model_info(connection, latest, {"training_error": message})
