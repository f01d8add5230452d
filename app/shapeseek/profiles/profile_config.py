"""Everything that differs between profiles. No other module compares a profile's name."""

from dataclasses import dataclass, replace
from functools import cache

from shapeseek.core.types import Profile
from shapeseek.extraction.figure_labels import LABELED_DRAWING_CONFIG
from shapeseek.extraction.pipeline import ExtractionOptions
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.neural.model_input import InputKind, NeuralParams
from shapeseek.features.registry import NEURAL
from shapeseek.imaging.segmentation import (
    DEFECT_CONFIG,
    SILHOUETTE_CONFIG,
    ImagingConfig,
)
from shapeseek.inference.model_source import (
    DINOV2_SMALL,
    PINNED_MODELS,
    SIGLIP2_BASE,
    ModelIdentity,
)
from shapeseek.profiles.default_rankings import (
    DEFECTS_NEURAL_RANKING,
    DEFECTS_RANKING,
    DRAWINGS_NEURAL_RANKING,
    DRAWINGS_RANKING,
    SHAPES_NEURAL_RANKING,
    SHAPES_RANKING,
)
from shapeseek.profiles.ranking_config import RankingConfig


@dataclass(frozen=True, kw_only=True)
class ProfileConfig:
    extraction: ExtractionOptions
    ranking: RankingConfig
    neural_model: str  # the default model
    neural_input_kind: InputKind
    is_neural_by_default: bool
    neural_ranking: RankingConfig  # its last feature is the neural descriptor

    # `good_label`, empty masks, reference frames and detection examples apply.
    is_inspection: bool = False

    # The profile that extracts one of this profile's descriptors from an image with a mask, outside
    # any collection. None means this profile.
    masked_input_profile: Profile | None = None

    @property
    def imaging(self) -> ImagingConfig:
        return self.extraction.imaging

    @property
    def is_line_art(self) -> bool:
        """Whether thumbnails preserve thin lines, and imports recognize patent files."""
        return self.imaging.is_line_art


_PROFILE_CONFIGS: dict[Profile, ProfileConfig] = {
    "drawings": ProfileConfig(
        extraction=ExtractionOptions(LABELED_DRAWING_CONFIG, splits_queries=False),
        ranking=DRAWINGS_RANKING,
        neural_model=SIGLIP2_BASE,
        neural_input_kind="drawing",
        is_neural_by_default=True,
        neural_ranking=DRAWINGS_NEURAL_RANKING,
    ),
    "defects": ProfileConfig(
        extraction=ExtractionOptions(DEFECT_CONFIG),
        ranking=DEFECTS_RANKING,
        neural_model=DINOV2_SMALL,
        neural_input_kind="surface",
        is_neural_by_default=True,
        neural_ranking=DEFECTS_NEURAL_RANKING,
        is_inspection=True,
    ),
    "shapes": ProfileConfig(
        extraction=ExtractionOptions(SILHOUETTE_CONFIG),
        ranking=SHAPES_RANKING,
        neural_model=DINOV2_SMALL,
        neural_input_kind="drawing",
        is_neural_by_default=False,
        neural_ranking=SHAPES_NEURAL_RANKING,
        masked_input_profile="defects",
    ),
}


def get_profile_config(profile: Profile) -> ProfileConfig:
    return _PROFILE_CONFIGS[profile]


def create_neural_spec(profile: Profile, identity: ModelIdentity | None) -> DescriptorSpec:
    """Return the profile's neural descriptor for a model, or if None, for an unresolved one."""
    params = NeuralParams(input_kind=get_profile_config(profile).neural_input_kind)
    if identity is None:
        return DescriptorSpec(NEURAL, params)
    model_fields = {
        "model": identity.digest,
        "width": identity.width,
        "is_siglip2_base": identity == PINNED_MODELS[SIGLIP2_BASE],
    }
    return DescriptorSpec(NEURAL, params.model_copy(update=model_fields))


@cache
def get_ranking_config(
    profile: Profile, neural_spec: DescriptorSpec | None = None
) -> RankingConfig:
    """Return the profile's default ranking, which includes `neural_spec` if that is given."""
    config = get_profile_config(profile)
    if neural_spec is None:
        return config.ranking
    *classical_features, neural_feature = config.neural_ranking.features
    neural_feature = replace(neural_feature, params=neural_spec.params.model_dump())
    return replace(config.neural_ranking, features=(*classical_features, neural_feature))
