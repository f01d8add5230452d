"""The parameters of a fused ranking."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import get_descriptor_spec
from shapeseek.learning.fusion import FeatureConfig

type RankerKind = Literal["fusion", "drawings", "shapes"]


def _serialize_feature(feature: FeatureConfig) -> str:
    """A persisted format: any change to this text orphans the stored models, frozen ones too."""
    parts = f", parts={feature.part_count}" if feature.part_count > 1 else ""
    return (
        f"Ingredient(name={feature.name!r}, weight={feature.weight}, "
        f"spread={feature.default_variance}, whiten={feature.whitening_power}, "
        f"size={feature.component_count}, root={feature.apply_sqrt}, "
        f"symmetric={feature.is_symmetric}, unmasked={feature.unmasked_weight}, "
        f"params={feature.params}{parts})"
    )


@dataclass(frozen=True)
class RankingConfig:
    features: tuple[FeatureConfig, ...]
    rerank_depth: int  # rows in the neighbor graph. Re-ranking time is quadratic in this
    neighbor_count: int  # per node: about the size of the smallest class that should stay connected
    diffusion_alpha: float  # the probability that a random walk continues, below 1
    diffusion_weight: float  # of the diffusion term, relative to the fused distance
    # Rows of one page within this squared distance are one node of the graph. 0 merges none.
    merge_distance: float = 0
    ranker_kind: RankerKind = "fusion"
    verifier: str | None = None  # the descriptor that verifies or aligns the candidates
    fits_classifier: bool = True
    sample_size: int = 4000  # the maximum number of training regions

    @cached_property
    def signature(self) -> str:
        """The persisted name of its model part, so that a changed config is retrained."""
        features = ", ".join(map(_serialize_feature, self.features))
        text = f"(({features}), {[spec.signature for spec in self.specs]})"
        return f"blend/{hashlib.sha256(text.encode()).hexdigest()[:8]}"

    @cached_property
    def specs(self) -> list[DescriptorSpec]:
        """The descriptors of `features`, then that of `verifier`."""
        specs = [feature.spec for feature in self.features]
        return [*specs, get_descriptor_spec(self.verifier)] if self.verifier else specs
