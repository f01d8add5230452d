"""Comparing recent frames with the good frames of the active anomaly model."""

from collections.abc import Sequence

import numpy as np

from shapeseek.cache.frame_monitor import FrameSample
from shapeseek.learning.anomaly import AnomalyModel
from shapeseek.learning.anomaly.preprocessing import FrameStatistics
from shapeseek.replies.monitoring import DriftMeasure, DriftReport
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.inspector import get_active_model

MIN_SAMPLE_COUNT = 20  # with fewer, a short run of defects would move the medians
# The score drifts once half of the frames exceed what this fraction of good frames exceeds.
# That is below the default threshold, so it is reported before most frames are rejected.
_SCORE_TAIL_FRACTION = 0.1
# Margins around the range of the good frames, which is too narrow if there are few of them.
_RELATIVE_MARGIN = 0.05
_ABSOLUTE_MARGINS = FrameStatistics(brightness=0, saturated_fraction=0.01, sharpness=0)


def get_drift_report(service: ServiceContext, name: str) -> DriftReport:
    collection = service.get_collection(name)
    report: DriftReport = {
        "verdict": "unknown",
        "detail": "The collection has no anomaly model.",
        "model": None,
        "frame_count": 0,
        "reject_rate": None,
        "measures": [],
    }
    if (model := get_active_model(service, collection)) is None:
        return report
    version = model.info["version"]
    samples = service.model_cache.anomaly_cache.frame_monitor.list_samples(collection, version)
    report["model"] = version
    report["frame_count"] = len(samples)
    if samples:
        report["reject_rate"] = float(np.mean([sample.status != "good" for sample in samples]))
        report["measures"] = _compute_measures(samples, model.weights.detector)
    if len(samples) < MIN_SAMPLE_COUNT:
        report["detail"] = (
            f"A verdict needs {MIN_SAMPLE_COUNT} frames. This process has classified "
            f"{len(samples)} with model version {version}."
        )
        return report
    subject = f"The last {len(samples)} frames that this process classified"
    if names := [measure["name"] for measure in report["measures"] if measure["is_drifting"]]:
        report["verdict"] = "drifting"
        report["detail"] = f"{subject} differ from the good frames in {', '.join(names)}."
    else:
        report["verdict"] = "stable"
        report["detail"] = f"{subject} are within the range of the good frames."
    return report


def _compute_measures(samples: Sequence[FrameSample], detector: AnomalyModel) -> list[DriftMeasure]:
    """Medians ignore a minority of defective frames."""
    score_median = np.median([sample.anomaly_score for sample in samples])
    score_limit = detector.calibrate_threshold(_SCORE_TAIL_FRACTION).threshold
    medians = np.median([sample.statistics for sample in samples], axis=0)
    minimums, maximums = detector.limits
    lower_limits = np.maximum(minimums * (1 - _RELATIVE_MARGIN) - _ABSOLUTE_MARGINS, 0)
    upper_limits = maximums * (1 + _RELATIVE_MARGIN) + _ABSOLUTE_MARGINS
    rows = zip(FrameStatistics._fields, medians, lower_limits, upper_limits, strict=True)
    return [
        {
            "name": name,
            "median": float(median),
            "lower_limit": float(lower_limit),
            "upper_limit": float(upper_limit),
            "is_drifting": not lower_limit <= median <= upper_limit,
        }
        for name, median, lower_limit, upper_limit in [
            ("anomaly_score", score_median, 0, score_limit),
            *rows,
        ]
    ]
