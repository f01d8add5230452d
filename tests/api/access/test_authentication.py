"""Authentication, CORS and request size limits."""

import re
import time

import pytest

from tests.clients import assert_problem, assert_status
from tests.images import draw_block

AUTH_HEADERS = {"Authorization": "Bearer sesame"}
FRONT_END = "http://localhost:3000"


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "other.example"}, "foreign-host"),
        ({"Host": "127.0.0.1.other.example:8000"}, "foreign-host"),
        ({"Origin": "https://other.example"}, "foreign-origin"),
        ({"Origin": "http://127.0.0.1:9000"}, "foreign-origin"),
        ({"Origin": "null"}, "foreign-origin"),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, "foreign-origin"),
    ],
)
def test_server_without_key_rejects_foreign_host_or_origin(sqlite_client, headers, code):
    assert_problem(sqlite_client.get("/v1/collections", headers=headers), 403, code)


def test_server_without_key_serves_only_loopback(start):
    assert_problem(start(client="192.0.2.1").get("/healthz"), 403, "foreign-address")
    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1"):
        assert_status(
            start().get("/v1/collections", headers={"Host": host, "Origin": f"http://{host}"})
        )


def test_signed_url_grants_one_image_until_expiry(start, monkeypatch):
    api = start(api_key="sesame")
    api.headers.update(AUTH_HEADERS)
    api.create_collection("shapes")
    api.add(draw_block(9, 9), id="a")
    api.add(draw_block(9, 20), id="b")
    links = api.search_hits(like="b")[0]["links"]
    del api.headers["Authorization"]
    for link in links.values():
        response = api.get(link)
        assert response.headers["content-type"] == "image/png", response.text
    original = links["original"]
    for other in (original.replace("/a?", "/b?"), original.replace("originals", "images")):
        assert_problem(api.get(other), 401, "key-needed")
    assert_problem(api.delete(original), 401, "key-needed")
    expired_time = time.time() + 901
    monkeypatch.setattr(time, "time", lambda: expired_time)
    assert_problem(api.get(original), 401, "key-needed")


@pytest.mark.parametrize("key", [None, "sesame"])
def test_cors_allows_only_listed_origins(start, key):
    api = start(api_key=key, cors_origins=f"{FRONT_END}/, https://b.example")
    preflight_headers = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert (
        api.options("/v1/describe", headers=preflight_headers | {"Origin": FRONT_END}).status_code
        == 200
    )
    assert api.options(
        "/v1/describe", headers=preflight_headers | {"Origin": "https://c.example"}
    ).is_error
    response = api.get("/v1/collections", headers=AUTH_HEADERS | {"Origin": FRONT_END})
    assert response.status_code == 200
    assert response.headers["access-control-allow-origin"] == FRONT_END


def test_oversized_body_is_rejected_with_or_without_length(start):
    api = start(max_bytes=1000)
    assert_problem(
        api.send_form("/v1/describe", image=b"x" * 2000, descriptor="cch"), 413, "too-large"
    )
    for path, content_type in (("describe", "x-www-form-urlencoded"), ("collections", "json")):
        headers = {"content-type": f"application/{content_type}"}
        response = api.post(f"/v1/{path}", content=iter([b"x" * 2000]), headers=headers)
        assert_problem(response, 413, "too-large")


def test_openapi_page_loads_only_local_assets(sqlite_client):
    urls = re.findall(r'(?:src|href)="([^"]+)"', sqlite_client.get("/docs").text)
    assert len(urls) >= 2
    for url in urls:
        assert url.startswith("/")
        assert sqlite_client.get(url).status_code == 200
