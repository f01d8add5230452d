"""The anomaly model on synthetic textures, with an encoder of pixel statistics."""

import io
from statistics import NormalDist
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from shapeseek.learning import anomaly
from shapeseek.learning.anomaly import InvalidReason, grouping, preprocessing, threshold
from shapeseek.learning.anomaly.outlines import find_components

SIDE = 266
SPOT = np.s_[100:120, 180:200]
OTHER_SPOT = np.s_[200:220, 40:60]


class QuantileEncoder:
    def encode_patches(self, image, grid_shape):
        gray = preprocessing.convert_to_gray(image)
        patches = gray.reshape(grid_shape[0], 14, grid_shape[1], 14).swapaxes(1, 2)
        quantiles = np.sort(patches.reshape(-1, 196))[:, 8::16].astype(np.float32)
        features = np.pad(quantiles - 115, ((0, 0), (0, 1)), constant_values=200)
        return [features] * len(anomaly.DEPTHS)


def make_texture(seed, shape=(SIDE, SIDE)):
    noise = np.random.default_rng(seed).normal(0, 60, shape)
    return np.clip(110 + cv2.GaussianBlur(noise, (0, 0), 1.2), 0, 255).astype(np.uint8)


def make_defective(seed, gray_level=10):
    image = make_texture(seed)
    image[SPOT] = gray_level
    return image


def encode(image, **masks):
    return anomaly.encode_frame(anomaly.prepare_frame(image, **masks), QuantileEncoder())


def inspect(model, image, min_area=0):
    frame = anomaly.prepare_frame(image)
    score = model.score_frame(encode(image))
    limit = model.calibrate_threshold(0.01).threshold
    defects = model.find_defects(frame, score, limit, min_area)
    return SimpleNamespace(frame=frame, score=score, defects=defects)


@pytest.fixture(scope="module")
def good_frames():
    return [anomaly.GoodFrame(f"frame-{seed}", encode(make_texture(seed))) for seed in range(10)]


@pytest.fixture(scope="module")
def arrays(good_frames):
    return anomaly.train_model(good_frames)


@pytest.fixture(scope="module")
def model(arrays):
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    stream.seek(0)
    return anomaly.AnomalyModel(np.load(stream))


@pytest.mark.parametrize("gain", [0.6, 1, 1.4])
def test_find_defects_good_frame_at_any_exposure_is_empty(model, gain):
    assert inspect(model, (make_texture(100) * gain).astype(np.uint8)).defects == []


def test_find_defects_dark_spot_has_tight_outline(model):
    [defect] = inspect(model, make_defective(100)).defects
    assert defect.outline.box == pytest.approx((180, 100, 20, 20), abs=2)
    assert defect.outline.mask.mean() > 0.9


def test_frame_features_store_box_as_top_left_bottom_right():
    region_of_interest = np.zeros((SIDE, SIDE), bool)
    region_of_interest[10:150, 30:250] = True
    stored = encode(make_texture(0), region_of_interest=region_of_interest).to_arrays()
    assert stored["box"].tolist() == [10, 30, 150, 250]
    assert anomaly.FrameFeatures.from_arrays(stored).box == (30, 10, 220, 140)


def test_find_defects_two_spots_are_ordered_by_score(model):
    image = make_defective(100)
    image[OTHER_SPOT] = 60
    first, second = inspect(model, image).defects
    assert first.outline.box.x == pytest.approx(180, abs=2)
    assert second.score < first.score


def test_find_components_peaks_joined_above_threshold_are_separate():
    anomaly_map = np.array([[1, 3, 10, 4, 3, 3, 9, 9, 3, 1]], np.float32)
    components = find_components(anomaly_map, threshold=2, normal_score=1)
    assert [np.flatnonzero(component).tolist() for component in components] == [[2], [6, 7]]


def test_find_defects_spot_below_min_area_is_dropped(model):
    assert inspect(model, make_defective(100), min_area=1000).defects == []


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (np.zeros((SIDE, SIDE), np.uint8), InvalidReason.UNDEREXPOSED),
        (np.full((SIDE, SIDE), 255, np.uint8), InvalidReason.OVEREXPOSED),
        (cv2.GaussianBlur(make_texture(100), (0, 0), 6), InvalidReason.BLURRED),
        (
            np.random.default_rng(0).integers(250, size=(SIDE, SIDE), dtype="u1"),
            InvalidReason.NOISY,
        ),
        (
            make_texture(100) // 2 + np.uint8(120) * (np.arange(SIDE) < SIDE // 2),
            InvalidReason.UNRECOGNIZED,
        ),
    ],
)
def test_score_frame_unusable_frame_is_invalid(model, image, expected):
    result = inspect(model, image, min_area=10**9)
    assert result.score.invalid_reason == expected
    assert len(result.defects) == 1


def test_score_frame_reference_frame_is_its_own_nearest(model):
    assert inspect(model, make_texture(3)).score.nearest_key == "frame-3"


def test_render_heatmap_spot_is_the_peak(model):
    result = inspect(model, make_defective(100))
    heatmap = anomaly.render_heatmap(result.frame, result.score)
    peak = np.array(np.unravel_index(heatmap.argmax(), heatmap.shape)) * SIDE / len(heatmap)
    assert heatmap.dtype == np.uint16
    assert peak == pytest.approx([110, 190], abs=10)


def test_find_defects_with_region_of_interest_uses_frame_coordinates(model):
    image = np.pad(make_defective(100), ((50, 10), (30, 0)))
    frame = anomaly.prepare_frame(image, region_of_interest=image > 0)
    score = model.score_frame(anomaly.encode_frame(frame, QuantileEncoder()))
    [defect] = model.find_defects(frame, score, model.calibrate_threshold(0.01).threshold)
    assert defect.outline.box == pytest.approx((210, 150, 20, 20), abs=2)
    assert not anomaly.render_heatmap(frame, score)[:30].any()


def test_encode_frame_ignored_pixels_have_no_influence():
    ignore_mask = np.zeros((SIDE, SIDE), bool)
    ignore_mask[SPOT] = True
    expected = encode(make_texture(1), ignore_mask=ignore_mask)
    actual = encode(make_defective(1), ignore_mask=ignore_mask)
    np.testing.assert_array_equal(actual.patches, expected.patches)


def test_encode_frame_tiled_strip_keeps_patch_positions(model):
    image = make_texture(100, (112, 2800))
    image[28:42, 2100:2114] = 10
    anomaly_map = model.score_frame(encode(image)).anomaly_map
    assert np.unravel_index(anomaly_map.argmax(), anomaly_map.shape) == (2, 150)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90000), (90000, 3), (9000, 9000)])
def test_select_grid_shape_extreme_frame_is_bounded(shape):
    row_count, column_count = preprocessing.select_grid_shape(shape)
    assert min(row_count, column_count) >= 8
    assert row_count * column_count <= preprocessing.MAX_PATCH_COUNT


def test_prepare_frame_everything_ignored_raises():
    with pytest.raises(ValueError, match="no pixel to inspect"):
        anomaly.prepare_frame(make_texture(0), ignore_mask=np.ones((4, 4), bool))


def test_train_model_reversed_order_gives_equal_arrays(good_frames, arrays):
    np.testing.assert_equal(anomaly.train_model(good_frames[::-1]), arrays)


def test_train_model_copies_of_one_frame_raise(good_frames):
    with pytest.raises(anomaly.InsufficientFramesError, match="got 1"):
        anomaly.train_model(good_frames[:1] * 9)


def test_train_model_single_group_raises(good_frames):
    with pytest.raises(anomaly.InsufficientFramesError, match="one group"):
        anomaly.train_model([frame._replace(group_id="part") for frame in good_frames])


def test_train_model_five_frames_in_two_groups_detects_spot(good_frames):
    frames = [
        frame._replace(group_id=group_id)
        for frame, group_id in zip(good_frames, "aaabb", strict=False)
    ]
    model = anomaly.AnomalyModel(anomaly.train_model(frames))
    assert inspect(model, make_texture(100)).defects == []
    assert len(inspect(model, make_defective(100)).defects) == 1


def test_train_model_accepted_frame_passes_and_other_defects_fail(good_frames, model):
    accepted = anomaly.GoodFrame("accepted", encode(make_defective(100)))
    retrained = anomaly.AnomalyModel(anomaly.train_model(good_frames, [accepted]))
    assert inspect(retrained, make_defective(100)).defects == []
    assert len(inspect(retrained, make_defective(101, gray_level=240)).defects) == 1
    assert retrained.calibrate_threshold(0.01) == model.calibrate_threshold(0.01)


def test_train_model_labelled_defect_raises_score_of_its_kind(good_frames, model):
    defect = anomaly.LabelledDefect(encode(make_defective(100)))
    retrained = anomaly.AnomalyModel(anomaly.train_model(good_frames, defects=[defect]))
    features = encode(make_defective(101))
    assert retrained.score_frame(features).anomaly_score > model.score_frame(features).anomaly_score


def test_embed_defect_same_kind_is_nearest(model):
    [query] = inspect(model, make_defective(100)).defects
    dark = model.embed_defect(inspect(model, make_defective(101)).score)
    bright = model.embed_defect(inspect(model, make_defective(101, gray_level=240)).score)
    assert query.embedding @ dark > query.embedding @ bright


def test_assign_groups_other_exposure_and_equal_id_share_a_group():
    images = [make_texture(seed) for seed in range(5)] + [make_texture(0) // 2]
    thumbnails = np.stack([encode(image).thumbnail for image in images])
    groups = grouping.assign_groups(thumbnails, [None, "a", "a", "b", None, None])
    assert groups.tolist() == [0, 1, 1, 2, 3, 0]


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.4])
def test_calibrate_threshold_normal_scores_gives_requested_rate(rate):
    scores = np.random.default_rng(0).normal(1.5, 0.1, 400)
    calibration = threshold.calibrate_threshold(scores, 400, rate)
    assert 1 - NormalDist(1.5, 0.1).cdf(calibration.threshold) == pytest.approx(rate, rel=0.5)


def test_calibrate_threshold_heavy_tail_is_raised():
    scores = np.concatenate([np.linspace(1, 1.1, 360), np.linspace(2, 3, 40)])
    assert threshold.calibrate_threshold(scores, 400, 0.01).held_out_reject_rate <= 0.02


def test_calibrate_threshold_one_mislabelled_frame_is_ignored():
    scores = np.append(np.linspace(1, 1.2, 99), 5)
    assert threshold.calibrate_threshold(scores, 100, 0.01).threshold < 1.3


def test_calibrate_threshold_five_groups_reports_weak_bound():
    calibration = threshold.calibrate_threshold(np.linspace(1, 1.1, 5), 5, 0.01)
    assert calibration.is_extrapolated
    assert calibration.max_false_reject_rate == pytest.approx(1 - 0.05 ** (1 / 5))
