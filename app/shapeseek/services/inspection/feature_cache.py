"""The patch features of stored pages, which are computed once and kept between trainings."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

from shapeseek.core.errors import InvalidInputError, NotFoundError, TooLargeError, UnavailableError
from shapeseek.core.metrics import time_stage
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.learning.anomaly import DEPTHS, FrameFeatures, encode_frame
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.frames import compute_feature_signature, prepare_page
from shapeseek.services.inspection.settings import InspectionSettings
from shapeseek.storage.array_files import UNPACK_ERRORS, pack_arrays, unpack_arrays
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import get_images_by_key
from shapeseek.storage.repositories.inspection import frame_features
from shapeseek.storage.repositories.inspection.frame_features import PageKey

_BATCH_SIZE = 32  # pages for each commit
# Of one call's features: 640 ordinary frames, or 64 of the largest. It bounds training memory.
_MAX_TOTAL_BYTES = 2**28
log = logging.getLogger(__name__)


class FeatureCache:
    """`spec` names the encoder. Loading raises ModelUnavailableError if it is needed and absent."""

    def __init__(
        self,
        service: ServiceContext,
        collection: Collection,
        spec: DescriptorSpec,
        settings: InspectionSettings,
        stop_requested: threading.Event | None = None,
    ) -> None:
        self._service = service
        self._collection = collection
        self._spec = spec
        self._settings = settings
        self._stop_requested = stop_requested or threading.Event()
        self._signature = compute_feature_signature(spec, settings)
        self.last_error: str | None = None  # why a page was omitted

    def load_features(self, keys: Sequence[PageKey]) -> dict[PageKey, FrameFeatures]:
        """Omit unreadable pages, and the last ones if the result would take too much memory."""
        features: dict[PageKey, FrameFeatures] = {}
        for batch in batched(dict.fromkeys(keys), _BATCH_SIZE):
            if sum(frame.patches.nbytes for frame in features.values()) >= _MAX_TOTAL_BYTES:
                break
            features |= self._read_cached(batch)
            if missing_keys := [key for key in batch if key not in features]:
                features |= self._encode_and_store(missing_keys)
        return features

    def _read_cached(self, keys: Sequence[PageKey]) -> dict[PageKey, FrameFeatures]:
        with self._service.database.begin_read_committed() as connection:
            rows = frame_features.get_features(connection, keys, self._signature)
        features = {}
        for key, data in rows.items():
            with suppress(*UNPACK_ERRORS):  # a damaged row is computed again
                features[key] = FrameFeatures.from_arrays(unpack_arrays(data))
        return features

    def _encode_and_store(self, keys: Sequence[PageKey]) -> dict[PageKey, FrameFeatures]:
        results = self._service.extractor.embedder.bulk_executor.map(self._encode_page, keys)
        features = {key: frame for key, frame in zip(keys, results, strict=True) if frame}
        rows = {key: pack_arrays(frame.to_arrays()) for key, frame in features.items()}
        with self._service.database.begin_write() as connection:
            collections.lock_collection(connection, self._collection)
            frame_features.put_features(connection, self._collection.key, rows, self._signature)
        return features

    def _encode_page(self, key: PageKey) -> FrameFeatures | None:
        if self._stop_requested.is_set():
            raise UnavailableError("stopping", "The service is stopping.", "Try again shortly.")
        service = self._service
        image_key, page_number = key
        model = service.extractor.embedder.require_model(self._spec)
        encoder = model.get_patch_encoder(DEPTHS, is_bulk=True)
        with service.database.begin_read_committed() as connection:
            images = get_images_by_key(connection, [image_key])
        if not images:
            return None
        try:
            data = read_verified_source(service, images[0]).data
            page = prepare_page(service, data, page_number, self._settings, bulk=True)
        except (InvalidInputError, NotFoundError, TooLargeError) as error:
            log.warning("Training of %s skips a frame: %s", self._collection.name, error.code)
            self.last_error = error.cause
            return None
        with time_stage("encode-stored-frame"):
            return encode_frame(page.frame, encoder)
