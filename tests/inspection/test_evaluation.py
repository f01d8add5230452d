"""Cross-validation of the anomaly model."""

import pytest

from shapeseek.background.job_handlers import JOB_HANDLERS
from shapeseek.cli.report import render_report
from shapeseek.core.errors import ModelUnavailableError
from shapeseek.services.evaluation import held_out_frames
from shapeseek.services.evaluation.held_out_frames import FoldResult
from shapeseek.services.evaluation.inspection import summarize_folds
from shapeseek.services.jobs.runner import JobProgress, run_job
from tests.clients import assert_problem, assert_status
from tests.inspection.frames import SPOT_BOX, URL, add_good_frames, make_frame


def run_evaluation(api, **options):
    job = assert_status(api.post(f"{URL}/evaluations", json=options), 202)
    run_job(api.service, int(job["id"]), JOB_HANDLERS, JobProgress())
    return assert_status(api.get(f"/v1/jobs/{job['id']}"))


def make_held_out_frame(id, score, status, label):
    return {
        "id": id,
        "region": id,
        "label": label,
        "is_good": label == "good",
        "anomaly_score": score,
        "status": status,
        "predicted": {"good": "good", "defective": "pit", "invalid": "invalid"}[status],
    }


@pytest.fixture
def summary():
    """The second fold's scores and threshold are three times as high as the first's."""
    first = [
        ("a", 0.5, "good", "good"),
        ("b", 1.5, "defective", "good"),
        ("c", 2, "defective", "pit"),
    ]
    second = [("<i>", 2.25, "good", "pit"), ("e", 0.75, "invalid", "pit")]
    folds = [
        FoldResult([make_held_out_frame(*row) for row in first], {0.01: 1, 0.2: 0.6}),
        FoldResult([make_held_out_frame(*row) for row in second], {0.01: 3, 0.2: 1.8}),
    ]
    return summarize_folds(folds, 0.01, skipped_count=0)


def test_summarize_folds_different_thresholds_gives_hand_computed_errors(summary):
    assert [frame["anomaly_score"] for frame in summary["frames"]] == [0.5, 1, 1.5, 3, 4]
    assert summary["operating_point"]["threshold"] == 2
    assert summary["operating_point"]["false_reject_rate"] == 0.5
    assert summary["operating_point"]["escape_rate"] == pytest.approx(1 / 3)
    assert [target["escape_count"] for target in summary["targets"]] == [1, 0]
    assert summary["auroc"] == pytest.approx(3 / 6)
    assert summary["confusion"]["pit"] == {"good": 1, "invalid": 1, "pit": 1}
    assert summary["worst_good"][0]["id"] == "b"
    assert summary["worst_defective"][0]["id"] == "<i>"
    assert summary["curve"][-1]["escape_rate"] == pytest.approx(2 / 3)  # "e" is still invalid


def test_render_report_inspection_only_has_plot_and_escapes_ids(summary):
    page = render_report("evaluate", {"collection": "c", "results": [], "inspection": summary})
    assert page.count("<polyline") == 3
    assert "&lt;i&gt;" in page
    assert "<i>" not in page


def test_evaluation_duplicates_and_documents_are_held_out_together(inspector, monkeypatch):
    add_good_frames(inspector, range(6, 8))
    inspector.add(make_frame(0) + 1, id="copy", label="good")
    inspector.add(make_frame(20), id="front", label="good", document="part")
    inspector.add(make_frame(21, 10), id="back", label="dark", document="part", box=SPOT_BOX)
    inspector.add(make_frame(22, 10), id="dark", label="dark")
    inspector.add(make_frame(23, 230), id="bright", label="bright")
    training_counts = []
    fit_weights = held_out_frames.fit_weights

    def record_training(training_set, features):
        training_counts.append(len(features))
        return fit_weights(training_set, features)

    monkeypatch.setattr(held_out_frames, "fit_weights", record_training)
    result = run_evaluation(inspector, inspection=True)["result"]["inspection"]
    folds = {frame["id"]: frame["fold"] for frame in result["frames"]}
    assert len(folds) == 13
    assert folds["copy"] == folds["good-0"]
    assert folds["front"] == folds["back"]
    assert training_counts == [13 - list(folds.values()).count(fold) for fold in range(5)]
    assert result["auroc"] == 1
    assert result["operating_point"]["escape_count"] == 0
    assert result["confusion"]["dark"] == {"dark": 2}
    assert "bright" not in result["confusion"]["bright"]  # its only example was held out


def test_evaluation_only_good_frames_reports_false_rejects_and_warns(inspector):
    result = run_evaluation(inspector)["result"]
    assert result["inspection"]["good_count"] == 6
    assert result["inspection"]["operating_point"]["escape_rate"] is None
    assert [warning["code"] for warning in result["warnings"]] == ["too-few-labels"]
    assert render_report("evaluate", result).count("<polyline") == 2


def test_evaluation_one_document_fails_and_names_cause(inspector):
    for seed in range(6):
        assert_status(inspector.patch(f"{URL}/images/good-{seed}", json={"document": "coil"}))
    assert "`document`" in run_evaluation(inspector, inspection=True)["error"]


def test_evaluation_unavailable_encoder_fails_without_retry(inspector, monkeypatch):
    def raise_unavailable(*_, **__):
        raise ModelUnavailableError("model-unavailable", "The model is missing.", "Download it.")

    monkeypatch.setattr(held_out_frames, "load_bulk_encoder", raise_unavailable)
    assert run_evaluation(inspector, inspection=True)["state"] == "failed"


def test_evaluation_inspection_of_shapes_is_rejected(sqlite_client):
    sqlite_client.create_collection("shapes")
    response = sqlite_client.post(f"{URL}/evaluations", json={"inspection": True})
    assert_problem(response, 422, "invalid-request")
