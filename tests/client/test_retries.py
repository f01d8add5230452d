"""The retry policy, with a mock transport and a fake clock."""

from types import SimpleNamespace

import httpx
import pytest

from shapeseek.client import Client, ShapeSeekError, connection

RESPONSE_BODY = {"id": 1, "hits": [], "receipt": "", "model": 1, "warnings": []}
CALLS = {
    "search": lambda collection: collection.search(b"image"),
    "add": lambda collection: collection.add(b"image"),
    "classify": lambda collection: collection.classify(b"image"),
    "store": lambda collection: collection.classify(b"image", store=True),
    "start": lambda collection: collection.start("maps"),
}
IDEMPOTENT_CALLS = {"search", "add", "classify"}


def create_problem_response(status, code, retry_after=None):
    headers = {"Content-Type": "application/problem+json"}
    headers |= {"Retry-After": retry_after} if retry_after else {}
    return httpx.Response(status, headers=headers, json={"code": code, "detail": "", "advice": ""})


@pytest.fixture
def delays(monkeypatch):
    delays = []
    clock = SimpleNamespace(sleep=delays.append, monotonic=lambda: sum(delays))
    monkeypatch.setattr(connection, "time", clock)
    return delays


def create_mock_collection(*outcomes, **options):
    """A collection whose requests get `outcomes` and then succeed, and the request log."""
    requests = []
    script = iter(outcomes)

    def handle_request(request):
        requests.append(request)
        if isinstance(outcome := next(script, httpx.Response(200, json=RESPONSE_BODY)), Exception):
            raise outcome
        return outcome

    return Client(transport=httpx.MockTransport(handle_request), **options).collection(
        "c"
    ), requests


@pytest.mark.parametrize(
    ("outcome", "retried_calls"),
    [
        (create_problem_response(429, "too-fast", "1"), set(CALLS)),
        (create_problem_response(503, "busy", "1"), set(CALLS)),
        (httpx.ConnectError("refused"), set(CALLS)),
        (create_problem_response(503, "database-unavailable", "5"), IDEMPOTENT_CALLS),
        (httpx.Response(502, text="Bad gateway"), IDEMPOTENT_CALLS),
        (httpx.ReadError("reset"), IDEMPOTENT_CALLS),
        (httpx.ReadTimeout(""), set()),
        (create_problem_response(500, "internal-error"), set()),
        (create_problem_response(422, "invalid-request"), set()),
        (httpx.Response(200, text="<html>"), set()),
        (httpx.Response(307, headers={"Location": "/elsewhere"}), set()),
    ],
)
def test_request_after_failure_is_retried_only_if_safe(delays, outcome, retried_calls):
    for name, call in CALLS.items():
        collection, requests = create_mock_collection(outcome)
        if name in retried_calls:
            call(collection)
        else:
            with pytest.raises(ShapeSeekError):
                call(collection)
        assert len(requests) == (2 if name in retried_calls else 1), name


def test_save_after_disconnect_is_not_retried(delays):
    collection, requests = create_mock_collection(
        httpx.Response(200, json=RESPONSE_BODY), httpx.ReadError("reset")
    )
    with pytest.raises(ShapeSeekError, match="may have been applied"):
        collection.search(b"image").save("title")
    assert len(requests) == 2


def test_retry_with_retry_after_stops_at_deadline(delays):
    collection, requests = create_mock_collection(
        *[create_problem_response(429, "too-fast", "7")] * 9, patience=20
    )
    with pytest.raises(ShapeSeekError) as raised:
        collection.info()
    assert raised.value.status == 429
    assert len(requests) == 3
    assert min(delays) >= 7


def test_connect_error_is_retried_limited_times(delays):
    for retry_seconds, expected_count in ((60, 4), (0, 1)):
        collection, requests = create_mock_collection(
            *[httpx.ConnectError("refused")] * 9, patience=retry_seconds
        )
        with pytest.raises(ShapeSeekError, match="does not answer"):
            collection.info()
        assert len(requests) == expected_count


@pytest.mark.parametrize("arguments", [{"url": "localhost:port"}, {"key": "sec\nret"}])
def test_client_with_invalid_url_or_key_omits_key_from_error(arguments):
    with pytest.raises(ShapeSeekError) as raised:
        Client(**arguments)
    assert "sec" not in str(raised.value)
