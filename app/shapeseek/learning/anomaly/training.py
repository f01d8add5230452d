"""An anomaly model, as named arrays, from the features of good frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.anomaly import embedding, memory_bank
from shapeseek.learning.anomaly.encoding import FrameFeatures, MapFunction, compute_norms
from shapeseek.learning.anomaly.grouping import assign_groups
from shapeseek.learning.anomaly.memory_bank import MemoryBank, PatchScorer
from shapeseek.learning.anomaly.threshold import pool_scores
from shapeseek.learning.anomaly.validity import compute_limits

MIN_FRAME_COUNT = 5
MAX_FRAME_COUNT = 400  # further good frames are not used. It bounds training time and memory
MAX_DEFECT_COUNT = 256
_MIN_GROUP_COUNT = 2
_BANK_SIZE = 4096  # patches. Search time is proportional to it
_MAX_EXCEPTION_COUNT = 8192  # patches
_FOLD_COUNT = 4
_EPSILON = 1e-6


class InsufficientFramesError(ValueError):
    pass


class GoodFrame(NamedTuple):
    key: str  # returned as `nearest_key`. It has no influence on any score
    features: FrameFeatures
    group_id: str | None = None  # equal for frames of one physical part


class LabelledDefect(NamedTuple):
    features: FrameFeatures
    coverage: Array | None = None  # from `compute_patch_coverage`; None without a mask


def train_model(
    good_frames: Sequence[GoodFrame],
    accepted_frames: Sequence[GoodFrame] = (),
    defects: Sequence[LabelledDefect] = (),
    map_function: MapFunction = map,
) -> dict[str, Array]:
    """The arrays of an `AnomalyModel`. The order of the arguments' items has no influence.

    `accepted_frames` are false rejects that an operator marked as good. They pass afterwards.
    They were selected for their high scores, so they are left out of the calibration.
    """
    frames = _sort_distinct_frames(good_frames)[:MAX_FRAME_COUNT]
    groups = _group_frames(frames)
    features = [frame.features for frame in frames]
    patches, patch_groups = _sample_patches(features, groups)
    stored_patches = patches.astype(np.float16)
    projection = memory_bank.fit_projection(patches)
    bank = MemoryBank(stored_patches, projection)
    scorer, fold_whitenings = _fit_scorer(bank, patch_groups, map_function)
    scorer = scorer._replace(defect_directions=_fit_defect_directions(bank, scorer, defects))

    def score_held_out(index: int) -> Array:
        group = groups[index]
        patches = features[index].get_unit_patches()
        fold_scorer = scorer._replace(whitening=fold_whitenings[group % _FOLD_COUNT])
        return fold_scorer.compute_scores(bank.compute_residuals(patches, patch_groups == group))

    held_out_maps = list(map_function(score_held_out, range(len(features))))
    held_out_scores = np.array([pool_scores(scores) for scores in held_out_maps])

    accepted = _sort_distinct_frames(accepted_frames)
    accepted_maps = [
        scorer.compute_scores(bank.compute_residuals(frame.features.get_unit_patches()))
        for frame in accepted
    ]
    known = [frame.features for frame in accepted + frames]
    level = float(np.median(held_out_scores))
    return scorer._asdict() | {
        "bank": stored_patches,
        "projection": projection,
        "exceptions": _select_exceptions(known, accepted_maps + held_out_maps, level),
        "held_out_scores": held_out_scores,
        "group_count": np.array(groups.max() + 1),
        "limits": compute_limits(np.stack([frame.statistics for frame in known])),
        "frame_keys": np.array([frame.key for frame in accepted + frames]),
        "thumbnails": np.stack([frame.thumbnail for frame in known]),
    }


def _sort_distinct_frames(frames: Sequence[GoodFrame]) -> list[GoodFrame]:
    """By content digest, so that any prefix is a uniform sample."""
    ordered = sorted(frames, key=lambda frame: (frame.group_id or "", frame.key))
    by_digest = {frame.features.compute_digest(): frame for frame in ordered}
    return [by_digest[digest] for digest in sorted(by_digest)]


def _group_frames(frames: Sequence[GoodFrame]) -> Array:
    if len(frames) < MIN_FRAME_COUNT:
        raise InsufficientFramesError(
            f"Training needs {MIN_FRAME_COUNT} distinct good frames, got {len(frames)}."
        )
    thumbnails = np.stack([frame.features.thumbnail for frame in frames])
    groups = assign_groups(thumbnails, [frame.group_id for frame in frames])
    if groups.max() + 1 < _MIN_GROUP_COUNT:
        raise InsufficientFramesError(
            f"Calibration needs good frames of {_MIN_GROUP_COUNT} different parts, but all "
            f"{len(frames)} frames are near-duplicates or share one group."
        )
    return groups


def _sample_patches(frames: Sequence[FrameFeatures], groups: Array) -> tuple[Array, Array]:
    """An equal share of random patches from each frame, and the group of each patch."""
    generator = np.random.default_rng(0)
    quota = _BANK_SIZE // len(frames)
    samples = [
        frame.get_unit_patches(generator.permutation(len(frame.patches))[:quota])
        for frame in frames
    ]
    return np.concatenate(samples), np.repeat(groups, [len(sample) for sample in samples])


def _fit_scorer(
    bank: MemoryBank, patch_groups: Array, map_function: MapFunction
) -> tuple[PatchScorer, list[Array]]:
    """The scorer, and for each fold a whitening that was fitted without it."""
    residuals = np.empty_like(bank.patches)
    for group in np.unique(patch_groups):
        is_member = patch_groups == group
        residuals[is_member] = bank.compute_residuals(bank.patches[is_member], is_member).vectors
    fold_masks = [patch_groups % _FOLD_COUNT == fold for fold in range(_FOLD_COUNT)]
    scatters = [memory_bank.compute_scatter(residuals[mask]) for mask in fold_masks]
    total_scatter = np.sum(scatters, axis=0)
    fitted_scatters = [total_scatter, *(total_scatter - scatter for scatter in scatters)]
    total_whitening, *fold_whitenings = map_function(memory_bank.fit_whitening, fitted_scatters)
    distances = np.empty(residuals.shape[:2], np.float32)
    for mask, whitening in zip(fold_masks, fold_whitenings, strict=True):
        distances[mask] = compute_norms(memory_bank.whiten(residuals[mask], whitening))
    scorer = PatchScorer(
        whitening=total_whitening,
        distance_scales=compute_norms(residuals).mean(axis=0) + _EPSILON,
        # The geometric mean of the local and the global scale: either alone detects less.
        whitened_scales=np.sqrt(distances * distances.mean(axis=0)) + _EPSILON,
        defect_directions=np.empty((0, residuals[0].size), np.float32),
    )
    return scorer, fold_whitenings


def _fit_defect_directions(
    bank: MemoryBank, scorer: PatchScorer, defects: Sequence[LabelledDefect]
) -> Array:
    def get_sort_key(defect: LabelledDefect) -> tuple[bytes, bytes]:
        coverage = b"" if defect.coverage is None else defect.coverage.tobytes()
        return defect.features.compute_digest(), coverage

    directions = [scorer.defect_directions]
    for defect in sorted(defects, key=get_sort_key)[:MAX_DEFECT_COUNT]:
        residuals = bank.compute_residuals(defect.features.get_unit_patches())
        weights = embedding.compute_weights(scorer.compute_scores(residuals), defect.coverage)
        directions.append(embedding.embed_residuals(residuals.vectors, weights, scorer.whitening))
    return np.vstack(directions)


def _select_exceptions(
    frames: Sequence[FrameFeatures], maps: Sequence[Array], level: float
) -> Array:
    """The good patches that score above `level`. Past the limit, the highest are kept."""
    scores = np.concatenate(maps)
    if len(scores) > _MAX_EXCEPTION_COUNT:
        level = max(level, np.sort(scores)[-_MAX_EXCEPTION_COUNT - 1])
    patches = [
        frame.get_unit_patches(patch_scores > level)
        for frame, patch_scores in zip(frames, maps, strict=True)
    ]
    return np.concatenate(patches).astype(np.float16)
