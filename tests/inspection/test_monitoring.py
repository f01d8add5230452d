"""Frame metrics and drift."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from shapeseek.services.monitoring import drift
from tests.clients import assert_status
from tests.inspection.frames import URL, change, classify, make_frame, train


def get_samples(api, name, label):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {
        sample.labels[label]: sample.value
        for family in families
        for sample in family.samples
        if sample.name == name
    }


def get_drift(api):
    return assert_status(api.get(f"{URL}/drift"))


def test_metrics_classified_frames_are_counted_by_status_and_score(inspector):
    frames = make_frame(0), make_frame(1), make_frame(30, 10)
    scores = [classify(inspector, frame)["anomaly_score"] for frame in frames]
    counts = get_samples(inspector, "shapeseek_frames_total", "status")
    assert counts == {"good": 2, "defective": 1, "invalid": 0, "unknown": 0}
    buckets = get_samples(inspector, "shapeseek_anomaly_score_bucket", "le")
    assert buckets == {bound: sum(score <= float(bound) for score in scores) for bound in buckets}
    sums = get_samples(inspector, "shapeseek_anomaly_score_sum", "collection")
    assert sums == {"c": pytest.approx(sum(scores))}


def test_drift_dimmer_frames_are_reported_until_next_version(inspector, monkeypatch):
    monkeypatch.setattr(drift, "MIN_SAMPLE_COUNT", 3)
    classify(inspector, make_frame(30, 10))
    assert get_drift(inspector)["verdict"] == "unknown"
    for seed in (31, 32):
        classify(inspector, make_frame(seed))
    assert get_drift(inspector)["verdict"] == "stable"  # one defect is no drift
    for seed in range(33, 37):
        classify(inspector, make_frame(seed) // 4 * 3)
    report = get_drift(inspector)
    assert report["verdict"] == "drifting"
    assert "brightness" in report["detail"]
    assert report["frame_count"] == 7
    change(inspector, false_reject_rate=0.05)
    train(inspector)
    assert get_drift(inspector)["frame_count"] == 0


def test_drift_without_model_is_unknown(sqlite_client):
    sqlite_client.create_collection("shapes")
    assert get_drift(sqlite_client)["verdict"] == "unknown"
