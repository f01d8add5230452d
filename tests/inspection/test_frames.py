"""Classifying raw frames with the anomaly model."""

import base64
import io

import cv2
import numpy as np
import pytest
from PIL import Image

from shapeseek.core.errors import ModelUnavailableError
from shapeseek.extraction.embedder import Embedder
from shapeseek.inference.model_store import PretrainedModel
from shapeseek.learning.anomaly.classifier import DefectClassifier
from tests.clients import assert_problem, assert_status
from tests.inspection.frames import (
    SIDE,
    SPOT_BOX,
    URL,
    add_examples,
    add_good_frames,
    change,
    classify,
    make_frame,
    train,
)


def decode_heatmap(verdict):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(verdict["heatmap"].split(",")[1]))))


def test_background_training_with_five_good_frames_gives_calibrated_model(
    start, tiny_model, model_cache, database_url
):
    api = start(neural_model=tiny_model, database_url=database_url)
    api.create_collection("defects", neural=True)
    add_good_frames(api, range(5))
    add_examples(api)
    collection = api.wait_until_idle()
    calibration = collection["anomaly_model"]["calibration"]
    assert len(calibration["held_out_scores"]) == 5
    assert calibration["is_extrapolated"]
    assert collection["anomaly_model"]["classes"] == {"bright": 1, "dark": 1}
    verdict = classify(api, make_frame(20))
    assert verdict["model"] == collection["model"]
    assert verdict["threshold"] == calibration["threshold"]


def test_patch_encoder_equals_full_graph(tiny_model, model_cache):
    model = PretrainedModel(tiny_model, 1)
    depths = 1 / 3, 2 / 3, 2 / 3
    expected = model.get_image_encoder().encode(make_frame(0), (3, 4), None, depths).patch_features
    actual = model.get_patch_encoder(depths, is_bulk=True).encode_patches(make_frame(0), (3, 4))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_classify_good_frame_passes_with_nearest_good_frame(inspector, encoded_grids):
    encoded_grids.clear()
    verdict = classify(inspector, make_frame(3))
    assert verdict["status"] == "good"
    assert verdict["anomaly_score"] <= verdict["threshold"]
    assert verdict["nearest_good"]["id"] == "good-3"
    assert len(encoded_grids) == 1


def test_classify_defects_are_outlined_most_anomalous_first(inspector):
    frame = make_frame(20, 230)
    frame[180:204, 40:70] = 55
    verdict = classify(inspector, frame, heatmap=True)
    first, second = verdict["regions"]
    assert verdict["status"] == "defective"
    assert first["box"] == pytest.approx(SPOT_BOX, abs=3)
    assert first["anomaly_score"] > second["anomaly_score"]
    assert first["label"] == "unknown"
    heatmap = decode_heatmap(verdict)
    assert heatmap.dtype == np.uint16
    peak = np.array(np.unravel_index(heatmap.argmax(), heatmap.shape)) * SIDE / len(heatmap)
    assert peak == pytest.approx([72, 155], abs=20)


def test_classify_black_frame_is_invalid(inspector):
    verdict = classify(inspector, np.zeros((SIDE, SIDE), np.uint8))
    assert verdict["status"] == "invalid"
    assert verdict["invalid_reason"] == "underexposed"
    assert verdict["regions"][0]["label"] == "invalid"


def test_classify_multi_page_file_rejects_defect_on_last_page(inspector):
    first, *others = map(Image.fromarray, [make_frame(0), make_frame(1), make_frame(2, 230)])
    first.save(stream := io.BytesIO(), "TIFF", save_all=True, append_images=others)
    assert [region["page"] for region in classify(inspector, stream.getvalue())["regions"]] == [3]


def test_classify_with_few_examples_gives_class_without_confidence(inspector):
    add_examples(inspector)
    train(inspector)
    for label, gray_level in {"dark": 20, "bright": 220}.items():
        [region] = classify(inspector, make_frame(20, gray_level))["regions"]
        assert region["label"] == label
        assert region["neighbours"][0]["id"] == label
        assert region["confidence"] is None
        assert region["novel"]  # so `novel or confidence < 0.6` never compares None
    [region] = classify(inspector, make_frame(20, 20), filter={"label": "bright"})["regions"]
    assert region["label"] == "bright"
    [region] = classify(inspector, make_frame(20, 20), descriptor="ccm1")["regions"]
    assert region["box"] == pytest.approx(SPOT_BOX, abs=3)
    assert region["neighbours"]
    verdict = assert_status(inspector.send_form(f"{URL}/classify", like="bright"))
    assert [hit["id"] for hit in verdict["regions"][0]["neighbours"]] == ["dark"]


def test_classify_marked_region_also_scores_frame(inspector):
    add_examples(inspector)
    train(inspector)
    verdict = classify(inspector, make_frame(20, 20), box=SPOT_BOX)
    assert verdict["regions"][0]["box"] == SPOT_BOX
    assert verdict["anomaly_score"] > verdict["threshold"]


def test_defect_classifier_with_twenty_examples_is_calibrated():
    centers = np.eye(32)[np.arange(20) % 2]
    embeddings = centers + np.random.default_rng(0).normal(0, 0.05, centers.shape)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    classifier = DefectClassifier(embeddings, ["a", "b"] * 10)
    assert classifier.calibrate(["one part"] * 20).coefficients is None
    classifier = classifier.calibrate([str(index) for index in range(20)])
    vote = classifier.classify_defect(np.eye(32)[1])
    assert vote.label == "b"
    assert vote.confidence > 0.9
    assert vote.novelty < 1
    assert classifier.classify_defect(np.eye(32)[5]).novelty > 1


def test_stored_false_reject_labeled_good_passes_in_next_model(start_inspector, database_url):
    api = start_inspector(database_url=database_url)
    frame = make_frame(20, 230)
    verdict = classify(api, frame, store=True, id="serial-7", metadata={"shift": 2})
    stored = assert_status(api.get(f"{URL}/images/serial-7"))
    assert stored["metadata"]["shift"] == 2
    for name in ("status", "anomaly_score", "threshold", "model"):
        assert stored["metadata"][name] == verdict[name]
    assert [region["outline"] for region in stored["regions"]] == [verdict["regions"][0]["outline"]]
    assert_status(api.patch(f"{URL}/images/serial-7", json={"label": "good"}))
    model = train(api)["anomaly_model"]
    assert model["accepted_frame_count"] == 1
    assert model["calibration"]["frame_count"] == 6
    assert classify(api, frame)["status"] == "good"
    assert classify(api, make_frame(21, 10))["status"] == "defective"


@pytest.mark.parametrize("route", ["classify", "classify-batch"])
def test_classify_one_id_for_two_stored_images_is_refused(sqlite_client, route):
    sqlite_client.create_collection("defects")
    images = make_frame(0), make_frame(1)
    response = sqlite_client.send_form(f"{URL}/{route}", image=images, store=True, id="a")
    assert_problem(response, 422, "invalid-request")


def test_inspection_settings_exclude_defects(inspector):
    frame = make_frame(20, 230)
    for name, value in {
        "region_of_interest": [0, 120, SIDE, 140],
        "ignore_mask": {"polygon": [130, 50, 180, 50, 180, 95, 130, 95]},
        "min_defect_area": 2000,
    }.items():
        assert change(inspector, **{name: value})["pending"]
        train(inspector)
        assert classify(inspector, frame)["status"] == "good", name
        assert classify(inspector, make_frame(20, 230, [40, 150, 60, 60]))["defect"], name
        change(inspector, **{name: 0 if name == "min_defect_area" else None})


def test_region_of_interest_outside_frames_is_reported(inspector):
    change(inspector, region_of_interest=[1000, 1000, 10, 10])
    collection = train(inspector)
    assert collection["anomaly_model"] is None
    [warning] = collection["warnings"]
    assert "leave no pixel" in warning["detail"]


def test_classify_without_encoder_falls_back_unless_frozen(inspector, monkeypatch):
    def raise_unavailable(*_):
        raise ModelUnavailableError("model-unavailable", "No model.", "Download it.")

    monkeypatch.setattr(Embedder, "encode_query_frame", raise_unavailable)
    verdict = classify(inspector, make_frame(3), heatmap=True)
    assert verdict["status"] == "good"
    assert [warning["code"] for warning in verdict["warnings"]] == ["model-unavailable"]
    assert decode_heatmap(verdict).shape == (16, 16)
    change(inspector, frozen=True)
    response = inspector.send_form(f"{URL}/classify", image=make_frame(3))
    assert_problem(response, 503, "model-unavailable")


def test_descriptor_added_later_is_computed_on_stored_outline(inspector):
    frame = make_frame(20)
    cv2.circle(frame, (150, 80), 22, 230, cv2.FILLED)
    [image_id] = classify(inspector, frame, store=True)["stored"]
    inspector.add(frame, id="box", box=[128, 58, 45, 45])
    inspector.add(frame, id="circle", mask=(frame == 230).astype(np.uint8) * 255)
    change(inspector, descriptors=["rbs"])
    train(inspector)
    assert inspector.search_ids(like=image_id, descriptor="rbs")[:2] == ["circle", "box"]
