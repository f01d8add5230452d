"""The weights of an anomaly model, from a training set."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.imaging.box import Box
from shapeseek.learning.anomaly import (
    MIN_FRAME_COUNT,
    AnomalyModel,
    FrameFeatures,
    GoodFrame,
    LabelledDefect,
    MapFunction,
    compute_patch_coverage,
    train_model,
)
from shapeseek.services.inspection.training_set import DefectExample, LabeledPage, TrainingSet
from shapeseek.storage.repositories.inspection.frame_features import PageKey
from shapeseek.storage.repositories.regions import RegionRecord

type PageFeatures = Mapping[PageKey, FrameFeatures]


class _EncodedExample(NamedTuple):
    regions: Sequence[RegionRecord]
    defect: LabelledDefect


def fit_weights(
    training_set: TrainingSet, features: PageFeatures, map_function: MapFunction = map
) -> dict[str, Array]:
    """Return the arrays of `AnomalyWeights`. Pages without `features` are left out.

    Raises InsufficientFramesError.
    """
    examples = [
        encoded
        for example in training_set.examples
        if (encoded := _encode_example(example, features))
    ]
    arrays = train_model(
        _create_good_frames(training_set.good_pages, features),
        _create_good_frames(training_set.accepted_pages, features),
        [example.defect for example in examples],
        map_function,
    )
    embeddings = []
    region_keys = []
    detector = AnomalyModel(arrays) if examples else None
    for regions, defect in examples:
        assert detector is not None
        score = detector.score_frame(defect.features)
        embeddings.append(detector.embed_defect(score, defect.coverage))
        patch_scores = score.anomaly_map[defect.features.patch_mask]
        # The region that stands for the example among a defect's `neighbours`.
        peaks = [
            patch_scores[_compute_coverage(region, defect.features) > 0].max(initial=0)
            for region in regions
        ]
        region_keys.append(regions[int(np.argmax(peaks))].key)
    return arrays | {
        "example_embeddings": np.array(embeddings, np.float32),
        "example_region_keys": np.array(region_keys, np.int64),
        "trained_image_keys": np.unique([image_key for image_key, _ in features]),
    }


def _create_good_frames(pages: Sequence[LabeledPage], features: PageFeatures) -> list[GoodFrame]:
    encoded_pages = [page for page in pages if page.key in features]
    # A few documents are coils or lots and not parts, and holding one out would leave too little.
    has_parts = len({page.regions[0].group for page in encoded_pages}) >= MIN_FRAME_COUNT
    return [
        GoodFrame(
            str(page.regions[0].key),
            features[page.key],
            page.regions[0].document if has_parts else None,
        )
        for page in encoded_pages
    ]


def _encode_example(example: DefectExample, features: PageFeatures) -> _EncodedExample | None:
    """Return None for an example that is unreadable, or outside the inspected area."""
    if (frame := features.get(example.page.key)) is None:
        return None
    if not example.is_located:
        return _EncodedExample(example.regions, LabelledDefect(frame))
    coverage = _compute_coverage(example.regions[0], frame)
    if not coverage.any():
        return None
    return _EncodedExample(example.regions, LabelledDefect(frame, coverage))


def _compute_coverage(region: RegionRecord, features: FrameFeatures) -> Array:
    """The box suffices, because the patches in it are weighted by their anomaly scores."""
    mask = np.zeros(features.frame_shape, bool)
    mask[Box(*region.box).window] = True
    return compute_patch_coverage(features, mask)
