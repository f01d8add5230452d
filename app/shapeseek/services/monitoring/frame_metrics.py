"""Prometheus metrics of the frames that this process has classified."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from shapeseek.cache.frame_monitor import SCORE_BUCKETS
from shapeseek.replies.classification import Status
from shapeseek.services.context.service_context import ServiceContext


class FrameCollector(Collector):
    """It reads no database, so it also works during an outage."""

    def __init__(self, service: ServiceContext) -> None:
        self._monitor = service.model_cache.anomaly_cache.frame_monitor

    def collect(self) -> Iterator[Metric]:
        frames = CounterMetricFamily(
            "shapeseek_frames", "Classified uploads, by status", labels=["collection", "status"]
        )
        scores = HistogramMetricFamily(
            "shapeseek_anomaly_score", "Anomaly scores of classified pages", labels=["collection"]
        )
        bounds = [floatToGoString(bound) for bound in SCORE_BUCKETS]  # type: ignore[no-untyped-call]
        for totals in self._monitor.list_totals():
            # Zeros are exported too: `increase` misses the first count of a new series.
            for status in get_args(Status.__value__):
                frames.add_metric([totals.collection_name, status], totals.status_counts[status])
            counts = accumulate(totals.bucket_counts[index] for index in range(len(bounds)))
            buckets = list(zip(bounds, counts, strict=True))
            scores.add_metric([totals.collection_name], buckets, totals.score_sum)
        yield frames
        yield scores
