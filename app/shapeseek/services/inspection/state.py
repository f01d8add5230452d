"""Which version of a collection's anomaly model is active, and when it must be retrained."""

from shapeseek.extraction.embedder import get_neural_params
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.learning.anomaly import FEATURE_VERSION
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.originals import compute_digest
from shapeseek.storage.repositories.collections import Collection


def find_encoder_spec(collection: Collection) -> DescriptorSpec | None:
    """The neural descriptor whose model encodes the frames. None if no anomaly model applies."""
    if not get_profile_config(collection.profile).is_inspection:
        return None
    spec = get_descriptor_config(collection).neural_target
    return spec if spec and get_neural_params(spec).model else None


def get_active_version(collection: Collection) -> int | None:
    """The version that inspects raw frames. None leaves them to the classical check."""
    if find_encoder_spec(collection) is None:
        return None
    return collection.settings.get("pinned_model") or collection.anomaly_state["version"]


def is_version_fixed(collection: Collection) -> bool:
    return collection.settings["frozen"] or bool(collection.settings.get("pinned_model"))


def compute_settings_digest(collection: Collection) -> str:
    spec = find_encoder_spec(collection)
    return compute_digest(
        FEATURE_VERSION,
        spec and get_neural_params(spec).model,
        collection.settings["good_label"],
        collection.settings.get("inspection"),
    )


def is_anomaly_model_stale(collection: Collection) -> bool:
    """Whether its training set or settings may have changed, and it can be trained now."""
    is_blocked = collection.settings["frozen"] or collection.embedding_error is not None
    if is_blocked or not collection.revision or find_encoder_spec(collection) is None:
        return False
    state = collection.anomaly_state
    has_new_settings = state["settings"] != compute_settings_digest(collection)
    return has_new_settings or state["revision"] < collection.revision
