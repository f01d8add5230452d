"""Segmentation of a page into regions, with one segmenter for each type of image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from shapeseek.core.errors import EmptyMaskError, InvalidInputError
from shapeseek.core.limits import Limits
from shapeseek.core.types import Metadata
from shapeseek.imaging.box import Box
from shapeseek.imaging.connected_components import find_components
from shapeseek.imaging.defect_detection import detect_defects
from shapeseek.imaging.drawings.binarization import binarize_drawing, binarize_silhouette
from shapeseek.imaging.drawings.captions import CaptionReader, SheetCaptions
from shapeseek.imaging.drawings.layout import analyze_layout, clean_drawing
from shapeseek.imaging.io.decode import Page
from shapeseek.imaging.masks.decode import read_mask
from shapeseek.imaging.masks.rasterization import rasterize_annotation
from shapeseek.imaging.run_length import (
    Runs,
    clip_runs,
    create_box_runs,
    find_runs,
    get_bounding_box,
    rasterize_runs,
    translate_runs,
)
from shapeseek.imaging.segmentation_options import SegmentationOptions

# Persisted and public. "found" is a detected defect; "picture" is an image with no detection.
RegionKind = Literal["sheet", "figure", "part", "text", "defect", "found", "picture", "shape"]


@dataclass(frozen=True)
class Region:
    kind: RegionKind
    runs: Runs  # in page coordinates
    is_whole: bool = True  # False for one of several figures on a sheet, or a part of one
    label: str | None = None
    metadata: Metadata = field(default_factory=dict)
    quarter_rotations: int = 0  # counterclockwise rotations that make its captions upright
    captions: SheetCaptions | None = None  # of its sheet, for `label_figures`


# Takes the page, the options and the regions that the caller annotated, which may be none.
type Segmenter = Callable[[Page, SegmentationOptions, list[Region]], list[Region]]


@dataclass(frozen=True)
class ImagingConfig:
    """How one type of image is decoded, segmented and downscaled. It is sent to workers."""

    segmenter: Segmenter
    is_color: bool = False  # False renders PDF pages in grayscale
    is_line_art: bool = False  # thumbnails darken thin lines, and `pieces` does not apply


def segment_page(
    page: Page,
    config: ImagingConfig,
    options: SegmentationOptions,
    mask: bytes | None,
    limits: Limits,
) -> list[Region]:
    """Return the page's regions, the whole-page region first. A blank page has none."""
    crop_box = clip_box_to_page(options.box, page) if options.box else None
    annotated_regions = _read_annotated_regions(page, options, mask, limits)
    regions = config.segmenter(page, options, annotated_regions)
    if crop_box:
        regions = [replace(region, runs=clip_runs(region.runs, crop_box)) for region in regions]
    regions = [region for region in regions if len(region.runs)]
    if options.pieces and not config.is_line_art:
        return _split_into_components(regions, limits)
    return regions


def segment_drawing(
    page: Page,
    options: SegmentationOptions,
    annotated_regions: list[Region],
    create_reader: Callable[[Page], CaptionReader] | None = None,
) -> list[Region]:
    """Return the sheet and its figures, or the lines within the annotations or `options.box`."""
    foreground = binarize_drawing(page)
    if not len(foreground):
        return []
    if annotated_regions or options.box:
        # The caller selected the area, so nothing is removed as a header or caption.
        foreground = clean_drawing(foreground, page.box).runs
        parts = [
            replace(region, runs=_intersect_runs(foreground, region.runs))
            for region in annotated_regions
        ] or [Region("part", foreground)]
        return [replace(part, kind="part", is_whole=False) for part in parts]
    layout = analyze_layout(foreground, page.box, create_reader(page) if create_reader else None)
    sheet = Region(
        "sheet",
        layout.foreground,
        quarter_rotations=layout.quarter_rotations,
        captions=layout.captions,
    )
    if len(layout.figures) < 2:
        return [replace(sheet, kind="figure" if layout.figures else "text")]
    if not options.split:
        return [sheet]
    figures = [replace(sheet, kind="figure", runs=runs, is_whole=False) for runs in layout.figures]
    return [sheet, *figures]


def label_figures(regions: list[Region]) -> list[Region]:
    """Add `figure` to the metadata of each of a page's figures whose caption is legible."""
    figures = [region for region in regions if region.kind == "figure"]
    if not figures or not (captions := figures[0].captions):
        return regions
    labels = iter(captions.read_figure_labels([figure.runs for figure in figures]))
    return [
        replace(region, metadata={"figure": label})
        if region.kind == "figure" and (label := next(labels))
        else region
        for region in regions
    ]


def segment_silhouette(
    page: Page, _options: SegmentationOptions, annotated_regions: list[Region]
) -> list[Region]:
    """Return the annotated regions as shapes, or else the page's silhouette."""
    if annotated_regions:
        return [replace(region, kind="shape") for region in annotated_regions]
    return [Region("shape", binarize_silhouette(page))]


def segment_defects(
    page: Page, options: SegmentationOptions, annotated_regions: list[Region]
) -> list[Region]:
    """Return the first that exists of: annotations, `options.box`, detections, the whole page."""
    if annotated_regions:
        return annotated_regions
    if options.box:
        return [Region("defect", create_box_runs(options.box.intersect(page.box)))]
    if options.split and (detections := detect_defects(page.gray)):
        return [Region("found", runs) for runs in detections]
    return [Region("picture", create_box_runs(page.box))]


DRAWING_CONFIG = ImagingConfig(segment_drawing, is_line_art=True)
SILHOUETTE_CONFIG = ImagingConfig(segment_silhouette)
DEFECT_CONFIG = ImagingConfig(segment_defects, is_color=True)


def get_region_box(region: Region, page: Page) -> Box:
    return page.box if region.kind == "sheet" else get_bounding_box(region.runs)


def clip_box_to_page(box: Box, page: Page) -> Box:
    clipped = box.intersect(page.box)
    if not clipped.width or not clipped.height:
        raise InvalidInputError(
            "box-outside",
            f"`box` {list(box)} is outside the {page.box.width} x {page.box.height} page.",
            "Give [x, y, width, height] in pixels of the upright page.",
        )
    return clipped


def _split_into_components(regions: list[Region], limits: Limits) -> list[Region]:
    region_components = [find_components(region.runs) for region in regions]
    limits.check_regions(sum(map(len, region_components)))
    return [
        replace(region, runs=runs)
        for region, components in zip(regions, region_components, strict=True)
        for runs in components.split_runs()
    ]


def _read_annotated_regions(
    page: Page, options: SegmentationOptions, mask: bytes | None, limits: Limits
) -> list[Region]:
    """Return the regions that `mask` or `options.outlines` define; none if neither is given."""
    if mask:
        regions = _read_mask_regions(page, options, mask, limits)
    elif options.outlines:
        _check_annotation_size(page, options.size)
        limits.check_regions(len(options.outlines))
        regions = [
            Region("defect", runs, label=annotation.label, metadata=annotation.metadata)
            for annotation in options.outlines
            if len(runs := rasterize_annotation(annotation, page.box))
        ]
    else:
        return []
    if not regions:
        message = "The mask is empty." if mask else "`outlines` lie outside the image."
        hint = "Annotate the region; in a mask, as white on black."
        raise EmptyMaskError(message, hint)
    return regions


def _read_mask_regions(
    page: Page, options: SegmentationOptions, mask: bytes, limits: Limits
) -> list[Region]:
    areas = read_mask(mask, page.box, limits, options)
    has_class_names = options.classes is not None or options.label_map is not None
    is_multiclass = has_class_names or any(area.value not in (None, 1) for area in areas)
    return [
        Region("defect", runs, label=_get_label(value, options), metadata={"mask_value": value})
        if is_multiclass and value is not None
        else Region("defect", runs)
        for value, runs in areas
    ]


def _check_annotation_size(page: Page, size: tuple[int, int] | None) -> None:
    if size and size != page.box[2:]:
        raise InvalidInputError(
            "mask-size",
            f"The annotation is for {size[0]} x {size[1]} pixels, "
            f"and the upright image has {page.box.width} x {page.box.height}.",
            "Export the images and their annotations together.",
        )


def _get_label(mask_value: int, options: SegmentationOptions) -> str | None:
    if options.label_map:
        return options.label_map[mask_value].label
    if options.classes is None:
        return None
    return options.classes.get(mask_value, str(mask_value))


def _intersect_runs(foreground: Runs, area: Runs) -> Runs:
    box = get_bounding_box(area)
    intersection = rasterize_runs(clip_runs(foreground, box), box) & rasterize_runs(area, box)
    return translate_runs(find_runs(intersection), box.x, box.y)
