"""Keys, roles, collection restrictions, and the audit log."""

import re

import pytest
from starlette.routing import Mount

from shapeseek.services.admin.api_keys import ApiKeyRequest, create_key, revoke_key
from shapeseek.storage import tables
from tests.clients import assert_problem, assert_status, wait_until
from tests.images import draw_block

PUBLIC_PATHS = {"/", "/healthz", "/livez", "/docs", "/openapi.json", "/docs-assets", "/web"}
COLLECTION_URL = "/v1/collections/c"


def use_new_key(api, role="admin", owner="office", **limits):
    """Create a key, send it from now on, and return its id."""
    id, key = create_key(api.service, ApiKeyRequest(owner=owner, role=role, **limits))
    api.headers["Authorization"] = f"Bearer {key}"
    return id


def list_protected_routes(api):
    """Every method and path: those in the OpenAPI document, and the hidden and mounted ones."""
    paths = api.app.openapi()["paths"]
    routes = {(method.upper(), path) for path in paths for method in paths[path]}
    for route in api.app.routes:
        if isinstance(route, Mount) or getattr(route, "methods", None):
            routes.add(("GET", re.sub(":path", "", route.path)))
    return sorted(call for call in routes if call[1] not in PUBLIC_PATHS)


def fill_path_parameters(path):
    return re.sub(r"\{\w+\}", "1", path.replace("{name}", "c"))


@pytest.fixture
def admin_client(start):
    api = start(client="192.0.2.1", api_key="sesame")
    api.headers["Authorization"] = "Bearer sesame"
    api.create_collection("shapes", descriptors=["cch"])
    api.add(draw_block(9, 9), id="1", label="square")
    return api


def test_route_without_key_is_rejected_unless_public(admin_client):
    del admin_client.headers["Authorization"]
    routes = list_protected_routes(admin_client)
    assert {("GET", "/metrics"), ("GET", "/v1/jobs/{job}"), ("GET", "/v1/audit")} <= set(routes)
    for method, path in [*routes, ("GET", "/no-such-route")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert_problem(
                admin_client.request(method, fill_path_parameters(path), headers=headers),
                401,
                "key-needed",
            )
    for path in PUBLIC_PATHS - {"/docs-assets", "/web"}:
        assert admin_client.get(path).status_code == 200


def test_restricted_key_cannot_access_other_collection(admin_client):
    job = assert_status(admin_client.post(f"{COLLECTION_URL}/evaluations", json={}), 202)["id"]
    admin_client.create_collection("shapes", "mine", descriptors=["cch"])
    use_new_key(admin_client, collections=["mine", "next"])
    for method, path in list_protected_routes(admin_client):
        if "{name}" in path:
            assert_problem(
                admin_client.request(method, fill_path_parameters(path)), 403, "other-collection"
            )
        elif "{job}" in path:
            assert_problem(admin_client.request(method, path.format(job=job)), 404, "no-such-job")
    image = draw_block(9, 9)
    for response in (
        admin_client.send_form("/v1/search", image=image, collection=("mine", "c")),
        admin_client.send_form("/v1/compare", image=image, like="1", collection="c"),
        admin_client.send_form("/v1/describe", image=image, descriptor="cch", collection="c"),
        admin_client.post("/v1/collections", json={"name": "other", "profile": "shapes"}),
        admin_client.get("/metrics"),
        admin_client.get("/v1/audit"),
        admin_client.get("/v1/audit?collection=c"),
    ):
        assert_problem(response, 403, "other-collection")
    admin_client.create_collection("shapes", "next")
    assert [
        c["name"] for c in assert_status(admin_client.get("/v1/collections"))["collections"]
    ] == [
        "mine",
        "next",
    ]
    assert assert_status(admin_client.get("/v1/me"))["collections"] == ["mine", "next"]


def test_read_role_cannot_change_data(admin_client):
    before = assert_status(admin_client.get(f"{COLLECTION_URL}/images/1")) | {"links": None}
    use_new_key(admin_client, "read")
    assert admin_client.search_ids(image=draw_block(9, 9)) == ["1"]
    assert_status(admin_client.send_form(f"{COLLECTION_URL}/classify", image=draw_block(9, 9)))
    assert_problem(
        admin_client.send_form(f"{COLLECTION_URL}/classify", image=draw_block(9, 5), store=True),
        403,
        "role-needed",
    )
    for method, path in list_protected_routes(admin_client):
        is_update = method in ("PUT", "PATCH", "DELETE") and not path.startswith("/v1/searches")
        write_suffixes = "collections", "images", "imports", "tunings"
        if is_update or (method == "POST" and path.endswith(write_suffixes)):
            assert_problem(
                admin_client.request(method, fill_path_parameters(path)), 403, "role-needed"
            )
    assert [
        image | {"links": None}
        for image in assert_status(admin_client.get(f"{COLLECTION_URL}/images"))["images"]
    ] == [before]


def test_write_role_cannot_use_admin_routes(admin_client):
    use_new_key(admin_client, "write")
    admin_client.add(draw_block(9, 5))
    for response in (
        admin_client.patch(COLLECTION_URL, json={"frozen": True}),
        admin_client.delete(COLLECTION_URL),
        admin_client.get("/v1/audit"),
        admin_client.post(f"{COLLECTION_URL}/tunings", json={}),
    ):
        assert_problem(response, 403, "role-needed")


def test_first_key_enables_authentication_even_after_revocation(api, tmp_path):
    api.create_collection("shapes", descriptors=["cch"])
    api.add(draw_block(9, 9), id="1")
    id = use_new_key(api)
    wait_until(lambda: api.get(COLLECTION_URL, headers={"Authorization": ""}).status_code == 401)
    link = api.search_hits(image=draw_block(9, 9))[0]["links"]["original"]
    assert api.get(link, headers={"Authorization": ""}).status_code == 200
    secret = api.headers["Authorization"].split("_", 2)[2].encode()
    assert not any(secret in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    with api.service.database.begin_read_committed() as connection:  # PostgreSQL has no file here
        rows = [
            row
            for table in tables.SCHEMA.sorted_tables
            for row in connection.execute(table.select())
        ]
    dump = repr([tuple(row) for row in rows])
    assert id in dump
    assert secret.decode() not in dump
    revoke_key(api.service, id)
    wait_until(lambda: api.get(COLLECTION_URL).status_code == 401)
    del api.headers["Authorization"]
    assert_problem(api.get(link), 401, "key-needed")
    assert_problem(api.get(COLLECTION_URL), 401, "key-needed")


def test_first_key_serves_workbench_to_other_machines(start):
    api = start(client="192.0.2.1")
    assert_problem(api.get("/"), 403, "foreign-address")
    create_key(api.service, ApiKeyRequest(owner="office"))
    wait_until(lambda: api.get("/").status_code == 200)


def test_key_above_rate_limit_gets_retry_after(admin_client):
    use_new_key(admin_client, rate=0.01)
    assert_status(admin_client.get(COLLECTION_URL))
    assert_problem(response := admin_client.get(COLLECTION_URL), 429, "too-fast")
    assert 50 < int(response.headers["retry-after"]) <= 100
    assert_status(admin_client.get("/healthz"))
    assert_status(admin_client.get(COLLECTION_URL, headers={"Authorization": "Bearer sesame"}))


def test_audit_log_records_writes_and_key_changes(api):
    api.create_collection("shapes", descriptors=["cch"])
    id = use_new_key(api, owner="line-3")
    wait_until(lambda: assert_status(api.get("/v1/me"))["owner"] == "line-3")
    api.headers.update({"ShapeSeek-User": "shift%20%C3%A9", "X-Request-Id": "r-1"})
    api.add(draw_block(9, 9), id="a", label="hidden", metadata={"lot": "hidden"})
    assert_status(
        api.send_form(f"{COLLECTION_URL}/images", image=draw_block(9, 9), id="a")
    )  # a repeat,
    assert_problem(api.delete(f"{COLLECTION_URL}/images/b"), 404, "no-such-image")  # a refusal
    api.search_hits(like="a")  # and a search are no changes
    assert_status(api.send_form(f"{COLLECTION_URL}/images/a", "PUT", image=draw_block(9, 5)))
    assert_status(api.patch(f"{COLLECTION_URL}/images/a", json={"label": "hidden-2"}))
    assert_status(api.delete(f"{COLLECTION_URL}/images/a"), 204)
    assert_status(api.delete(COLLECTION_URL), 204)
    response = api.get("/v1/audit")
    entries = assert_status(response)["entries"]
    assert [(entry["action"], entry["target"]) for entry in entries] == [
        ("create-collection", None),
        ("create-key", id),
        *((f"{action}-image", "a") for action in ("add", "replace", "change", "delete")),
        ("delete-collection", None),
    ]
    actor = {"key": id, "owner": "line-3", "user": "shift é", "request": "r-1", "collection": "c"}
    assert entries[2].items() >= actor.items()
    assert "hidden" not in response.text
    assert (
        assert_status(api.get(f"/v1/audit?after={entries[-2]['number']}"))["entries"]
        == entries[-1:]
    )
