"""Choosing and creating the ranker for a search."""

from itertools import product
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from shapeseek.cache.model_cache import CollectionModel
from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import Profile, RequestModel
from shapeseek.features.descriptor import DescriptorSpec, Metric
from shapeseek.features.registry import NEURAL
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.profiles.ranking_config import RankerKind, RankingConfig
from shapeseek.ranking.drawings import DrawingsRanker
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.ranking.shapes import ShapesRanker
from shapeseek.ranking.single_descriptor import SingleDescriptorRanker
from shapeseek.storage.repositories.collections import Collection

type AnyRanker = FusionRanker | SingleDescriptorRanker

_RANKER_CLASSES: dict[RankerKind, type[FusionRanker]] = {
    "drawings": DrawingsRanker,
    "fusion": FusionRanker,
    "shapes": ShapesRanker,
}


class RankingOptions(RequestModel):
    descriptor: str | None = None
    """Rank by this descriptor's distance alone."""
    metric: Metric | None = None
    """Overrides the descriptor's default metric."""
    turns: Annotated[
        Literal[45, 90] | None, BeforeValidator(lambda value: value and int(value))
    ] = None
    """With `descriptor`: also match under rotations by multiples of this angle."""
    mirror: bool = False
    """With `descriptor`: also match the mirror image."""
    ratio: float | None = Field(default=None, ge=1, allow_inf_nan=False)
    """With `descriptor`: only hits within this multiple of the smallest distance (Td)."""


def resolve_metric(spec: DescriptorSpec, metric: Metric | None) -> Metric:
    if metric and spec.descriptor.match:
        message = f"{spec.name} has its own matching, so no metric applies."
        raise InvalidInputError("invalid-request", message, "Leave out `metric`.")
    return metric or spec.descriptor.metric


def _list_symmetries(spec: DescriptorSpec, options: RankingOptions) -> tuple[tuple[int, bool], ...]:
    """Return the (rotation in eighths of a circle, is reflected) pairs, without the identity."""
    step_degrees = options.turns or 360
    descriptor = spec.descriptor
    if (options.turns or options.mirror) and (
        not descriptor.transform_vector or step_degrees < descriptor.min_rotation_degrees
    ):
        transforms = (
            f"turns of {step_degrees} degrees"
            if descriptor.transform_vector
            else "turns or mirrors"
        )
        message = f"{spec.name} cannot match under {transforms}."
        raise InvalidInputError(
            "invalid-request", message, "GET /v1/descriptors gives each one's `turns`."
        )
    return tuple(product(range(0, 8, step_degrees // 45), {False, options.mirror}))[1:]


def get_ranker_class(config: RankingConfig) -> type[FusionRanker]:
    return _RANKER_CLASSES[config.ranker_kind]


def create_profile_ranker(
    profile: Profile,
    model: CollectionModel,
    config: RankingConfig | None = None,
    fallback: FusionRanker | None = None,
) -> FusionRanker:
    config = config or get_profile_config(profile).ranking
    state = model.parts.get(config.signature, {})
    return get_ranker_class(config)(config, state, model.version, fallback)


def create_default_ranker(model: CollectionModel, collection: Collection) -> AnyRanker:
    return create_ranker(model, collection, RankingOptions())


def create_ranker(
    model: CollectionModel, collection: Collection, options: RankingOptions
) -> AnyRanker:
    """Return the profile's ranker if its descriptors are stored, else a single descriptor's."""
    descriptor_config = get_descriptor_config(collection)
    is_explicit = options.descriptor is not None
    classical_config = descriptor_config.classical_ranking
    config = descriptor_config.ranking
    if config.signature not in model.parts or NEURAL.name in descriptor_config.outdated:
        config = classical_config  # too few regions had an embedding at the last training
    if not is_explicit and descriptor_config.has_descriptors(config.specs):
        if inapplicable_options := options.model_dump(
            include=set(RankingOptions.model_fields), exclude_defaults=True
        ):
            names = ", ".join(inapplicable_options)
            message = f"{names}: this applies to one descriptor, not to the default ranking."
            raise InvalidInputError(
                "invalid-request", message, "Name a `descriptor`, or leave it out."
            )
        classical_ranker = create_profile_ranker(collection.profile, model, classical_config)
        if config.signature == classical_config.signature:
            return classical_ranker
        return create_profile_ranker(collection.profile, model, config, classical_ranker)
    spec = model.apply_fitted_state(descriptor_config.get_searchable_spec(options.descriptor))
    return SingleDescriptorRanker(
        spec, resolve_metric(spec, options.metric), is_explicit, _list_symmetries(spec, options)
    )
