"""The options that control segmentation. Their field names are persisted and public."""

from math import ceil, floor
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from shapeseek.core.types import Label, Metadata, RequestModel
from shapeseek.imaging.box import Box


def _round_box_outward(box: object) -> object:
    """Return the pixels that `box` touches. Annotation tools and browsers give fractions."""
    if (
        not isinstance(box, list | tuple)
        or len(box) != 4
        or not all(type(side) in (int, float) and abs(side) < 2**30 for side in box)
    ):
        raise ValueError("must be four numbers: [x, y, width, height]")
    x, y, width, height = box
    if width <= 0 or height <= 0:
        raise ValueError(f"must have a width and a height above 0, not {width} x {height}")
    return Box(floor(x), floor(y), ceil(x + width) - floor(x), ceil(y + height) - floor(y))


BoxInput = Annotated[Box, BeforeValidator(_round_box_outward)]
PageNumber = Annotated[int, Field(ge=1, le=10**6)]


Coordinate = Annotated[float, Field(ge=-(10**6), le=10**6)]


def _normalize_rings(polygon: object) -> object:
    """Convert [x, y, ...] or [[x, y], ...], or a list of either, to a list of flat rings."""
    if not isinstance(polygon, list) or not polygon:
        return polygon
    has_multiple_rings = isinstance(polygon[0], list) and (
        len(polygon[0]) != 2 or isinstance(polygon[0][0], list)
    )
    rings = polygon if has_multiple_rings else [polygon]
    if not all(isinstance(ring, list) for ring in rings):
        return rings
    flat_rings = [
        [value for part in ring for value in (part if isinstance(part, list) else [part])]
        for ring in rings
    ]
    if any(len(ring) % 2 or not ring for ring in flat_rings):
        raise ValueError("must be pairs of x and y")
    return flat_rings


Polygon = Annotated[list[list[Coordinate]], BeforeValidator(_normalize_rings), Field(min_length=1)]


class Rle(RequestModel):
    """COCO run lengths in column-major order, as numbers or as its compressed string."""

    size: tuple[int, int]  # height and width
    counts: list[Annotated[int, Field(ge=0, le=2**40)]] | str


class RegionAnnotation(RequestModel):
    """One region, given by exactly one of `polygon`, `box` and `rle`."""

    polygon: Polygon | None = None
    box: BoxInput | None = None
    rle: Rle | None = None
    relative: bool = False
    """The polygon is in fractions of the image's width and height, as in YOLO."""
    holes: Polygon | None = None
    """Rings that are subtracted from the region, in the same units as `polygon`."""
    label: Label | None = None
    metadata: Metadata = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_single_shape(self) -> Self:
        if [self.polygon, self.box, self.rle].count(None) != 2:
            raise ValueError("give one of polygon, box and rle")
        return self


MaskBackground = Literal["black", "white"]


class MaskClass(RequestModel):
    """One entry of a label map. Its index in the list is its value in an index mask."""

    label: Label | None = None  # None for background and void pixels
    color: int = Field(ge=0, le=0xFFFFFF)  # 0xRRGGBB


class SegmentationOptions(RequestModel):
    """Stored with the image, so that segmentation can be repeated with the same result."""

    pages: list[PageNumber] | None = Field(default=None, min_length=1)
    box: BoxInput | None = None
    outlines: list[RegionAnnotation] | None = Field(default=None, min_length=1)
    size: tuple[int, int] | None = None  # the width and height that the outlines were drawn on
    split: bool = True
    pieces: bool = False
    classes: dict[int, Label] | None = None  # if set, even to {}, mask values are classes
    label_map: list[MaskClass] | None = None  # the classes of a mask's colors
    mask_background: MaskBackground | None = None  # None infers it from the mask
