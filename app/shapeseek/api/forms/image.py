"""The form fields that carry one image and its segmentation options."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from shapeseek.api.forms.fields import AS_JSON, AS_NUMBERS, Upload
from shapeseek.core.types import Label, RequestModel
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.segmentation_options import (
    BoxInput,
    MaskBackground,
    PageNumber,
    Polygon,
    RegionAnnotation,
    Rle,
    SegmentationOptions,
)


class ImageInputForm(RequestModel):
    image: Upload
    """The image or PDF. Its type comes from its content."""
    mask: Upload | None = None
    """An image of the same size, white on the foreground."""
    pages: Annotated[list[PageNumber] | None, AS_NUMBERS] = Field(default=None, min_length=1)
    """Only these pages, as in 2,3."""
    box: Annotated[BoxInput | None, AS_NUMBERS] = None
    """Only this rectangle, as x,y,width,height."""

    polygon: Annotated[Polygon | None, AS_NUMBERS] = None
    """Instead of a mask: x,y,x,y,..., or COCO's list of such rings."""
    rle: Annotated[Rle | None, AS_JSON] = None
    """Instead of a mask: COCO run lengths, as JSON."""
    outlines: Annotated[list[RegionAnnotation] | None, AS_JSON] = Field(default=None, min_length=1)
    """A region for each of these JSON objects: a `polygon`, `box` or `rle`, and its `label`."""
    split: bool = True
    """Detect the figures on each page. With false, each page is one region."""
    pieces: bool = False
    """A region for each connected component of the mask."""
    classes: Annotated[dict[int, Label] | None, AS_JSON] = None
    """The labels of a class-index mask's values, as JSON."""
    mask_background: MaskBackground | None = None
    """The mask's background color. By default it is inferred from the mask."""

    @model_validator(mode="after")
    def _check_single_mask_source(self) -> Self:
        if [self.mask, self.polygon, self.rle, self.outlines].count(None) < 3:
            raise ValueError("give only one of mask, polygon, rle and outlines")
        return self

    @property
    def image_input(self) -> ImageInput:
        options = {name: getattr(self, name, None) for name in SegmentationOptions.model_fields}
        if self.polygon or self.rle:
            options["outlines"] = [RegionAnnotation(polygon=self.polygon, rle=self.rle)]
        return ImageInput(self.image, self.mask, SegmentationOptions.model_validate(options))
