"""Response types of `classify`."""

from typing import Literal, NotRequired, TypedDict

from shapeseek.replies.search import Hit
from shapeseek.replies.warnings import ResponseWarning

type Status = Literal["good", "defective", "invalid", "unknown"]


class Classified(TypedDict):
    """One defect, with its class and the nearest neighbors that voted."""

    page: int
    box: list[int]
    label: str
    confidence: float | None  # None unless it is calibrated, and then `novel` is true
    novel: bool
    novelty: float
    neighbours: list[Hit]
    example: int
    outline: NotRequired[list[list[int]]]
    anomaly_score: NotRequired[float]  # the highest patch score in it
    area: NotRequired[int]  # in pixels


class Verdict(TypedDict):
    """The classification of one frame."""

    status: Status
    defect: bool
    regions: list[Classified]
    model: int
    warnings: list[ResponseWarning]
    anomaly_score: NotRequired[float]
    threshold: NotRequired[float]
    heatmap: NotRequired[str]  # a data URL of a 16-bit PNG
    invalid_reason: NotRequired[str]
    nearest_good: NotRequired[Hit]  # the evidence for a pass
    stored: NotRequired[list[str]]
