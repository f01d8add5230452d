"""The pretrained models of this process. They run on threads, as ONNX Runtime releases the GIL."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from shapeseek.core.errors import ModelUnavailableError
from shapeseek.core.metrics import time_stage
from shapeseek.core.settings import Settings
from shapeseek.extraction.scheduling import FifoPool, create_bulk_executor
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.neural.embedding import compute_embedding
from shapeseek.features.neural.model_input import NeuralParams
from shapeseek.inference.model_source import PINNED_MODELS, make_installing_error
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.learning.anomaly import DEPTHS, FrameFeatures, PreparedFrame, encode_frame
from shapeseek.replies import ResponseWarning

if TYPE_CHECKING:
    from shapeseek.inference.encoders import ImageEncoder, TextEncoder


def make_model_warning(error: ModelUnavailableError | str) -> ResponseWarning:
    return {"code": "model-unavailable", "detail": str(error)}


def get_neural_params(spec: DescriptorSpec) -> NeuralParams:
    assert isinstance(spec.params, NeuralParams)
    return spec.params


class Embedder:
    """A method that needs the model of a `spec` and cannot get it raises ModelUnavailableError."""

    def __init__(self, settings: Settings) -> None:
        # Set in a server or worker. It does not wait for a download, and it migrates collections
        # to its configured model, which a command run without the same environment must not do.
        self.is_serving = False
        self._custom_name = settings.neural_model
        names = [*PINNED_MODELS, *filter(None, [self._custom_name])]
        self._models = {name: PretrainedModel(name, settings.workers) for name in names}
        self._query_slots = FifoPool(range(settings.workers))  # bounds the activations' memory
        self._thread_count = settings.workers
        self.bulk_executor = create_bulk_executor(settings.workers)
        self.queue_lock = threading.Lock()  # so that two threads do not embed the same batch

    def get_configured_model(self, default_name: str) -> PretrainedModel:
        """The model that SHAPESEEK_NEURAL_MODEL names, or else the default model `default_name`."""
        return self._models[self._custom_name or default_name]

    def find_model(self, spec: DescriptorSpec) -> PretrainedModel | None:
        """The model with the digest of `spec`, whether or not it is installed."""
        digest = get_neural_params(spec).model
        for model in self._models.values():
            if (identity := model.find_identity()) and identity.digest == digest:
                return model
        return None

    def require_model(self, spec: DescriptorSpec, *, wait: bool | None = None) -> PretrainedModel:
        """Install the model if necessary. By default only a server does not `wait` for that."""
        if wait is None:
            wait = not self.is_serving
        timeout_seconds = None if wait else 0
        model = self.find_model(spec)
        if model is None and self._custom_name:
            self._models[self._custom_name].install(timeout_seconds)
            model = self.find_model(spec)
        if model:
            model.install(timeout_seconds)
            return model
        if not get_neural_params(spec).model:
            raise make_installing_error(self._custom_name or "of this collection")
        raise ModelUnavailableError(
            "model-unavailable",
            "The collection's embeddings are from a model that this process is not configured for.",
            'Restore SHAPESEEK_NEURAL_MODEL, or PATCH "neural": true to recompute them.',
        )

    def get_image_encoder(self, spec: DescriptorSpec) -> ImageEncoder:
        return self.require_model(spec).get_image_encoder()

    def get_text_encoder(self, spec: DescriptorSpec) -> TextEncoder | None:
        """None for a model that has no text tower."""
        return self.require_model(spec).get_text_encoder()

    def embed_query(self, spec: DescriptorSpec, inputs: Sequence[bytes]) -> list[bytes]:
        """The stored form of each packed input's embedding."""
        encoder = self.get_image_encoder(spec)
        distinct_inputs = list(dict.fromkeys(inputs))
        with time_stage("embed-query"):
            results = self._run_query_passes(partial(embed_input, encoder, spec), distinct_inputs)
        vectors = dict(zip(distinct_inputs, results, strict=True))
        return [vectors[packed_input] for packed_input in inputs]

    def encode_query_frame(self, spec: DescriptorSpec, frame: PreparedFrame) -> FrameFeatures:
        """The features that the anomaly model scores, computed on all cores."""
        encoder = self.require_model(spec).get_patch_encoder(DEPTHS, is_bulk=False)
        with time_stage("encode-frame"):
            return encode_frame(frame, encoder, self._run_query_passes)

    def _run_query_passes[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """One pass leaves cores idle between its operators, so several run concurrently."""

        def run_pass(item: Item) -> Result:
            with self._query_slots.acquire():
                return function(item)

        if len(items) == 1:
            return [run_pass(items[0])]
        with ThreadPoolExecutor(self._thread_count) as executor:
            return list(executor.map(run_pass, items))

    def close(self) -> None:
        for model in self._models.values():
            model.close()
        self.bulk_executor.shutdown(cancel_futures=True)


def embed_input(encoder: ImageEncoder, spec: DescriptorSpec, packed_input: bytes) -> bytes:
    vector = compute_embedding(encoder, packed_input, get_neural_params(spec))
    # One such vector would corrupt the whitening of the whole collection.
    if not np.isfinite(spec.encode(vector)).all():
        raise ValueError("the model's output is not finite")
    return vector
