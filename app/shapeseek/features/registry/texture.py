"""Declarations of the edge, color and texture descriptors."""

from shapeseek.features.descriptor import Descriptor
from shapeseek.features.normalization import fit_standardization
from shapeseek.features.registry.declarations import (
    CCM_PAPER,
    MPEG7_BOOK,
    encode_normalized,
    stack_dense_vectors,
)
from shapeseek.features.texture.color_structure import compute_color_structure
from shapeseek.features.texture.edges import EOAC_LENGTH, compute_edge_histogram, compute_eoac
from shapeseek.features.texture.gabor import compute_homogeneous_texture

EDGE_HISTOGRAM = Descriptor(
    name="eh",
    summary="Five edge types in each of 16 sub-images",
    source=MPEG7_BOOK,
    extract=lambda region, _: compute_edge_histogram(region.gray),
    length=80,
    metric="l1",
    profile="defects",
)
SIMPLE_EDGE_HISTOGRAM = Descriptor(
    name="seh",
    summary="Five edge types in the whole image",
    source=CCM_PAPER,
    extract=lambda region, _: compute_edge_histogram(region.gray).mean(axis=0),
    length=5,
    metric="l1",
    profile="defects",
)
COLOR_STRUCTURE = Descriptor(
    name="color-structure",
    summary="Spatial spread of each of 256 colors",
    source=MPEG7_BOOK,
    extract=lambda region, _: compute_color_structure(region.pixels),
    length=256,
    metric="l1",
    profile="defects",
)
HOMOGENEOUS_TEXTURE = Descriptor(
    name="homogeneous-texture",
    summary="Gabor energies, standardized on the collection",
    source=MPEG7_BOOK,
    extract=lambda region, _: compute_homogeneous_texture(region.gray),
    length=62,
    metric="l1",
    profile="defects",
    fit=lambda sample: fit_standardization(stack_dense_vectors(sample)),
    encode=encode_normalized,
)
EOAC = Descriptor(
    name="eoac",
    summary="Pairs of edge pixels of equal orientation, at four distances",
    source="Mahmoudi et al., Image Retrieval by Edge Orientation Autocorrelation",
    extract=lambda region, _: compute_eoac(region.gray),
    length=EOAC_LENGTH,
    metric="l1",
    profile="drawings",
)
