"""Ranking, classifying and freezing while some embeddings are pending or unavailable."""

from types import SimpleNamespace

import pytest

from shapeseek.core.errors import ModelUnavailableError
from shapeseek.services.analysis.label_review import index_region_sample
from shapeseek.services.analysis.self_organizing_map import build_map
from shapeseek.services.context.embeddings import drain_embeddings
from shapeseek.services.evaluation.evaluation import EvaluationOptions, evaluate_descriptors
from shapeseek.services.training.trainer import retrain_model
from tests.clients import assert_problem, assert_status
from tests.images import draw_star
from tests.models import save_tiny_model

IMAGE_COUNT = 14  # enough to train a ranking


def draw_shape(index):
    return draw_star([0, 60 + 7 * index, 200], 6 + 8 * (index % 2)).astype("u1") * 255


def send_query(api, route, **fields):
    return api.send_form(f"/v1/collections/c/{route}", **fields)


def list_codes(response):
    return [warning["code"] for warning in response["warnings"]]


def disable_model(api, monkeypatch):
    def raise_error(*_):
        raise ModelUnavailableError("model-unavailable", "No model.", "Download it.")

    monkeypatch.setattr(type(api.service.extractor.embedder), "embed_query", raise_error)


@pytest.fixture(scope="session")
def dinov2_directory(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("dinov2") / "model"))


@pytest.fixture
def client(start, model_cache, dinov2_directory):
    """A trained neural collection, in which only the image `late` is pending."""
    api = start(background=False, neural_model=dinov2_directory)
    api.create_collection("shapes", neural=True)
    for index in range(IMAGE_COUNT):
        api.add(draw_shape(index), id=str(index), label=f"class-{index % 2}")
    key = api.service.get_collection("c").key
    drain_embeddings(api.service, key)
    retrain_model(api.service, key)
    api.add(draw_shape(IMAGE_COUNT), id="late", label="class-0")
    return api


def test_queries_with_pending_row_include_it_and_warn(client):
    response = assert_status(send_query(client, "search", image=draw_shape(IMAGE_COUNT), k=20))
    hits = response["hits"]
    assert hits[0]["id"] == "late"
    assert len(hits) == IMAGE_COUNT + 1
    assert "neural" not in hits[0]["shares"]
    assert "neural" in hits[1]["shares"]
    assert list_codes(response) == ["embeddings-pending"]
    assert "neural" in client.search_hits(like="late")[0]["shares"]
    response = assert_status(send_query(client, "search", like="0", descriptor="neural", k=20))
    assert len(response["hits"]) == IMAGE_COUNT - 1
    assert list_codes(response) == ["embeddings-pending"]
    verdict = assert_status(send_query(client, "classify", image=draw_shape(IMAGE_COUNT)))
    assert verdict["regions"][0]["neighbours"][0]["id"] == "late"
    assert "embeddings-pending" in list_codes(verdict)


def test_search_without_model_ranks_classically_and_warns(client, monkeypatch):
    disable_model(client, monkeypatch)
    response = assert_status(send_query(client, "search", image=draw_shape(3), k=20))
    assert len(response["hits"]) == IMAGE_COUNT + 1
    assert not any("neural" in hit["shares"] for hit in response["hits"])
    assert list_codes(response) == ["model-unavailable"]


def test_frozen_model_with_embeddings_never_changes_decision(client, monkeypatch):
    assert_status(client.patch("/v1/collections/c", json={"frozen": True}))
    verdict = assert_status(send_query(client, "classify", image=draw_shape(20)))
    assert "embeddings-pending" not in list_codes(verdict)
    client.add(draw_shape(20), id="after-freeze", label="class-1")
    later_verdict = assert_status(send_query(client, "classify", image=draw_shape(20)))
    assert later_verdict["regions"][0]["confidence"] == verdict["regions"][0]["confidence"]
    disable_model(client, monkeypatch)
    assert_problem(send_query(client, "classify", image=draw_shape(20)), 503, "model-unavailable")


def test_analysis_with_pending_row_uses_classical_ranking(client):
    options = EvaluationOptions(descriptors=["default", "neural"], queries=2)
    report = evaluate_descriptors(client.service, "c", options, lambda *_: None)
    assert [result["name"] for result in report["results"]] == ["default"]
    assert list_codes(report) == ["embeddings-pending", "embeddings-pending"]
    job = SimpleNamespace(params={"name": "c", "side": 2})
    assert build_map(client.service, job, lambda *_: None)["mapped"] == IMAGE_COUNT + 1
    _, ranker, _ = index_region_sample(client.service, "c", labeled=True)
    assert ranker.embedding_signature is None


def test_analysis_with_all_embeddings_uses_neural_descriptor(client):
    drain_embeddings(client.service, client.service.get_collection("c").key)
    options = EvaluationOptions(descriptors=["default", "neural"], queries=2)
    report = evaluate_descriptors(client.service, "c", options, lambda *_: None)
    assert [result["name"] for result in report["results"]] == ["default", "neural"]
    _, ranker, _ = index_region_sample(client.service, "c", labeled=True)
    assert ranker.embedding_signature
    comparison = client.send_form("/v1/compare", collection="c", like=("0", "2"))
    assert "neural" in assert_status(comparison)["shares"]
    assert client.describe(draw_shape(0), "neural")
