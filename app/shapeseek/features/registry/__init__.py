"""The registry of descriptors. To add one, declare it in its family's module and list it here.

The family modules adapt the array functions of `features` to a `RegionContext`. Descriptor names
and parameter fields are persisted in signatures and collection settings.
"""

from collections.abc import Mapping

from pydantic import ValidationError

from shapeseek.core.errors import InvalidInputError, make_validation_error
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import contour, defects, line_art, texture
from shapeseek.features.registry.neural import NEURAL

__all__ = ["ALL_DESCRIPTORS", "DESCRIPTORS", "NEURAL", "get_descriptor_spec"]

DESCRIPTORS = {
    descriptor.name: descriptor
    for descriptor in (
        # The CCM paper and its baselines.
        contour.CCM1,
        contour.CCM2,
        contour.CCM_HARALICK,
        contour.CHAIN_CODE_HISTOGRAM,
        texture.EDGE_HISTOGRAM,
        texture.SIMPLE_EDGE_HISTOGRAM,
        contour.CONTOUR_BASED_SHAPE,
        contour.REGION_BASED_SHAPE,
        contour.SIMPLE_SHAPE,
        texture.COLOR_STRUCTURE,
        texture.HOMOGENEOUS_TEXTURE,
        # The LPH paper and its baselines.
        *line_art.LPH_VARIANTS,
        *line_art.LPH_SIFT_VARIANTS,
        line_art.AHDH,
        texture.EOAC,
        line_art.HIERARCHICAL_CENTROIDS,
        line_art.RELATIONAL_SKELETON,
        # The features of the default rankings.
        line_art.LOCAL_FEATURES,
        line_art.MOTIFS,
        line_art.OUTLINE_HISTOGRAM,
        line_art.LINE_PAIRS,
        defects.GEOMETRY,
        defects.LOCATION,
        defects.CONTRAST,
        defects.RELIEF,
        defects.INSIDE_TEXTURE,
        defects.SURROUNDING_TEXTURE,
        defects.SPARSENESS,
        defects.TEXTURE_MOMENTS,
        defects.TINT,
        contour.HEIGHT_SPECTRUM,
        contour.CONTOUR_POINTS,
    )
}
# `NEURAL` is listed separately because it needs an optional model.
ALL_DESCRIPTORS = DESCRIPTORS | {NEURAL.name: NEURAL}


def get_descriptor_spec(name: str, params: Mapping[str, object] | None = None) -> DescriptorSpec:
    """Return the descriptor `name`, with `params` overriding its defaults."""
    if name not in ALL_DESCRIPTORS:
        raise InvalidInputError(
            "unknown-descriptor",
            f"There is no descriptor {name!r}.",
            f"Choose from: {', '.join(DESCRIPTORS)}.",
        )
    descriptor = ALL_DESCRIPTORS[name]
    try:
        return DescriptorSpec(descriptor, descriptor.params.model_validate(params or {}))
    except ValidationError as error:
        raise make_validation_error(error.errors(), f"{name}.params") from None
