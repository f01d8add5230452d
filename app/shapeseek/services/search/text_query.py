"""Creating the ranker of a search, which for a `text` query includes encoding the text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from shapeseek.core.arrays import Array
from shapeseek.core.errors import InvalidInputError, ModelUnavailableError
from shapeseek.core.metrics import time_stage
from shapeseek.extraction.embedder import make_model_warning
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import NEURAL
from shapeseek.inference.prompts import format_prompt
from shapeseek.profiles.descriptor_config import find_neural_spec, get_descriptor_config
from shapeseek.ranking.base import Ranker
from shapeseek.ranking.factory import create_ranker
from shapeseek.ranking.query import QueryInput
from shapeseek.ranking.text import TextRanker
from shapeseek.ranking.text_matching import get_text_slice, normalize_vectors
from shapeseek.replies import ResponseWarning
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.search.options import SearchOptions
from shapeseek.storage.repositories.collections import Collection

if TYPE_CHECKING:
    from shapeseek.inference.encoders import TextEncoder

_TRUNCATION_WARNING: ResponseWarning = {
    "code": "truncated-text",
    "detail": "`text` is longer than the model reads, so its end was compared only with titles and "
    "captions. Put the most important words first.",
}


def create_search_rankers(
    service: ServiceContext,
    collections: Sequence[Collection],
    examples: Sequence[QueryInput],
    options: SearchOptions,
) -> list[Ranker]:
    """Return a ranker for each of `collections`. A text is encoded once for each model."""
    embeddings: dict[TextEncoder, Array] = {}
    needs_image_indexes = options.fold or not all(example.is_negative for example in examples)

    def create_search_ranker(collection: Collection) -> Ranker:
        ranker = create_ranker(service.model_cache.get_model(collection), collection, options)
        if options.text is None:
            return ranker
        spec = _require_text_spec(collection)
        try:
            encoder = service.extractor.embedder.get_text_encoder(spec)
        except ModelUnavailableError as error:
            warnings = [make_model_warning(error)]
            return TextRanker(options.text, None, spec, ranker, needs_image_indexes, warnings)
        if encoder is None:
            raise _make_no_text_encoder_error(collection)
        prompt = format_prompt(options.text)
        if encoder not in embeddings:
            with time_stage("encode-text"):
                offset = encoder.encode(prompt) - encoder.generic_embedding
            embeddings[encoder] = normalize_vectors(offset)
        warnings = [_TRUNCATION_WARNING] if encoder.feeder.is_truncated(prompt) else []
        embedding = embeddings[encoder]
        return TextRanker(options.text, embedding, spec, ranker, needs_image_indexes, warnings)

    return list(map(create_search_ranker, collections))


def _require_text_spec(collection: Collection) -> DescriptorSpec:
    config = get_descriptor_config(collection)
    if find_neural_spec(config.to_compute) is None:
        raise InvalidInputError(
            "no-text-search",
            f"`text` needs embeddings, and the collection {collection.name!r} has `neural: false`.",
            'PATCH the collection with "neural": true, or search by image.',
        )
    spec = config.get_searchable_spec(NEURAL.name)
    if get_text_slice(spec) is None:
        raise _make_no_text_encoder_error(collection)
    return spec


def _make_no_text_encoder_error(collection: Collection) -> InvalidInputError:
    return InvalidInputError(
        "no-text-search",
        f"The embeddings of the collection {collection.name!r} cannot be compared with `text`.",
        "Search by image. `text` needs drawings, and a model with a text encoder such as SigLIP 2.",
    )
