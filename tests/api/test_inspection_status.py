"""`classify` fails closed: only an empty mask or a match with good images passes a frame."""

from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from shapeseek.background import training_scheduler
from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from shapeseek.services.training.reference_frames import REFERENCES_PART
from shapeseek.services.training.trainer import retrain_model
from shapeseek.storage.repositories.models import save_model
from tests.clients import assert_status, wait_until

COLLECTION_URL = "/v1/collections/c"
SHAPE = 200, 200


def create_surface(seed):
    random = np.random.default_rng(seed)
    grain = cv2.blur(random.normal(0, 14, SHAPE), (1, 9)) + random.normal(0, 2, SHAPE)
    return (grain + random.uniform(110, 150)).astype(np.uint8)


def create_part(seed):
    """A good part with holes, which the detector outlines."""
    frame = create_surface(seed)
    for x in (50, 150):
        cv2.circle(frame, (x + seed % 3, 60), 9, 30, -1)
    return frame


def create_invalid_frames(good_frame):
    frames = {
        "black": np.zeros(SHAPE, np.uint8),
        "white": np.full(SHAPE, 255, np.uint8),
        "noise": np.random.default_rng(0).integers(256, size=SHAPE, dtype=np.uint8),
        "blurred": cv2.GaussianBlur(good_frame, (0, 0), 5),
        "slightly blurred": cv2.GaussianBlur(good_frame, (0, 0), 1.5),
        "other product": generate_drawing("gear", 1, 200),
    }
    for intensity in (0, 128, 255):
        frames[f"half erased with {intensity}"] = good_frame.copy()
        frames[f"half erased with {intensity}"][100:] = intensity
    return frames


def classify_frame(api, frame, **fields):
    return assert_status(api.send_form(f"{COLLECTION_URL}/classify", image=frame, **fields))


def train_model(api):
    retrain_model(api.service, api.service.get_collection("c").key)


def fill_collection(api, create_frame=create_surface, good_count=8, defect_count=0, **settings):
    api.create_collection("defects", **settings)
    for seed in range(good_count):
        api.add(create_frame(seed), id=f"good {seed}", label=settings.get("good_label", "good"))
    for kind in ("pit", "scratch"):
        for seed in range(defect_count):
            api.add(generate_defect(kind, seed)[0], label=kind)
    train_model(api)


def assert_rejected(response, name="", good_label="good"):
    assert response["status"] != "good", name
    assert response["defect"] is True, name
    assert response["regions"], name
    assert good_label not in [region["label"] for region in response["regions"]], name


@pytest.fixture
def idle_client(start):
    return start(background=False)


@pytest.mark.parametrize(("good_count", "defect_count"), [(0, 3), (1, 0), (8, 0), (12, 6)])
def test_classify_invalid_frame_is_rejected(idle_client, good_count, defect_count):
    fill_collection(idle_client, good_count=good_count, defect_count=defect_count)
    for name, frame in create_invalid_frames(create_surface(0)).items():
        assert_rejected(classify_frame(idle_client, frame), name)


@pytest.mark.parametrize("fields", [{}, {"descriptor": "ccm1"}])
def test_classify_black_frame_with_good_images_is_invalid(idle_client, fields):
    fill_collection(idle_client)
    response = classify_frame(idle_client, np.zeros(SHAPE, np.uint8), **fields)
    assert response["status"] == "invalid"
    assert response["regions"][0]["box"] == [0, 0, 200, 200]
    assert response["regions"][0]["novel"] is True


@pytest.mark.parametrize("create_frame", [create_surface, create_part])
def test_classify_good_frame_with_good_images_passes(idle_client, create_frame):
    fill_collection(idle_client, create_frame, defect_count=3)
    for seed in range(50, 54):
        response = classify_frame(idle_client, create_frame(seed))
        assert response["status"] == "good"
        assert response["defect"] is False
        assert response["regions"] == []
        assert response["warnings"] == []


@pytest.mark.parametrize("kind", ["pit", "scratch", "stain", "crack"])
def test_classify_defect_with_only_good_images_is_rejected(idle_client, kind):
    fill_collection(idle_client)
    frame, mask = generate_defect(kind, 50)
    assert classify_frame(idle_client, frame)["status"] == "defective"
    assert_rejected(classify_frame(idle_client, frame))
    assert_rejected(classify_frame(idle_client, frame, mask=mask))


def test_classify_defect_on_part_reports_only_the_defect(idle_client):
    fill_collection(idle_client, create_part)
    frame = create_part(50)
    frame[160:164, 100:104] = 20
    [region] = classify_frame(idle_client, frame)["regions"]
    assert np.abs(np.subtract(region["box"], [100, 160, 4, 4])).max() <= 2


@pytest.mark.parametrize("fields", [{}, {"descriptor": "ccm1"}])
def test_classify_invalid_frame_with_box_is_rejected(idle_client, fields):
    idle_client.create_collection("defects")
    box = [20, 20, 160, 160]
    for seed in range(8):
        idle_client.add(create_surface(seed), label="good", box=box)
    train_model(idle_client)
    assert classify_frame(idle_client, create_surface(0), box=box, **fields)["status"] == "good"
    for name, frame in create_invalid_frames(create_surface(0)).items():
        assert_rejected(classify_frame(idle_client, frame, box=box, **fields), name)


def test_classify_without_good_images_is_unknown_and_warns(idle_client):
    fill_collection(idle_client, good_count=0)
    response = classify_frame(idle_client, create_surface(50))
    assert response["status"] == "unknown"
    assert [warning["code"] for warning in response["warnings"]] == ["no-good-images"]
    assert_rejected(response)


def test_classify_filter_on_missing_field_warns_once(idle_client):
    fill_collection(idle_client, good_count=2)
    idle_client.add(create_surface(9), label="good", metadata={"camera": "left"})
    frames = create_surface(50), create_surface(51)
    [warning, *others] = classify_frame(idle_client, frames, filter={"camera": "left"})["warnings"]
    assert "camera" in warning["detail"]
    assert warning not in others


def test_classify_relabeled_deleted_or_filtered_good_image_is_no_evidence(idle_client):
    fill_collection(idle_client, good_count=2)
    frame = create_surface(0)
    assert classify_frame(idle_client, frame)["status"] == "good"
    assert_rejected(classify_frame(idle_client, frame, filter={"id": "absent"}))
    assert_status(idle_client.patch(f"{COLLECTION_URL}/images/good 0", json={"label": "scale"}))
    assert_status(idle_client.delete(f"{COLLECTION_URL}/images/good 1"), 204)
    assert_rejected(classify_frame(idle_client, frame))


def test_classify_good_images_stored_as_found_regions_still_pass(idle_client):
    idle_client.create_collection("defects")
    for seed in range(8):
        regions = idle_client.add(create_part(seed))["regions"]
        assert {region["kind"] for region in regions} == {"found"}
        change = {"ids": [region["id"] for region in regions], "label": "good"}
        assert_status(idle_client.patch(f"{COLLECTION_URL}/regions", json=change))
    train_model(idle_client)
    assert classify_frame(idle_client, create_part(50))["status"] == "good"
    for name, frame in create_invalid_frames(create_part(50)).items():
        assert_rejected(classify_frame(idle_client, frame), name)


def test_classify_placeholder_label_never_equals_good_label(idle_client):
    fill_collection(idle_client, good_count=2, good_label="invalid")
    assert_rejected(classify_frame(idle_client, np.zeros(SHAPE, np.uint8)), good_label="invalid")


def test_classify_several_frames_reports_the_worst_status(idle_client):
    fill_collection(idle_client)
    response = classify_frame(idle_client, (create_surface(50), np.zeros(SHAPE, np.uint8)))
    assert response["status"] == "invalid"
    assert [region["example"] for region in response["regions"]] == [1]


def test_classify_stored_frame_has_status_and_keeps_a_later_label(idle_client):
    fill_collection(idle_client)
    frame = np.zeros(SHAPE, np.uint8)
    [image_id] = classify_frame(idle_client, frame, store=True)["stored"]
    path = f"{COLLECTION_URL}/images/{image_id}"
    assert assert_status(idle_client.get(path))["metadata"]["status"] == "invalid"
    assert assert_status(idle_client.get(path))["metadata"]["defect"] is True
    assert (
        assert_status(idle_client.send_form(f"{COLLECTION_URL}/classify", like=image_id))["status"]
        == "invalid"
    )
    assert_status(idle_client.patch(path, json={"label": "lamp off"}))
    assert classify_frame(idle_client, frame, store=True)["stored"] == [image_id]
    assert assert_status(idle_client.get(path))["label"] == "lamp off"


def test_freeze_before_training_includes_the_good_images(idle_client):
    fill_collection(idle_client, good_count=0, defect_count=1)
    idle_client.add(create_surface(0), label="good")
    assert_status(idle_client.patch(COLLECTION_URL, json={"frozen": True}))
    assert classify_frame(idle_client, create_surface(0))["status"] == "good"


def test_classify_frozen_without_reference_frames_fails_closed_until_trained(idle_client):
    fill_collection(idle_client)
    version = assert_status(idle_client.patch(COLLECTION_URL, json={"frozen": True}))["model"]
    # Rewrite the model as the release before reference frames stored it.
    collection = idle_client.service.get_collection("c")
    parts = dict(idle_client.service.model_cache.get_latest(collection).parts)
    del parts[REFERENCES_PART]
    with idle_client.service.database.begin_write() as connection:
        save_model(connection, collection, parts, {"learners": collection.model["learners"][:-1]})
    response = classify_frame(idle_client, create_surface(0))
    assert response["status"] == "unknown"
    assert response["model"] == version + 1
    train_model(idle_client)
    response = classify_frame(idle_client, create_surface(0))
    assert response["status"] == "good"
    assert response["model"] == version + 2


def test_training_with_lasting_failure_backs_off_and_sets_error(start, monkeypatch):
    monkeypatch.setattr(training_scheduler, "_INITIAL_BACKOFF_SECONDS", 0.01)
    api = start()
    with monkeypatch.context() as patch:
        patch.setattr(training_scheduler, "retrain_model", Mock(side_effect=MemoryError))
        api.create_collection("defects")
        api.add(create_surface(0), label="good")
        error = wait_until(lambda: assert_status(api.get(COLLECTION_URL))["error"])
    assert "MemoryError" in error
    assert api.wait_until_idle()["error"] is None
