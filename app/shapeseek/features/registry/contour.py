"""Declarations of the silhouette descriptors."""

from shapeseek.core.arrays import Array
from shapeseek.features.contour import ccm, curvature_scale_space, haralick, height_functions
from shapeseek.features.contour.angular_radial_transform import compute_art_magnitudes
from shapeseek.features.contour.simple_shape import compute_simple_shape
from shapeseek.features.descriptor import Descriptor
from shapeseek.features.normalization import fit_whitening
from shapeseek.features.params import DescriptorParams, NormalizationParams
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry.declarations import (
    CCM_PAPER,
    MPEG7_BOOK,
    declare_ranking_feature,
    encode_normalized,
    stack_dense_vectors,
)
from shapeseek.features.visualization import draw_contours


def _visualize_contours(region: RegionContext, _params: DescriptorParams) -> Array:
    return draw_contours(region)


def _declare_ccm(
    name: str, distance: str, params_type: type[ccm.Ccm1Params | ccm.Ccm2Params]
) -> Descriptor:
    return Descriptor(
        name=name,
        summary=f"Pairs of contour directions, {distance} apart",
        source=CCM_PAPER,
        extract=lambda region, params: ccm.compute_ccm(region.chains, params),
        length=ccm.get_ccm_length,
        metric="l2",
        profile="shapes",
        params=params_type,
        transform_vector=ccm.transform_ccm,
        visualize=lambda region, params: draw_contours(
            region, ccm.compute_ccm(region.chains, params)
        ),
    )


CCM1 = _declare_ccm("ccm1", "a fixed number of links", ccm.Ccm1Params)
CCM2 = _declare_ccm("ccm2", "a fraction of the contour", ccm.Ccm2Params)
CCM_HARALICK = Descriptor(
    name="ccm-haralick",
    summary="Haralick features of the CCM, whitened on the collection",
    source=CCM_PAPER,
    extract=lambda region, params: haralick.compute_ccm_haralick(region.chains, params),
    length=lambda params: len(params.features),
    metric="l2",
    profile="shapes",
    params=haralick.HaralickParams,
    fit=lambda sample: fit_whitening(stack_dense_vectors(sample)),
    encode=encode_normalized,
    visualize=_visualize_contours,
)
CHAIN_CODE_HISTOGRAM = Descriptor(
    name="cch",
    summary="Histogram of contour directions",
    source=CCM_PAPER,
    extract=lambda region, params: ccm.compute_cch(region.chains, params),
    length=8,
    metric="l2",
    profile="shapes",
    params=NormalizationParams,
    transform_vector=ccm.transform_cch,
    visualize=_visualize_contours,
)
CONTOUR_BASED_SHAPE = Descriptor(
    name="cbs",
    summary="Peaks of the curvature scale space, compared by peak matching",
    source=MPEG7_BOOK,
    extract=lambda region, _: curvature_scale_space.compute_css_descriptor(region.contour),
    length=curvature_scale_space.LENGTH,
    metric="l2",
    profile="shapes",
    match=curvature_scale_space.compute_css_distances,
    visualize=_visualize_contours,
)
REGION_BASED_SHAPE = Descriptor(
    name="rbs",
    summary="Magnitudes of the angular radial transform",
    source=MPEG7_BOOK,
    extract=lambda region, _: compute_art_magnitudes(region.mask),
    length=35,
    metric="l1",
    profile="shapes",
)
SIMPLE_SHAPE = Descriptor(
    name="ssd",
    summary="Convexity, axis ratio, compactness, circular and elliptic variance, angle",
    source="Iivarinen and Visa, An Adaptive Texture and Shape Based Defect Classification",
    extract=lambda region, _: compute_simple_shape(region.contour),
    length=6,
    metric="l2",
    profile="shapes",
    visualize=_visualize_contours,
)
HEIGHT_SPECTRUM = declare_ranking_feature(
    name="height-spectrum",
    summary="Fourier magnitudes of the height functions along the contour",
    profile="shapes",
    extract=lambda region: height_functions.compute_height_spectrum(region.outer_contours),
    length=height_functions.SPECTRUM_LENGTH,
)
CONTOUR_POINTS = declare_ranking_feature(
    name="contour",
    summary="Contour points, for alignment with the query's contour",
    profile="shapes",
    extract=lambda region: region.outer_contours,
    length=height_functions.LENGTH,
    is_vector=False,
)
