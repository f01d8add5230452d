"""The indexes that a collection keeps."""

from collections.abc import Container

from shapeseek.cache.model_cache import CollectionModel
from shapeseek.index.factory import IndexSpec, build_index_spec
from shapeseek.profiles.descriptor_config import find_neural_spec, get_descriptor_config
from shapeseek.ranking.factory import create_default_ranker
from shapeseek.ranking.text_matching import list_text_index_specs
from shapeseek.storage.repositories.collections import Collection


def list_index_specs(
    model: CollectionModel, collection: Collection, index_names: Container[str]
) -> list[IndexSpec]:
    """Return the indexes of the default ranking, of text queries, and those in `index_names`."""
    descriptor_indexes = [
        build_index_spec(model.apply_fitted_state(spec))
        for spec in get_descriptor_config(collection).current.values()
        if spec.signature in index_names
    ]
    default_indexes = create_default_ranker(model, collection).index_specs
    neural_spec = find_neural_spec(get_descriptor_config(collection).current.values())
    text_indexes = list_text_index_specs(neural_spec, index_names)
    return list(dict.fromkeys([*default_indexes, *descriptor_indexes, *text_indexes]))
