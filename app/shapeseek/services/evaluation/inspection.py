"""False rejects against escapes, from the held-out frames of an inspection collection."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from shapeseek.core.errors import InvalidInputError, ModelUnavailableError
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.replies.evaluation import (
    CurvePoint,
    HeldOutFrame,
    InspectionEvaluation,
    OperatingPoint,
)
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.evaluation.held_out_frames import FoldResult, cross_validate_model
from shapeseek.services.inspection.settings import get_inspection_settings
from shapeseek.services.inspection.state import find_encoder_spec
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.collections import Collection

_TARGET_RATES = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2
_WORST_FRAME_COUNT = 8


def require_encoder_spec(collection: Collection) -> DescriptorSpec:
    if spec := find_encoder_spec(collection):
        return spec
    message = f"Collection {collection.name!r} has no anomaly model to evaluate."
    hint = "It needs the profile `defects`, `neural`, and good frames."
    raise InvalidInputError("invalid-request", message, hint)


def evaluate_inspection(
    service: ServiceContext, collection: Collection, progress: JobProgress
) -> InspectionEvaluation:
    target_rate = get_inspection_settings(collection).false_reject_rate
    rates = sorted({target_rate, *_TARGET_RATES})
    spec = require_encoder_spec(collection)
    try:
        folds, skipped_count = cross_validate_model(service, collection, spec, rates, progress)
    except ModelUnavailableError as error:  # the job would be retried while its caller waits
        raise InvalidInputError(
            error.code, error.cause, "Run `shapeseek models download`."
        ) from None
    return summarize_folds(folds, target_rate, skipped_count)


def summarize_folds(
    folds: Sequence[FoldResult], target_rate: float, skipped_count: int
) -> InspectionEvaluation:
    """Each fold's scores are scaled to the mean threshold, so that one threshold decides all."""
    threshold = float(np.mean([fold.thresholds[target_rate] for fold in folds]))
    frames: list[HeldOutFrame] = [
        {
            **frame,
            "anomaly_score": frame["anomaly_score"] / fold.thresholds[target_rate] * threshold,
        }
        for fold in folds
        for frame in fold.frames
    ]
    frames.sort(key=lambda frame: frame["anomaly_score"])
    by_severity = sorted(frames, key=lambda frame: frame["status"] != "good")
    good = [frame for frame in by_severity if frame["is_good"]]
    defective = [frame for frame in by_severity if not frame["is_good"]]
    confusion = defaultdict[str, Counter[str]](Counter)
    for frame in good + defective:
        confusion[str(frame["label"])][frame["predicted"]] += 1
    is_rejected = [frame["status"] != "good" for frame in frames]
    return {
        "fold_count": len(folds),
        "good_count": len(good),
        "defective_count": len(defective),
        "skipped_count": skipped_count,
        "auroc": _compute_auroc(good, defective),
        "operating_point": _count_errors(frames, is_rejected, target_rate, threshold),
        "targets": [
            _evaluate_target(folds, frames, rate, target_rate, threshold)
            for rate in folds[0].thresholds
        ],
        "curve": _compute_curve(frames),
        "confusion": {label: dict(counts) for label, counts in confusion.items()},
        "frames": frames,
        "worst_good": good[::-1][:_WORST_FRAME_COUNT],
        "worst_defective": defective[:_WORST_FRAME_COUNT],
    }


def _apply_threshold(frames: Sequence[HeldOutFrame], threshold: float) -> list[bool]:
    return [frame["anomaly_score"] > threshold or frame["status"] == "invalid" for frame in frames]


def _count_errors(
    frames: Sequence[HeldOutFrame], is_rejected: Sequence[bool], rate: float, threshold: float
) -> OperatingPoint:
    counts = Counter(zip((frame["is_good"] for frame in frames), is_rejected, strict=True))
    false_reject_count = counts[True, True]
    escape_count = counts[False, False]
    good_count = false_reject_count + counts[True, False]
    defective_count = escape_count + counts[False, True]
    return {
        "target_rate": rate,
        "threshold": threshold,
        "false_reject_count": false_reject_count,
        "escape_count": escape_count,
        "false_reject_rate": false_reject_count / max(good_count, 1),
        "escape_rate": escape_count / defective_count if defective_count else None,
    }


def _evaluate_target(
    folds: Sequence[FoldResult],
    frames: Sequence[HeldOutFrame],
    rate: float,
    current_rate: float,
    current_threshold: float,
) -> OperatingPoint:
    ratios = [fold.thresholds[rate] / fold.thresholds[current_rate] for fold in folds]
    threshold = current_threshold * float(np.mean(ratios))
    return _count_errors(frames, _apply_threshold(frames, threshold), rate, threshold)


def _compute_curve(frames: Sequence[HeldOutFrame]) -> list[CurvePoint]:
    """One point for each distinct score. Its rates hold up to the next point's threshold."""
    curve: list[CurvePoint] = []
    for threshold in sorted({0.0, *(frame["anomaly_score"] for frame in frames)}):
        point = _count_errors(frames, _apply_threshold(frames, threshold), 0, threshold)
        curve.append(
            {
                "threshold": threshold,
                "false_reject_rate": point["false_reject_rate"],
                "escape_rate": point["escape_rate"],
            }
        )
    return curve


def _compute_auroc(good: Sequence[HeldOutFrame], defective: Sequence[HeldOutFrame]) -> float | None:
    """The probability that a defective frame scores higher than a good one. A tie counts half."""
    if not good or not defective:
        return None
    differences = np.subtract.outer(
        [frame["anomaly_score"] for frame in defective], [frame["anomaly_score"] for frame in good]
    )
    return float((np.sign(differences).mean() + 1) / 2)
