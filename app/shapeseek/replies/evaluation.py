"""Result types of the cross-validation of an anomaly model."""

from typing import TypedDict

from shapeseek.replies.classification import Status
from shapeseek.replies.search import Place


class HeldOutFrame(Place):
    """A page, decided by a model that was trained without it. `box` is the whole page."""

    is_good: bool  # by its label
    fold: int
    anomaly_score: float  # scaled so that all folds have the same threshold
    status: Status
    predicted: str  # `good_label`, a defect class, "unknown" or "invalid"


class CurvePoint(TypedDict):
    threshold: float
    false_reject_rate: float
    escape_rate: float | None  # None without defective frames


class OperatingPoint(CurvePoint):
    target_rate: float  # a value of the collection setting `false_reject_rate`
    false_reject_count: int
    escape_count: int


class InspectionEvaluation(TypedDict):
    fold_count: int
    good_count: int
    defective_count: int
    skipped_count: int  # frames that are unreadable, or past the memory limit
    auroc: float | None
    operating_point: OperatingPoint  # with the collection's settings
    targets: list[OperatingPoint]  # with other target rates, and without `min_defect_area`
    curve: list[CurvePoint]  # by ascending threshold
    confusion: dict[str, dict[str, int]]  # by label, then by prediction
    frames: list[HeldOutFrame]  # by ascending score
    worst_good: list[HeldOutFrame]  # false rejects first, then the highest scores
    worst_defective: list[HeldOutFrame]  # escapes first, then the lowest scores
