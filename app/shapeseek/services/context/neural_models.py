"""The neural model that this installation's settings select for a profile."""

from shapeseek.core.types import Profile
from shapeseek.extraction.embedder import get_neural_params
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import NEURAL
from shapeseek.inference.model_source import ModelIdentity
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.profiles.profile_config import create_neural_spec, get_profile_config
from shapeseek.services.context.service_context import ServiceContext


def get_configured_model(service: ServiceContext, profile: Profile) -> PretrainedModel:
    return service.extractor.embedder.get_configured_model(get_profile_config(profile).neural_model)


def get_configured_spec(service: ServiceContext, profile: Profile) -> DescriptorSpec:
    """The spec is unresolved while a custom model's files are missing. Nothing is downloaded."""
    return create_neural_spec(profile, get_configured_model(service, profile).find_identity())


def resolve_neural_spec(
    service: ServiceContext, profile: Profile, spec: DescriptorSpec
) -> DescriptorSpec:
    """Give a neural `spec` the parameters of its model, or of the configured one if it has none."""
    if spec.descriptor is not NEURAL:
        return spec
    params = get_neural_params(spec)
    if params.model:
        model = service.extractor.embedder.find_model(spec)
        identity = model.find_identity() if model else ModelIdentity(params.model, params.width)
        return create_neural_spec(profile, identity)
    # A custom model's digest is unknown until it is downloaded.
    timeout_seconds = 0 if service.extractor.embedder.is_serving else None
    get_configured_model(service, profile).install(timeout_seconds)
    return get_configured_spec(service, profile)
