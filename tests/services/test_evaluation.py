import json
import re

import numpy as np
import pytest

from shapeseek.imaging.synthetic import DEFECT_CLASSES, generate_defect
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.services.evaluation.metrics import MetricAccumulator
from shapeseek.services.evaluation.tuning import compute_majority_vote, run_backward_selection
from tests.clients import assert_problem, assert_status, run_command
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"


def run_job(api, route, **options):
    job = api.wait_for_job(assert_status(api.post(f"{COLLECTION_URL}/{route}", json=options), 202))
    assert job["state"] == "done", job
    return job["result"]


def test_metric_accumulator_with_one_query_matches_hand_calculation():
    accumulator = MetricAccumulator(["a", "b"])
    accumulator.add(0, 1, np.array([0, 1, 0, 1, 1, 1, 1, 1, 0]), 3)
    accumulator.add_distances(np.array([2.0, 3, 4.1, 30]), np.array([True, False, True, True]))
    metrics = accumulator.compute_metrics()
    assert metrics["map"] == pytest.approx((1 + 2 / 3 + 3 / 9) / 3)
    assert metrics["bullseye"] == 3 / 4
    assert metrics["recall_at"]["5"] == 2 / 3
    assert metrics["confusion"] == {"a": {"b": 1}}
    curve = metrics["ratio_curve"]
    points = {
        td: (p, r)
        for td, p, r in zip(curve["td"], curve["precision"], curve["recall"], strict=True)
    }
    assert [points[td] for td in (1.1, 1.5, 2.1, 10)] == [
        (1, 1 / 3),
        (0.5, 1 / 3),
        (2 / 3, 2 / 3),
        (2 / 3, 2 / 3),
    ]


def test_majority_vote_with_tie_returns_first_label():
    assert compute_majority_vote(np.array([[3, 1, 1, 3, 2], [3, 1, 1, 2, 4]])).tolist() == [3, 1]


def test_backward_selection_with_useless_features_drops_them():
    gains = [0.3, -0.1, 0, 0.2]
    assert run_backward_selection(lambda subset: sum(gains[index] for index in subset), 4) == (0, 3)


def test_evaluate_by_default_excludes_query_document(api):
    """Each class has a wide and a tall lot, so that only its own lot looks like a query."""
    api.create_collection("shapes", descriptors=["cch"])
    for n in range(4):
        for label, long in (("a", 20), ("b", 50)):
            api.add(draw_block(10, long + n), label=label, document=f"wide {label}")
            api.add(draw_block(long + n, 10), label=label, document=f"tall {label}")
    by_document, by_image = (
        run_job(api, "evaluations", **options) for options in ({}, {"apart": "id"})
    )
    assert [row["name"] for row in by_document["results"]] == ["default", "cch"]
    for key in ("knn", "map", "bullseye", "recall_at"):
        assert by_document["results"][0][key] == by_document["results"][1][key]
    assert (
        by_document["results"][1]["recall_at"]["1"],
        by_image["results"][1]["recall_at"]["1"],
    ) == pytest.approx((0, 1 / 7))
    assert_problem(
        api.post(f"{COLLECTION_URL}/evaluations", json={"descriptors": ["nope"]}),
        422,
        "unknown-descriptor",
    )
    job = api.wait_for_job(
        assert_status(api.post(f"{COLLECTION_URL}/evaluations", json={"label": "kind"}), 202)
    )
    assert job["state"] == "failed"
    assert "two values" in job["error"]


def test_evaluate_and_tune_commands_write_table_json_and_report(sqlite_client, tmp_path):
    sqlite_client.create_collection(
        "defects",
        descriptors=[{"name": "ccm1", "params": {"displacements": [0], "normalize": True}}],
    )
    for kind in DEFECT_CLASSES:
        for seed in range(8):
            image, mask = generate_defect(kind, seed)
            sqlite_client.add(image, mask=mask, label=f"<b>{kind}")
    path_options = "--data", sqlite_client.service.settings.data, "--out", tmp_path / "out"
    printed = run_command(
        "evaluate", "c", "-d", "ccm1:displacements=10,20", "-d", "ssd", *path_options
    ).stdout
    metrics = json.loads((tmp_path / "out.json").read_text())
    page = (tmp_path / "out.html").read_text()
    assert metrics["results"][0]["params"]["displacements"] == [10, 20]
    assert re.search(rf"^ssd +{metrics['results'][1]['knn']:.3f}", printed, re.MULTILINE)
    assert "<polyline" in page
    assert "&lt;b&gt;pit" in page
    assert "<b>" not in page
    assert "http://" not in page

    run_command("tune", "c", "--apply", *path_options)
    tuned = json.loads((tmp_path / "out.json").read_text())["results"][0]
    assert tuned["held_back_after"] > tuned["held_back_before"]
    assert sqlite_client.wait_until_idle()["descriptors"][0]["params"] == tuned["params"]
    assert "<polyline" in (tmp_path / "out.html").read_text()


def test_evaluate_default_ranking_holds_out_query_labels(sqlite_client, monkeypatch):
    sqlite_client.create_collection("defects")
    for seed in range(30):
        image, mask = generate_defect(DEFECT_CLASSES[seed % 3], seed)
        sqlite_client.add(image, mask=mask, label=seed % 3, id=seed)
    sqlite_client.wait_until_idle()
    fit = FusionRanker.fit
    rank = FusionRanker.rank
    training_keys = {}
    queries = []

    def record_fit(config, sample, previous_state):
        state = fit(config, sample, previous_state)
        training_keys[id(state)] = {region.key for region in sample.regions if region.label}
        return state

    def record_rank(ranker, collection_index, examples, *rest):
        queries.append((examples[0].region_key, training_keys[id(ranker.state)]))
        return rank(ranker, collection_index, examples, *rest)

    monkeypatch.setattr(FusionRanker, "fit", staticmethod(record_fit))
    monkeypatch.setattr(FusionRanker, "rank", record_rank)
    [row] = run_job(sqlite_client, "evaluations", descriptors=["default"])["results"]
    assert row["knn"] > 0.9
    assert len({query for query, _ in queries}) == 30
    assert all(
        query not in labeled_keys and len(labeled_keys) == 24 for query, labeled_keys in queries
    )


def test_search_with_tuned_descriptor_keeps_it_in_default_ranking(sqlite_client):
    descriptors = sqlite_client.create_collection("defects")["descriptors"]
    image, mask = generate_defect("pit", 0)
    sqlite_client.add(image, mask=mask)
    before = sqlite_client.search_hits(image=image, mask=mask)[0]
    tuned = {"name": "ccm1", "params": {"displacements": [3, 7, 40]}}
    others = [descriptor["name"] for descriptor in descriptors if descriptor["name"] != "ccm1"]
    assert_status(sqlite_client.patch(COLLECTION_URL, json={"descriptors": [tuned, *others]}))
    assert sqlite_client.wait_until_idle()["descriptors"][0]["length"] == 3 * 64
    assert (
        sqlite_client.search_hits(image=image, mask=mask)[0]["shares"].keys()
        == before["shares"].keys()
    )


def test_evaluate_with_near_minority_neighbor_votes_like_classify(sqlite_client):
    """Each "a" has one near "a" and four distant "b" neighbors, which a majority vote prefers."""
    sqlite_client.create_collection("shapes", descriptors=["cch"])
    for label, widths in (("a", (10, 11)), ("b", (50, 52, 54, 56))):
        for width in widths:
            sqlite_client.add(draw_block(10, width), id=width, label=label)
    response = assert_status(sqlite_client.send_form(f"{COLLECTION_URL}/classify", like=10))
    assert response["regions"][0]["label"] == "a"
    results = run_job(sqlite_client, "evaluations")["results"]
    assert [result["knn_by_class"]["a"] for result in results] == [1, 1]
