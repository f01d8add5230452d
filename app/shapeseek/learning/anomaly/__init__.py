"""Anomaly detection learned from good frames: patch features against a memory bank.

For every frame::

    frame = prepare_frame(image, region_of_interest, ignore_mask)  # needs no model; picklable
    features = encode_frame(frame, encoder)

`features.to_arrays()` and `FrameFeatures.from_arrays` cache it (about 0.4 MB). Key the cache by the
image, the two masks, the encoder and `FEATURE_VERSION`.

Training needs `MIN_FRAME_COUNT` distinct good frames, or raises `InsufficientFramesError`. It uses
at most `MAX_FRAME_COUNT` good frames and `MAX_DEFECT_COUNT` defects, so a caller with more should
encode only a sample, such as those with the lowest content digests::

    arrays = train_model(
        [GoodFrame(key, features, group_id), ...],
        accepted_frames=[GoodFrame(key, features), ...],  # false rejects marked as good
        defects=[LabelledDefect(features, compute_patch_coverage(features, mask)), ...],
    )
    model = AnomalyModel(arrays)  # `arrays` can be stored with `np.savez`, without pickle

Inspection::

    threshold = model.calibrate_threshold(false_reject_rate).threshold  # see `Calibration`
    score = model.score_frame(features)  # anomaly_score, invalid_reason, nearest_key
    defects = model.find_defects(frame, score, threshold, min_area)  # empty only for a pass
    heatmap = render_heatmap(frame, score)

Classification: embed each labelled example with `model.embed_defect(model.score_frame(features),
coverage)`, once for each model. `classifier.DefectClassifier` votes among them on a
`Defect.embedding`.
"""

from shapeseek.learning.anomaly.embedding import compute_patch_coverage
from shapeseek.learning.anomaly.encoding import (
    DEPTHS,
    FEATURE_VERSION,
    FrameFeatures,
    MapFunction,
    PatchEncoder,
    encode_frame,
)
from shapeseek.learning.anomaly.heatmap import render_heatmap
from shapeseek.learning.anomaly.model import AnomalyModel, Defect, FrameScore
from shapeseek.learning.anomaly.outlines import Outline
from shapeseek.learning.anomaly.preprocessing import EmptyAreaError, PreparedFrame, prepare_frame
from shapeseek.learning.anomaly.threshold import Calibration
from shapeseek.learning.anomaly.training import (
    MAX_DEFECT_COUNT,
    MAX_FRAME_COUNT,
    MIN_FRAME_COUNT,
    GoodFrame,
    InsufficientFramesError,
    LabelledDefect,
    train_model,
)
from shapeseek.learning.anomaly.validity import InvalidReason

__all__ = [
    "DEPTHS",
    "FEATURE_VERSION",
    "MAX_DEFECT_COUNT",
    "MAX_FRAME_COUNT",
    "MIN_FRAME_COUNT",
    "AnomalyModel",
    "Calibration",
    "Defect",
    "EmptyAreaError",
    "FrameFeatures",
    "FrameScore",
    "GoodFrame",
    "InsufficientFramesError",
    "InvalidReason",
    "LabelledDefect",
    "MapFunction",
    "Outline",
    "PatchEncoder",
    "PreparedFrame",
    "compute_patch_coverage",
    "encode_frame",
    "prepare_frame",
    "render_heatmap",
    "train_model",
]
