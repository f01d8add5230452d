"""Which parts a collection's model needs, and when it must be retrained."""

from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.profiles.ranking_config import RankingConfig
from shapeseek.services.training.reference_frames import REFERENCES_PART
from shapeseek.storage.repositories.collections import Collection

# A collection up to this size is retrained after any change, a larger one after a major change.
_MAX_SMALL_REGION_COUNT = 5000
_MAJOR_CHANGE_FRACTION = 0.1  # changes since the last training, per region


def list_trainable_specs(collection: Collection) -> list[DescriptorSpec]:
    """Return the stored, current descriptors that have a fitted state."""
    config = get_descriptor_config(collection)
    return [
        spec
        for spec in config.current.values()
        if spec.descriptor.fit and spec.name not in config.outdated
    ]


def list_trainable_rankings(collection: Collection) -> list[RankingConfig]:
    """Return the classical ranking and any neural one, if their vectors are stored and current."""
    config = get_descriptor_config(collection)
    if config.outdated or not config.has_descriptors(config.ranking.specs):
        return []
    # A frozen part is trained only once, so it waits for all embeddings.
    is_deferred = (
        collection.settings["frozen"]
        and collection.has_pending_embeddings
        and config.ranking.signature not in collection.model["learners"]
    )
    if is_deferred or config.ranking.signature == config.classical_ranking.signature:
        return [config.classical_ranking]
    return [config.classical_ranking, config.ranking]


def _list_ranking_part_ids(collection: Collection) -> list[str]:
    return [
        *(spec.signature for spec in list_trainable_specs(collection)),
        *(ranking.signature for ranking in list_trainable_rankings(collection)),
    ]


def list_required_part_ids(collection: Collection) -> list[str]:
    """Return what training produces now. The model info persists this list as `learners`."""
    part_ids = _list_ranking_part_ids(collection)
    if get_profile_config(collection.profile).is_inspection:
        part_ids.append(f"{REFERENCES_PART}/{collection.settings['good_label']}")
    return part_ids


def _lacks_parts(collection: Collection, part_ids: list[str]) -> bool:
    if not collection.revision or get_descriptor_config(collection).outdated:
        return False
    return not set(part_ids) <= set(collection.model["learners"])


def lacks_ranking_parts(collection: Collection) -> bool:
    """Return whether the model lacks a part that distances depend on, as after an upgrade.

    The neural ranking is not such a part, because the classical ranking replaces it.
    """
    neural_ids = {ranking.signature for ranking in list_trainable_rankings(collection)[1:]}
    part_ids = [part for part in _list_ranking_part_ids(collection) if part not in neural_ids]
    return _lacks_parts(collection, part_ids)


def has_major_change(collection: Collection) -> bool:
    """Return whether the model is for other parts, or a large fraction of the data has changed."""
    if collection.revision and collection.model["learners"] != list_required_part_ids(collection):
        return True
    change_count: int = collection.revision - collection.model["revision"]
    region_count: int = collection.model["regions"]
    return change_count >= max(_MAJOR_CHANGE_FRACTION * region_count, 1)


def is_model_stale(collection: Collection) -> bool:
    part_ids = list_required_part_ids(collection)
    if collection.settings["frozen"]:
        return _lacks_parts(collection, part_ids)
    if not part_ids:
        return False
    is_small = collection.model["regions"] <= _MAX_SMALL_REGION_COUNT
    has_changed = collection.revision > collection.model["revision"]
    return (is_small and has_changed) or has_major_change(collection)
