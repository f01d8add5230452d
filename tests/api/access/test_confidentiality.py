"""No caller gets more than its key or signed URL grants."""

import httpx
import pytest

from shapeseek.client import Client
from shapeseek.core.errors import UnavailableError
from shapeseek.services.admin.api_keys import ApiKeyRequest, create_key
from tests.clients import assert_problem, assert_status
from tests.images import draw_block

ADMIN = {"Authorization": "Bearer admin-key"}


@pytest.fixture
def server(start, database_url):
    api = start(api_key="admin-key", database_url=database_url, background=False)
    api.headers.update(ADMIN)
    api.create_collection("shapes", descriptors=["cch"])
    api.add(draw_block(9, 9), id="a")
    api.add(draw_block(9, 20), id="b")
    del api.headers["Authorization"]
    return api


def create_headers(api, owner="office", **options):
    _, key = create_key(api.service, ApiKeyRequest(owner=owner, **options))
    return {"Authorization": f"Bearer {key}"}


def save_search(api, headers, user):
    api.headers.update(headers | {"ShapeSeek-User": user})
    saved = assert_status(api.send_form("/v1/collections/c/searches", image=draw_block(9, 5)), 201)
    del api.headers["Authorization"], api.headers["ShapeSeek-User"]
    return saved


def list_searches(api, headers, user):
    return api.get("/v1/searches", headers=headers | {"ShapeSeek-User": user})


def test_default_key_names_only_its_first_user(server):
    headers = create_headers(server)
    save_search(server, headers, "ann")
    assert assert_status(list_searches(server, headers, "ann"))["total"] == 1
    assert_problem(list_searches(server, headers, "bob"), 403, "other-user")


def test_default_key_cannot_name_user_of_another_key(server):
    assert_status(list_searches(server, create_headers(server), "ann"))
    save_search(server, create_headers(server, any_user=True), "bob")
    other_headers = create_headers(server)
    assert_problem(list_searches(server, other_headers, "ann"), 403, "other-user")
    assert_problem(list_searches(server, other_headers, "bob"), 403, "other-user")


def test_key_with_fixed_user_finds_searches_without_header(server):
    save_search(server, create_headers(server, any_user=True), "ann")
    headers = create_headers(server, user="ann")
    assert assert_status(server.get("/v1/searches", headers=headers))["total"] == 1
    assert_problem(list_searches(server, headers, "bob"), 403, "other-user")


def test_admin_deletes_saved_searches_of_deleted_collection(server, tmp_path):
    headers = create_headers(server, role="write")
    saved = save_search(server, headers, "ann")
    assert_status(server.delete("/v1/collections/c", headers=ADMIN), 204)
    assert list(tmp_path.rglob(f"{saved['id']}*"))
    assert_problem(server.delete("/v1/searches?collection=c", headers=headers), 403, "role-needed")
    restricted_admin = create_headers(server, role="admin", collections=["other"])
    response = server.delete("/v1/searches?collection=c", headers=restricted_admin)
    assert_problem(response, 403, "other-collection")
    assert assert_status(server.delete("/v1/searches?collection=other", headers=ADMIN)) == {
        "deleted": 0
    }
    assert assert_status(server.delete("/v1/searches?collection=c", headers=ADMIN)) == {
        "deleted": 1
    }
    assert not list(tmp_path.rglob(f"{saved['id']}*"))
    assert assert_status(list_searches(server, headers, "ann"))["total"] == 0


def test_thumbnail_url_opens_nothing_else(server):
    response = server.post("/v1/collections/c/search", data={"like": "b"}, headers=ADMIN)
    url = httpx.URL(assert_status(response)["hits"][0]["links"]["thumbnail"])
    assert server.get(str(url.copy_add_param("size", 64))).status_code == 200
    token = {"token": url.params["token"]}
    for other_url in (
        url.copy_with(path="/v1/collections/c/originals/a", params=token),
        url.copy_with(path="/v1/collections/c/masks/a", params=token),
        url.copy_remove_param("box"),
        url.copy_set_param("page", 2),
    ):
        assert_problem(server.get(str(other_url)), 401, "key-needed")


@pytest.mark.parametrize("header", ["X-Forwarded-For", "X-Real-IP", "Forwarded", "Via"])
def test_server_without_key_rejects_forwarded_request(sqlite_client, header):
    assert_problem(
        sqlite_client.get("/v1/collections", headers={header: "127.0.0.1"}), 403, "foreign-address"
    )


def test_server_without_key_rejects_http_1_0(sqlite_client):
    app = sqlite_client._transport.app

    async def downgrade_protocol(scope, receive, send):
        await app(scope | {"http_version": "1.0"}, receive, send)

    sqlite_client._transport.app = downgrade_protocol
    assert_problem(sqlite_client.get("/v1/collections"), 403, "foreign-address")


@pytest.mark.parametrize("path", ["/healthz", "/v1/collections"])
def test_unauthenticated_error_omits_database_address(start, monkeypatch, path):
    api = start(api_key="admin-key", background=False)

    def fail_to_connect():
        raise UnavailableError("database-unavailable", "host db-7, user ops", "Try again.")

    monkeypatch.setattr(api.service.database, "begin_read_committed", fail_to_connect)
    monkeypatch.setattr(api.app.state.api_key_cache, "_load_time", float("-inf"))
    assert "db-7" not in assert_problem(api.get(path), 503, "database-unavailable")


@pytest.mark.parametrize(
    ("url", "expected_origin"),
    [
        ("search.example:8000", "https://search.example:8000"),
        ("http://search.example:8000", "http://search.example:8000"),
        ("localhost:8000", "http://localhost:8000"),
        ("[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_client_without_scheme_uses_https_for_remote_host(url, expected_origin):
    requested_urls = []

    def handle_request(request):
        requested_urls.append(str(request.url))
        return httpx.Response(200, json={"collections": []})

    with Client(url, key="key", transport=httpx.MockTransport(handle_request)) as client:
        client.collections()
    assert requested_urls == [f"{expected_origin}/v1/collections"]
