"""The collection settings that an anomaly model is trained with."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from shapeseek.core.types import RequestModel, validate_metadata
from shapeseek.imaging.segmentation_options import BoxInput, RegionAnnotation
from shapeseek.storage.repositories.collections import Collection


def _expand_area(area: object) -> object:
    if isinstance(area, dict):
        return [area]
    if isinstance(area, list) and area and all(isinstance(side, int | float) for side in area):
        return [{"box": area}]
    return area


def _check_area_size(area: list[RegionAnnotation]) -> list[RegionAnnotation]:
    """Every request reads the collection's settings, so they have the size limit of metadata."""
    shapes = [shape.model_dump(mode="json", exclude_defaults=True) for shape in area]
    validate_metadata({"shapes": shapes})
    return area


Area = Annotated[
    list[RegionAnnotation],
    Field(min_length=1),
    BeforeValidator(
        _expand_area, json_schema_input_type=BoxInput | RegionAnnotation | list[RegionAnnotation]
    ),
    AfterValidator(_check_area_size),
]


class InspectionSettings(RequestModel):
    false_reject_rate: float = Field(default=0.01, ge=1e-6, le=0.5)
    """The fraction of good frames that may be rejected. It sets the anomaly model's `threshold`."""
    region_of_interest: Area | None = None
    """The area that the anomaly model inspects: [x, y, width, height], or one or more objects with
    a `polygon`, `box` or `rle`. By default it is the whole frame."""
    ignore_mask: Area | None = None
    """An area that the anomaly model does not inspect, given like `region_of_interest`."""
    min_defect_area: int = Field(default=0, ge=0, le=2**31)
    """The anomaly model ignores a defect whose outline has fewer pixels."""

    def serialize(self) -> dict[str, Any]:
        """Return every inspection setting as JSON, without the default fields of shapes."""
        names = set(InspectionSettings.model_fields)
        changed = self.model_dump(mode="json", include=names, exclude_defaults=True)
        return InspectionSettings().model_dump() | changed


def get_inspection_settings(collection: Collection) -> InspectionSettings:
    return InspectionSettings.model_validate(collection.settings.get("inspection", {}))
