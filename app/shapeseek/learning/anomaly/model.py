"""A trained anomaly model, and its result for one frame."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.anomaly import embedding, outlines
from shapeseek.learning.anomaly.encoding import FrameFeatures, compute_norms
from shapeseek.learning.anomaly.memory_bank import MemoryBank, PatchScorer
from shapeseek.learning.anomaly.outlines import Outline
from shapeseek.learning.anomaly.preprocessing import FrameStatistics, PreparedFrame
from shapeseek.learning.anomaly.threshold import Calibration, calibrate_threshold, pool_scores
from shapeseek.learning.anomaly.validity import InvalidReason, find_capture_fault

MAX_DEFECT_COUNT_PER_FRAME = 16
# Of the patches, above the score of a typical good frame. Lower calls large defects invalid.
_UNRECOGNIZED_FRACTION = 0.5


class FrameScore(NamedTuple):
    anomaly_score: float
    anomaly_map: Array  # rows x columns of patches. A typical good patch scores about 1
    invalid_reason: InvalidReason | None
    nearest_key: str  # of the most similar good frame
    nearest_similarity: float  # the correlation of their thumbnails
    features: FrameFeatures
    residuals: Array  # patches x blocks x width


class Defect(NamedTuple):
    outline: Outline
    score: float  # the peak of the anomaly map
    embedding: Array


class AnomalyModel:
    """Immutable, so threads can share one. `arrays` is the result of `train_model`."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._bank = MemoryBank(arrays["bank"], arrays["projection"])
        self._exceptions = MemoryBank(arrays["exceptions"], arrays["projection"])
        self._scorer = PatchScorer(*(arrays[name] for name in PatchScorer._fields))
        self.limits = arrays["limits"]
        self._frame_keys = arrays["frame_keys"]
        self._thumbnails = arrays["thumbnails"]
        self._group_count = int(arrays["group_count"])
        self.held_out_scores = arrays["held_out_scores"]
        self._typical_score = float(np.median(self.held_out_scores))

    def calibrate_threshold(self, false_reject_rate: float) -> Calibration:
        return calibrate_threshold(self.held_out_scores, self._group_count, false_reject_rate)

    def score_frame(self, features: FrameFeatures) -> FrameScore:
        patches = features.get_unit_patches()
        residuals = self._bank.compute_residuals(patches)
        scores = self._scorer.compute_scores(residuals)
        self._apply_exceptions(patches, residuals.vectors, scores)
        invalid_reason = find_capture_fault(FrameStatistics(*features.statistics), self.limits)
        if not invalid_reason and np.mean(scores > self._typical_score) > _UNRECOGNIZED_FRACTION:
            invalid_reason = InvalidReason.UNRECOGNIZED
        similarities = self._thumbnails @ features.thumbnail
        return FrameScore(
            pool_scores(scores),
            features.build_map(scores),
            invalid_reason,
            str(self._frame_keys[similarities.argmax()]),
            float(similarities.max()),
            features,
            residuals.vectors,
        )

    def find_defects(
        self, frame: PreparedFrame, score: FrameScore, threshold: float, min_area: int = 0
    ) -> list[Defect]:
        """Most anomalous first. `min_area` is in pixels of the frame.

        Empty if the frame passes: `anomaly_score` is at most `threshold`, or every defect is
        smaller than `min_area`. An invalid frame has one defect that covers all inspected pixels.
        """
        if score.invalid_reason:
            outline = outlines.get_inspected_outline(frame)
            return [Defect(outline, float(score.anomaly_map.max()), self.embed_defect(score))]
        if score.anomaly_score <= threshold:
            return []
        patch_mask = score.features.patch_mask
        normal_score = min(float(np.median(score.anomaly_map[patch_mask])), threshold)
        components = outlines.find_components(score.anomaly_map, threshold, normal_score)
        candidates = ((mask, outlines.refine_outline(frame, mask)) for mask in components)
        defects = (
            Defect(
                outline,
                float(score.anomaly_map[component].max()),
                self.embed_defect(score, component[patch_mask]),
            )
            for component, outline in candidates
            if outline.mask.sum() >= min_area
        )
        return list(itertools.islice(defects, MAX_DEFECT_COUNT_PER_FRAME))

    def embed_defect(self, score: FrameScore, coverage: Array | None = None) -> Array:
        """A unit vector, comparable only with others of this model.

        `coverage` is from `compute_patch_coverage`. Without it, the most anomalous patches count.
        """
        weights = embedding.compute_weights(score.anomaly_map[score.features.patch_mask], coverage)
        return embedding.embed_residuals(score.residuals, weights, self._scorer.whitening)

    def _apply_exceptions(self, patches: Array, residuals: Array, scores: Array) -> None:
        """Reduce `scores` where a rare good patch is nearer than the bank's patches are."""
        is_suspect = scores > self._typical_score
        if is_suspect.any() and len(self._exceptions.patches):
            nearest = self._exceptions.compute_residuals(patches[is_suspect], neighbor_count=1)
            bank_distances = compute_norms(residuals[is_suspect]).mean(axis=1)
            ratios = compute_norms(nearest.vectors).mean(axis=1) / bank_distances
            reduced = scores[is_suspect] * np.minimum(ratios, 1)
            scores[is_suspect] = np.maximum(reduced, self._typical_score)
