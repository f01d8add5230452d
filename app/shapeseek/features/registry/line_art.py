"""Declarations of the line drawing descriptors."""

from collections.abc import Sequence
from functools import cache
from typing import get_args

from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import Descriptor, FittedState
from shapeseek.features.line_art import (
    global_features,
    hierarchical_density,
    lph,
    lph_sift,
    relational,
)
from shapeseek.features.local.local_features import extract_local_features
from shapeseek.features.params import NormalizationParams
from shapeseek.features.region_context import RegionContext
from shapeseek.features.registry.declarations import LPH_PAPER, declare_ranking_feature
from shapeseek.features.visualization import draw_skeleton
from shapeseek.imaging.run_length import find_runs
from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_drawing

_MAX_DENSE_LENGTH = 1000
_VOCABULARY_KEY = "words"  # persisted in stored models
_VARIANT_SUMMARIES = {
    "nc": "Primitives",
    "c": "Connected pairs of primitives",
    "cnc": "Primitives and pairs",
}


def _declare_lph(directions: int, variant: lph.HistogramVariant) -> Descriptor:
    length = lph.get_histogram_length(len(lph.get_class_codes(directions)), variant)
    return Descriptor(
        name=f"lph-{directions}d{variant}",
        summary=f"{_VARIANT_SUMMARIES[variant]}, with arms in {directions} directions",
        source=LPH_PAPER,
        extract=lambda region, params: lph.compute_histogram(
            region.classify_primitives(directions), variant, params.normalize
        ),
        length=length,
        metric="l1",
        profile="drawings",
        params=NormalizationParams,
        is_sparse=length > _MAX_DENSE_LENGTH,
        transform_vector=lambda vector, rotation_steps, is_reflected: lph.transform_histogram(
            vector, directions, variant, rotation_steps, is_reflected
        ),
        min_rotation_degrees=360 // directions,
        visualize=lambda region, _: draw_skeleton(region, directions),
    )


def _extract_sift(region: RegionContext) -> bytes:
    classes = region.classify_primitives(8).classes
    return lph_sift.compute_sift_at_primitives(region.mask, region.primitives, classes)


def _fit_sift_state(sample: Sequence[bytes]) -> FittedState | None:
    words = lph_sift.fit_vocabulary(sample)
    return None if words is None else {_VOCABULARY_KEY: words}


@cache
def _fit_default_vocabulary() -> Array:
    """Return visual words from synthetic drawings, for use until a collection has fitted any."""
    masks = (
        generate_drawing(kind, seed, 400, 2) == 0
        for kind in DRAWING_GENERATORS
        for seed in range(5)
    )
    sample = [_extract_sift(RegionContext(find_runs(mask))) for mask in masks]
    words = lph_sift.fit_vocabulary(sample)
    assert words is not None
    return words


def _declare_lph_sift(variant: lph.HistogramVariant) -> Descriptor:
    def encode_histogram(
        stored: bytes, params: NormalizationParams, state: FittedState | None
    ) -> Array:
        words = state[_VOCABULARY_KEY] if state else _fit_default_vocabulary()
        classified = lph_sift.assign_visual_words(stored, words)
        return lph.compute_histogram(classified, variant, params.normalize)

    length = lph.get_histogram_length(lph_sift.WORD_COUNT, variant)
    return Descriptor(
        name=f"lph-sift-{variant}",
        summary=f"{_VARIANT_SUMMARIES[variant]}, classified by the nearest of 252 SIFT words",
        source=LPH_PAPER,
        extract=lambda region, _: _extract_sift(region),
        length=length,
        metric="l1",
        profile="drawings",
        params=NormalizationParams,
        is_sparse=length > _MAX_DENSE_LENGTH,
        fit=_fit_sift_state,
        fit_sample_size=400,
        encode=encode_histogram,
        visualize=lambda region, _: draw_skeleton(region, 8),
    )


LPH_VARIANTS = [
    _declare_lph(directions, variant)
    for directions in (4, 8)
    for variant in get_args(lph.HistogramVariant)
]
LPH_SIFT_VARIANTS = [_declare_lph_sift(variant) for variant in get_args(lph.HistogramVariant)]
AHDH = Descriptor(
    name="ahdh",
    summary="Foreground density in cells split at their centroids",
    source="Sidiropoulos et al., Adaptive Hierarchical Density Histogram",
    extract=lambda region, params: hierarchical_density.compute_ahdh(region.runs, params),
    length=hierarchical_density.get_ahdh_length,
    metric="l1",
    profile="drawings",
    params=hierarchical_density.AhdhParams,
)
HIERARCHICAL_CENTROIDS = Descriptor(
    name="centroids",
    summary="The centroids of cells split at their centroids",
    source="Yang et al., Adaptive Hierarchical Geometric Centroids",
    extract=lambda region, params: hierarchical_density.compute_hierarchical_centroids(
        region.runs, params
    ),
    length=hierarchical_density.get_centroids_length,
    metric="l1",
    profile="drawings",
    params=hierarchical_density.CentroidParams,
)
RELATIONAL_SKELETON = Descriptor(
    name="relational-skeleton",
    summary="Relative angle and position of neighboring line segments",
    source="Huet et al., Relational Skeletons for Retrieval in Patent Drawings",
    extract=lambda region, _: relational.compute_relational_histogram(
        relational.extract_segments(region.skeleton)
    ),
    length=relational.LENGTH,
    metric="l1",
    profile="drawings",
)
LOCAL_FEATURES = declare_ranking_feature(
    name="sketch",
    summary="Keypoints and ridge points, for retrieving and verifying a copy or a part",
    profile="drawings",
    extract=lambda region: extract_local_features(
        region.scale_space, region.box, is_query=region.is_query
    ),
    length=0,
    is_vector=False,
    is_whole_page_only=True,
)
MOTIFS = declare_ranking_feature(
    name="motifs",
    summary="Second moments of the keypoint descriptors",
    profile="drawings",
    extract=lambda region: global_features.compute_motifs(region.scale_space),
    length=global_features.MOTIFS_LENGTH,
)
OUTLINE_HISTOGRAM = declare_ranking_feature(
    name="outline",
    summary="Edge directions of the filled silhouette",
    profile="drawings",
    extract=lambda region: global_features.compute_outline_histogram(region.scale_space),
    length=global_features.OUTLINE_LENGTH,
)
LINE_PAIRS = declare_ranking_feature(
    name="line-pairs",
    summary="Pairs of points on lines, by distance and angle",
    profile="drawings",
    extract=lambda region: global_features.compute_line_pair_histogram(region.scale_space),
    length=global_features.PAIRS_LENGTH,
)
