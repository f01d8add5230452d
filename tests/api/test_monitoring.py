"""Health, metrics and logs."""

import json
import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families

from shapeseek.api.app import create_app
from shapeseek.core.errors import UnavailableError
from shapeseek.core.logging import JsonFormatter
from shapeseek.services.collections import images
from tests.clients import InProcessClient, assert_problem, assert_status, wait_until
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"


def read_metric(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = (entry for family in families for entry in family.samples)
    return sum(entry.value for entry in samples if (entry.name, entry.labels) == (name, labels))


@pytest.fixture
def read_log_lines(caplog):
    caplog.set_level(logging.INFO, "shapeseek")
    caplog.handler.setFormatter(JsonFormatter())
    return lambda: [json.loads(line) for line in caplog.text.splitlines()]


def test_server_while_starting_is_alive_but_not_ready(sqlite_client):
    app = create_app(sqlite_client.service, is_starting=lambda: True)
    with InProcessClient(app, base_url="http://127.0.0.1", client=("127.0.0.1", 1)) as api:
        assert_status(api.get("/livez"))
        for path in ("/healthz", "/v1/collections"):
            assert_problem(api.get(path), 503, "starting")


def test_server_without_database_is_alive_but_not_ready(start, monkeypatch):
    api = start(background=False)

    def fail_to_connect():
        raise UnavailableError("database-unavailable", "No connection.", "Wait.")

    with monkeypatch.context() as patch:
        patch.setattr(api.service.database, "begin_read_committed", fail_to_connect)
        wait_until(lambda: api.get("/healthz").status_code == 503)
        assert_status(api.get("/livez"))
        assert "\nshapeseek_database_up 0.0" in api.get("/metrics").text
        assert read_metric(api, "shapeseek_errors_total", code="database-unavailable") > 0
    assert_status(api.get("/healthz"))
    assert read_metric(api, "shapeseek_database_up") == 1


def test_audit_log_deletes_expired_entries(start):
    api = start(audit_days=30)
    api.create_collection("shapes", descriptors=["cch"])
    with api.service.database.begin_write() as connection:
        connection.exec_driver_sql(f"UPDATE audit SET time = time - {31 * 86_400}")
        api.service.record_audit_event(connection, "recent", None)
    wait_until(
        lambda: [e["action"] for e in assert_status(api.get("/v1/audit"))["entries"]] == ["recent"]
    )


def test_metrics_count_stages_errors_jobs_and_lag(start):
    api = start(background=False)
    api.create_collection("shapes", descriptors=["cch"])
    counters = [
        *(
            ("shapeseek_stage_seconds_count", {"stage": stage})
            for stage in ("store-file", "commit", "rank")
        ),
        ("shapeseek_errors_total", {"code": "no-such-image"}),
        (
            "shapeseek_request_seconds_count",
            {"route": f"POST {COLLECTION_URL[:-1]}{{name}}/images", "status": "201"},
        ),
        ("shapeseek_jobs", {}),
    ]
    api.search_hits(image=draw_block(9, 9))
    before = [read_metric(api, name, **labels) for name, labels in counters]
    api.add(draw_block(9, 9))
    assert read_metric(api, "shapeseek_index_lag", collection="c") > 0
    api.search_hits(image=draw_block(9, 9))
    assert read_metric(api, "shapeseek_index_lag", collection="c") == 0
    api.get(f"{COLLECTION_URL}/images/none")
    api.post(f"{COLLECTION_URL}/evaluations", json={})
    assert [read_metric(api, name, **labels) - 1 for name, labels in counters] == before


def test_logs_include_request_id_and_omit_confidential_values(start, read_log_lines, monkeypatch):
    api = start(api_key="hidden-key")
    api.headers["Authorization"] = "Bearer hidden-key"
    api.create_collection("shapes", descriptors=["cch"])
    added = api.add(draw_block(9, 9), id="hidden-id", label="hidden", metadata={"lot": "hidden"})
    api.get(added["links"]["original"])
    api.get(f"{COLLECTION_URL}/images", params={"filter": '{"lot": {"hidden": 1}}'})
    api.get("/hidden", headers={"Authorization": "Bearer hidden-guess"})
    monkeypatch.setattr(images, "get_image", lambda _service, _name, id: int(id))
    assert_problem(failed := api.get(f"{COLLECTION_URL}/images/hidden-id"), 500, "internal-error")
    failure, last = (
        line for line in read_log_lines() if line["request"] == failed.headers["x-request-id"]
    )
    assert failure["trace"][-1] == "ValueError"
    assert last["status"] == 500
    assert last["key"] == "default"
    assert last["code"] == "internal-error"
    assert [line["status"] for line in read_log_lines() if "status" in line] == [
        201,
        201,
        200,
        422,
        401,
        500,
    ]
    assert "hidden" not in json.dumps(read_log_lines()) + api.get("/metrics").text
    assert "token" not in json.dumps(read_log_lines())
