"""Prometheus metrics of this process. No label value contains user input."""

from contextlib import AbstractContextManager

from prometheus_client import Counter, Gauge, Histogram

_LATENCY_BUCKETS = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100

_STAGE_SECONDS = Histogram(
    "shapeseek_stage_seconds", "Time in each stage", ["stage"], buckets=_LATENCY_BUCKETS
)
REQUEST_SECONDS = Histogram(
    "shapeseek_request_seconds", "Time to respond", ["route", "status"], buckets=_LATENCY_BUCKETS
)
ERROR_COUNT = Counter("shapeseek_errors", "Error responses, by error code", ["code"])
QUEUE_DEPTH = Gauge(
    "shapeseek_queue_depth", "Tasks that are waiting or running in this process", ["queue"]
)
WORKERS_REPLACED = Counter(
    "shapeseek_workers_replaced", "Workers that hung, crashed or were killed"
)


def time_stage(name: str) -> AbstractContextManager[object]:
    return _STAGE_SECONDS.labels(name).time()
