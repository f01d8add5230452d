"""The result for one input of `classify`, from either the anomaly model or the k-NN vote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shapeseek.cache.frame_monitor import FrameSample
from shapeseek.core.arrays import Array
from shapeseek.imaging.run_length import Runs, find_runs, translate_runs
from shapeseek.learning.anomaly import Outline
from shapeseek.replies import Classified, Hit, ResponseWarning
from shapeseek.replies.classification import Status


class PageScore(NamedTuple):
    anomaly_score: float
    threshold: float
    heatmap: Array | None  # uint16, if it was requested
    invalid_reason: str | None = None
    nearest_good: Hit | None = None
    sample: FrameSample | None = None  # None unless an anomaly model scored the page


@dataclass(frozen=True)
class FrameResult:
    status: Status
    regions: list[Classified]
    model_version: int
    warnings: list[ResponseWarning] = field(default_factory=list)
    scores: Sequence[PageScore] = ()
    outlines: Mapping[int, Sequence[Outline]] = field(default_factory=dict)  # by page

    def encode_detections(self) -> dict[int, list[Runs]]:
        """For `ImageInput`. It loads Numba, which takes a command longer than the inspection."""
        return {
            page: [translate_runs(find_runs(mask), box.x, box.y) for box, mask in outlines]
            for page, outlines in self.outlines.items()
        }


def find_worst_score(scores: Sequence[PageScore]) -> PageScore | None:
    return max(scores, key=lambda score: score.anomaly_score, default=None)
