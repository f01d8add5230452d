"""A downscaled page with the regions that segmentation finds on it. The JSON keys are public."""

import base64
from typing import NamedTuple, NotRequired, TypedDict

from shapeseek.core.limits import Limits
from shapeseek.core.types import Profile
from shapeseek.imaging.defect_detection import trace_outline
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.imaging.io.formats import detect_media_type
from shapeseek.imaging.io.text_layer import attach_text_layer
from shapeseek.imaging.segmentation import (
    ImagingConfig,
    get_region_box,
    segment_page,
)
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.imaging.thumbnails import downscale_page


class PreviewRegion(TypedDict):
    box: list[int]
    kind: str
    whole: bool
    outline: NotRequired[list[list[int]]]


class PreviewPage(TypedDict):
    page: int
    width: int
    height: int
    picture: str  # a data URL
    regions: list[PreviewRegion]


class Preview(TypedDict):
    pages: int
    media_type: str
    profile: Profile
    shown: list[PreviewPage]


class RenderedPage(NamedTuple):
    page_count: int  # of the file
    media_type: str
    page: PreviewPage


def encode_data_url(image_bytes: bytes) -> str:
    return f"data:{detect_media_type(image_bytes)};base64,{base64.b64encode(image_bytes).decode()}"


def render_segmented_page(
    data: bytes,
    mask: bytes | None,
    options: SegmentationOptions,
    config: ImagingConfig,
    limits: Limits,
    page_number: int,
    max_side: int,
) -> RenderedPage:
    """Segment one page of the file, and downscale it to at most `max_side` pixels a side."""
    file = ImageFile(data, limits, is_color=config.is_color)
    page = attach_text_layer(file.decode_page(page_number), data, limits)
    regions = []
    for region in segment_page(page, config, options, mask, limits):
        box = list(get_region_box(region, page))
        preview_region = PreviewRegion(box=box, kind=region.kind, whole=region.is_whole)
        if region.kind in ("found", "defect", "shape"):
            preview_region["outline"] = trace_outline(region.runs)
        regions.append(preview_region)
    preview_page = PreviewPage(
        page=page_number,
        width=page.box.width,
        height=page.box.height,
        picture=encode_data_url(downscale_page(page, None, max_side, config.is_line_art).png),
        regions=regions,
    )
    return RenderedPage(len(file), file.media_type, preview_page)
