"""The versions of the anomaly model, and what is stored for them."""

from contextlib import closing

import sqlalchemy as sa

from shapeseek.background import training_scheduler
from shapeseek.services.admin.backup import create_backup, restore_backup
from shapeseek.services.admin.integrity_check import check_integrity
from shapeseek.services.inspection import trainer, training_set, versions
from shapeseek.storage import tables
from shapeseek.storage.repositories import collections
from tests.clients import assert_problem, assert_status
from tests.inspection.frames import (
    URL,
    add_examples,
    add_good_frames,
    change,
    classify,
    get_decision,
    list_versions,
    make_frame,
    train,
)


def count_rows(api, table):
    with api.service.database.begin_read_committed() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def ignore_progress(*_):
    pass


def test_training_repeats_only_what_changed(inspector, encoded_grids):
    classify(inspector, make_frame(20), store=True)
    encoded_grids.clear()
    threshold = train(inspector)["anomaly_model"]["calibration"]["threshold"]
    assert len(list_versions(inspector)) == 1

    change(inspector, false_reject_rate=0.2)
    assert train(inspector)["anomaly_model"]["calibration"]["threshold"] < threshold
    assert len(list_versions(inspector)) == 2
    assert count_rows(inspector, tables.anomaly_weights) == 1

    add_good_frames(inspector, [6])
    assert train(inspector)["pending"] == 0
    assert count_rows(inspector, tables.anomaly_weights) == 2
    assert len(encoded_grids) == 1


def test_training_past_frame_limit_keeps_features_of_sample_only(inspector, monkeypatch):
    monkeypatch.setattr(training_set, "MAX_FRAME_COUNT", 6)
    add_good_frames(inspector, range(6, 10))
    assert train(inspector)["anomaly_model"]["calibration"]["frame_count"] == 6
    assert count_rows(inspector, tables.frame_features) == 6


def test_frozen_model_after_deletions_and_settings_changes_decides_identically(inspector):
    add_examples(inspector)
    version = change(inspector, frozen=True, false_reject_rate=0.001)["model"]
    frames = make_frame(20), make_frame(21, 20)
    expected = [get_decision(classify(inspector, frame)) for frame in frames]
    assert expected[0][0] == version
    for id in ("dark", "good-0", "good-1", "good-2"):
        assert_status(inspector.delete(f"{URL}/images/{id}"), 204)
    change(inspector, false_reject_rate=0.3, min_defect_area=10_000)
    collection = train(inspector)
    assert collection["anomaly_model"]["settings"]["false_reject_rate"] == 0.001
    assert [warning["code"] for warning in collection["warnings"]] == ["settings-not-applied"]
    assert [get_decision(classify(inspector, frame)) for frame in frames] == expected
    change(inspector, frozen=False)
    assert train(inspector)["anomaly_model"] is None  # three good frames are too few


def test_freezing_during_background_training_includes_newest_frames(inspector, monkeypatch):
    train_version = trainer._train_version

    def save_older_model_first(*arguments):
        monkeypatch.setattr(trainer, "_train_version", train_version)
        with inspector.service.database.begin_write() as connection:
            collection = collections.get_collection(connection, "c")
            state = collection.anomaly_state | {"time": 1}
            collections.update_model_info(connection, collection, {"anomaly": state})
        return train_version(*arguments)

    add_good_frames(inspector, [6])
    monkeypatch.setattr(trainer, "_train_version", save_older_model_first)
    assert change(inspector, frozen=True)["anomaly_model"]["calibration"]["frame_count"] == 7


def test_model_frozen_without_anomaly_model_stays_classical(inspector):
    change(inspector, neural=False)
    train(inspector)
    change(inspector, frozen=True)
    add_good_frames(inspector, [6])
    assert train(inspector)["anomaly_model"] is None
    assert "nearest_good" not in classify(inspector, make_frame(0))


def test_rollback_restores_decisions_and_survives_retention(
    start_inspector, database_url, monkeypatch
):
    monkeypatch.setattr(versions, "_RETAINED_VERSION_COUNT", 2)
    api = start_inspector(database_url=database_url)
    frame = make_frame(20, 230)
    expected = get_decision(classify(api, frame))
    first = expected[0]
    assert_problem(api.post(f"{URL}/models/rollback"), 409, "no-earlier-model")
    change(api, min_defect_area=5000)
    train(api)
    assert classify(api, frame)["status"] == "good"
    assert assert_status(api.post(f"{URL}/models/rollback"))["version"] == first
    for area in (6000, 7000):
        change(api, min_defect_area=area)
        train(api)
    newest, older, pinned = list_versions(api)
    assert pinned == first
    assert get_decision(classify(api, frame)) == expected
    assert_problem(api.delete(f"{URL}/models/{first}"), 409, "model-in-use")
    assert_status(api.delete(f"{URL}/models/{older}"), 204)
    assert_problem(api.patch(URL, json={"pinned_model": older}), 404, "model-not-found")
    assert change(api, pinned_model=None)["model"] == newest


def test_compare_counts_errors_of_each_version(inspector):
    add_examples(inspector)
    first = train(inspector)["model"]
    change(inspector, min_defect_area=5000)
    body = {"versions": [first, train(inspector)["model"]]}
    comparison = assert_status(inspector.post(f"{URL}/models/compare", json=body))
    assert comparison["good_count"] == 6
    assert [model["escape_count"] for model in comparison["models"]] == [0, 2]
    assert [model["correct_class_count"] for model in comparison["models"]] == [2, 0]
    assert comparison["models"][0]["trained_count"] == 8
    assert {frame["id"] for frame in comparison["disagreements"]} == {"dark", "bright"}


def test_restored_backup_decides_identically(inspector, start, tiny_model, tmp_path, database_url):
    create_backup(inspector.service, tmp_path / "backup", ignore_progress)
    settings = {"data": tmp_path / "restored", "database_url": database_url}
    restored = start(background=False, neural_model=tiny_model, **settings)
    restore_backup(restored.service, tmp_path / "backup", ignore_progress)
    frame = make_frame(20, 230)
    assert get_decision(classify(restored, frame)) == get_decision(classify(inspector, frame))


def test_check_with_damaged_weights_retrains_unless_frozen(inspector):
    change(inspector, frozen=True)
    with inspector.service.database.begin_write() as connection:
        connection.execute(tables.anomaly_weights.update().values(data=b"damaged"))
        connection.execute(tables.frame_features.update().values(data=b"damaged"))
    issues = check_integrity(inspector.service, ignore_progress)
    assert [issue.is_repaired for issue in issues] == [False, True]
    change(inspector, frozen=False)
    issues = check_integrity(inspector.service, ignore_progress)
    assert [issue.is_repaired for issue in issues] == [True]
    assert train(inspector)["anomaly_model"]
    assert not list(check_integrity(inspector.service, ignore_progress))


def test_training_scheduler_in_cooldown_confirms_only_unchanged_model(inspector, monkeypatch):
    monkeypatch.setattr(training_scheduler, "_COOLDOWN_FACTOR", float("inf"))
    monkeypatch.setattr(training_scheduler, "_MAJOR_CHANGE_DEBOUNCE_SECONDS", 0)
    service = inspector.service
    expected_versions = list_versions(inspector)

    def is_stale_after_scheduling():
        training = training_scheduler.AnomalyTraining()
        with closing(training_scheduler.TrainingScheduler(service, training)) as scheduler:
            scheduler.schedule_training([service.get_collection("c")])
        return training.is_stale(service.get_collection("c"))

    inspector.add(make_frame(20), id="unlabeled")
    assert not is_stale_after_scheduling()
    add_good_frames(inspector, [21])
    assert is_stale_after_scheduling()
    assert list_versions(inspector) == expected_versions
