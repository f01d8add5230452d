"""Response types of drift detection."""

from typing import Literal, TypedDict


class DriftMeasure(TypedDict):
    name: str
    median: float  # of the recent frames
    lower_limit: float  # both limits derive from the good frames
    upper_limit: float
    is_drifting: bool


class DriftReport(TypedDict):
    """The recent frames that one process classified, against the active model's good frames."""

    verdict: Literal["stable", "drifting", "unknown"]
    detail: str
    model: int | None
    frame_count: int
    reject_rate: float | None
    measures: list[DriftMeasure]
