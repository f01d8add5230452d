"""Declarations of the surface defect descriptors."""

from shapeseek.features.defects import appearance, geometry
from shapeseek.features.registry.declarations import declare_ranking_feature

GEOMETRY = declare_ranking_feature(
    name="form",
    summary="Size, proportions and orientation",
    profile="defects",
    extract=lambda region: geometry.compute_geometry(
        region.mask, region.chains, region.neighborhood
    ),
    length=geometry.GEOMETRY_LENGTH,
)
LOCATION = declare_ranking_feature(
    name="place",
    summary="Proximity to the image borders, and relative size",
    profile="defects",
    extract=lambda region: geometry.compute_location(region.mask, region.box, region.image),
    length=geometry.LOCATION_LENGTH,
)
CONTRAST = declare_ranking_feature(
    name="contrast",
    summary="Intensity relative to the surface, and the edge profile",
    profile="defects",
    extract=lambda region: appearance.compute_contrast(region.neighborhood),
    length=appearance.CONTRAST_LENGTH,
)
RELIEF = declare_ranking_feature(
    name="relief",
    summary="Line, edge and spot energies relative to the surface",
    profile="defects",
    extract=lambda region: appearance.compute_relief(region.neighborhood),
    length=2 * appearance.FILTER_COUNT,
)
INSIDE_TEXTURE = declare_ranking_feature(
    name="texture-inside",
    summary="Distribution of filter energies inside the defect",
    profile="defects",
    extract=lambda region: appearance.compute_inside_texture(region.neighborhood),
    length=appearance.INSIDE_LENGTH,
)
SURROUNDING_TEXTURE = declare_ranking_feature(
    name="texture-around",
    summary="Peak filter responses in and around the defect",
    profile="defects",
    extract=lambda region: appearance.compute_surrounding_texture(region.neighborhood),
    length=appearance.FILTER_COUNT,
)
SPARSENESS = declare_ranking_feature(
    name="sparseness",
    summary="Ratio of peak to mean filter responses",
    profile="defects",
    extract=lambda region: appearance.compute_sparseness(region.neighborhood),
    length=appearance.FILTER_COUNT,
)
TEXTURE_MOMENTS = declare_ranking_feature(
    name="texture-moments",
    summary="Covariance of the filter responses",
    profile="defects",
    extract=lambda region: appearance.compute_texture_moments(region.neighborhood),
    length=appearance.MOMENTS_LENGTH,
)
TINT = declare_ranking_feature(
    name="tint",
    summary="Hue relative to the surface",
    profile="defects",
    extract=lambda region: appearance.compute_tint(region.neighborhood),
    length=8,
)
