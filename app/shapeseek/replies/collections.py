"""Response types of collections."""

from typing import Any, TypedDict

from shapeseek.replies.models import ModelView
from shapeseek.replies.warnings import ResponseWarning


class CollectionView(TypedDict):
    name: str
    profile: str
    descriptors: list[dict[str, Any]]
    created: str
    documents: int
    images: int
    regions: int
    pending: int
    error: str | None
    warnings: list[ResponseWarning]
    model: int
    frozen: bool
    neural: bool
    direction: bool
    good_label: str
    max_unlabelled: int | None
    max_unlabelled_days: float | None
    false_reject_rate: float
    region_of_interest: list[dict[str, Any]] | None
    ignore_mask: list[dict[str, Any]] | None
    min_defect_area: int
    pinned_model: int | None
    anomaly_model: ModelView | None  # the active version, with its calibration
