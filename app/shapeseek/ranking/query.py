"""The examples of a query, before and after feature extraction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shapeseek.imaging.box import Box
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.index.catalog.interface import Catalog, RowMask
from shapeseek.replies import ResponseWarning


@dataclass(frozen=True)
class QueryInput:
    """Image bytes, or the id of a stored image, region or document, with options for a part."""

    source: bytes | str
    mask: bytes | None = None
    segmentation: SegmentationOptions = field(default_factory=SegmentationOptions)
    is_negative: bool = False
    is_feedback: bool | None = None  # None infers it from the other inputs

    @property
    def selects_part(self) -> bool:
        return self.mask is not None or self.segmentation != SegmentationOptions()


class QueryRegion(NamedTuple):
    """One region of an example."""

    page: int
    box: Box
    is_whole: bool
    vectors: dict[str, bytes]
    kind: str
    outline: list[list[int]] | None = None
    image_id: str | None = None  # of a stored example
    figure: str | None = None  # the label, as in "FIG. 3"


class QueryPage(NamedTuple):
    """A primary region, which is verified whole, and the figures that it was split into."""

    region: QueryRegion
    figures: list[QueryRegion]
    is_feedback: bool

    def list_figures(self, embedding_signature: str | None) -> list[QueryRegion]:
        """Return `figures`, or none if they share the page's embedding, as on a small page."""
        if embedding_signature is None:
            return self.figures
        embedding = self.region.vectors[embedding_signature]
        return [
            figure
            for figure in self.figures
            if figure.vectors[embedding_signature] not in (embedding, b"")
        ]

    def list_views(self, embedding_signature: str | None) -> list[QueryRegion]:
        """Return the regions that each show one view."""
        return self.list_figures(embedding_signature) or [self.region]


@dataclass(frozen=True)
class ResolvedQuery:
    regions: list[QueryRegion]  # each sheet directly precedes its figures
    is_negative: bool = False
    image_key: int | None = None  # the stored image that it names,
    region_key: int | None = None  # or the stored region,
    is_document: bool = False  # or all of `document`
    document: str | None = None
    warnings: Sequence[ResponseWarning] = ()  # such as query pages that were skipped
    is_feedback: bool = False  # a positive example that is not one of the user's own drawings

    @property
    def is_judged(self) -> bool:
        return self.is_negative or self.is_feedback

    @property
    def primary_regions(self) -> list[QueryRegion]:
        """The whole-page regions of each image, or all of its regions if it has no such region."""
        whole_image_ids = {region.image_id for region in self.regions if region.is_whole}
        return [
            region
            for region in self.regions
            if region.is_whole or region.image_id not in whole_image_ids
        ]

    @property
    def pages(self) -> list[QueryPage]:
        """One page for each of `primary_regions`."""
        figures: dict[tuple[str | None, int], list[QueryRegion]] = {}
        for region in self.regions:
            if region.kind == "figure" and not region.is_whole:
                figures.setdefault((region.image_id, region.page), []).append(region)
        return [
            QueryPage(
                region,
                figures.get((region.image_id, region.page), []) if region.is_whole else [],
                self.is_feedback,
            )
            for region in self.primary_regions
        ]


def split_by_polarity(
    examples: Sequence[ResolvedQuery],
) -> tuple[list[QueryRegion], list[QueryRegion]]:
    """Return the primary regions of the positive examples, and those of the negative ones."""
    positives: list[QueryRegion] = []
    negatives: list[QueryRegion] = []
    for example in examples:
        regions = negatives if example.is_negative else positives
        regions.extend(example.primary_regions)
    return positives, negatives


def list_positive_pages(examples: Sequence[ResolvedQuery]) -> list[QueryPage]:
    """Return the pages that a hit's `view` indexes."""
    return [page for example in examples if not example.is_negative for page in example.pages]


def match_examples(catalog: Catalog, examples: Sequence[ResolvedQuery]) -> RowMask:
    """Return the rows of the stored images and regions that `examples` name."""
    image_keys = [example.image_key for example in examples if example.image_key is not None]
    region_keys = [example.region_key for example in examples if example.region_key is not None]
    return catalog.match_keys("image", image_keys) | catalog.match_keys("region", region_keys)
