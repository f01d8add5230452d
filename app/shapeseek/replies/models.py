"""Response types of anomaly model versions."""

from typing import Any, TypedDict

from shapeseek.replies.classification import Status


class CalibrationView(TypedDict):
    """How `threshold` performs on good frames, each scored without itself and its duplicates."""

    threshold: float
    frame_count: int
    group_count: int  # the independent frames among them
    held_out_reject_rate: float
    max_false_reject_rate: float  # what that many frames can promise, with 95% confidence
    is_extrapolated: bool  # there are too few frames to observe `false_reject_rate`
    held_out_scores: list[float]  # ascending


class ModelView(TypedDict):
    """One immutable version of a collection's anomaly model."""

    version: int
    created: str
    active: bool
    pinned: bool
    settings: dict[str, Any]  # the inspection settings that it was trained with
    calibration: CalibrationView
    accepted_frame_count: int  # false rejects that were labeled good
    classes: dict[str, int]  # the number of examples of each defect class


class FrameDecision(TypedDict):
    status: Status
    anomaly_score: float
    label: str | None  # of the most anomalous defect
    trained: bool  # the version was trained on this frame


class ComparedFrame(TypedDict):
    id: str
    page: int
    labels: list[str]
    decisions: list[FrameDecision]  # one for each version


class ModelErrors(TypedDict):
    version: int
    false_reject_count: int
    escape_count: int
    correct_class_count: int
    trained_count: int  # the compared frames that it was trained on


class ModelComparison(TypedDict):
    good_count: int
    defective_count: int
    skipped_count: int  # unreadable frames
    models: list[ModelErrors]
    disagreements: list[ComparedFrame]
