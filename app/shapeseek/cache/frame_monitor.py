"""The statuses and scores of the frames that this process has classified, by collection."""

import threading
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shapeseek.replies.classification import Status
from shapeseek.storage.repositories.collections import Collection

# Upper bounds. Good frames score from 1 to 3, so the buckets are narrowest there.
SCORE_BUCKETS = 1.0, 1.2, 1.4, 1.6, 1.8, 2.0, 2.2, 2.4, 2.6, 3.0, 3.5, 4.0, 6.0, float("inf")
_WINDOW_SIZE = 200  # pages. A longer window is less noisy, and reports drift later


class FrameSample(NamedTuple):
    model_version: int
    status: Status
    anomaly_score: float
    statistics: Sequence[float]  # the values of `FrameStatistics`


@dataclass
class FrameTotals:
    collection_name: str
    status_counts: Counter[Status] = field(default_factory=Counter)
    bucket_counts: Counter[int] = field(default_factory=Counter)  # by index in `SCORE_BUCKETS`
    score_sum: float = 0


class FrameMonitor:
    """Thread-safe. Nothing is persisted."""

    def __init__(self) -> None:
        self._totals: dict[int, FrameTotals] = {}
        self._windows: dict[int, deque[FrameSample]] = {}
        self._lock = threading.Lock()

    def record_frame(
        self, collection: Collection, status: Status, samples: Sequence[FrameSample]
    ) -> None:
        """`samples` has one item for each page that an anomaly model scored."""
        with self._lock:
            totals = self._totals.setdefault(collection.key, FrameTotals(collection.name))
            totals.status_counts[status] += 1
            for sample in samples:
                totals.bucket_counts[bisect_left(SCORE_BUCKETS, sample.anomaly_score)] += 1
                totals.score_sum += sample.anomaly_score
            self._windows.setdefault(collection.key, deque(maxlen=_WINDOW_SIZE)).extend(samples)

    def list_totals(self) -> list[FrameTotals]:
        """Return copies. A recreated collection replaces the deleted one of the same name."""
        with self._lock:
            totals_by_name = {
                totals.collection_name: replace(
                    totals,
                    status_counts=totals.status_counts.copy(),
                    bucket_counts=totals.bucket_counts.copy(),
                )
                for _, totals in sorted(self._totals.items())
            }
        return list(totals_by_name.values())

    def list_samples(self, collection: Collection, model_version: int) -> list[FrameSample]:
        with self._lock:
            window = self._windows.get(collection.key, ())
            return [sample for sample in window if sample.model_version == model_version]

    def evict_except(self, keys: set[int]) -> None:
        with self._lock:
            for key in self._totals.keys() - keys:
                del self._totals[key]
                del self._windows[key]
