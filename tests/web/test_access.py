"""Keys, other origins, proxies and the content security policy."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import Error, expect

import shapeseek
from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_drawing
from tests.clients import run_command, wait_until
from tests.web.page_actions import (
    API_KEY,
    build_file_payload,
    choose_files,
    consume_http_errors,
    expect_search,
    get_button,
    get_hit_cards,
    reload_search,
)

QUERY = build_file_payload("gear.png", encode_png(generate_drawing("gear", 4)))


def sign_in(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    get_button(page, "Sign in").click()


def read_tab_state(page):
    return page.evaluate("JSON.stringify([sessionStorage, localStorage, history.state])")


def test_cors_front_end_with_api_key_shows_thumbnails(
    page, front_end_origin, authenticated_server_url
):
    page.goto(front_end_origin)
    page.get_by_label("Server").fill(authenticated_server_url)
    page.get_by_label("Key").fill(API_KEY)
    page.get_by_label("Image").set_input_files(QUERY)
    images = page.get_by_role("img")
    expect(images).to_have_count(4)
    expect(images.first).to_have_attribute("alt", "gear-4")
    page.wait_for_function("[...document.images].every((image) => image.naturalWidth > 100)")


def test_sign_in_wrong_then_valid_key_allows_search_until_sign_out(page, authenticated_server_url):
    page.goto(authenticated_server_url)
    for key, expected_text in (("wrong", "That key was not accepted"), (API_KEY, "Drop or paste")):
        sign_in(page, key)
        expect(page.get_by_text(expected_text)).to_be_visible()
    with expect_search(page):
        choose_files(page, "Choose a file", QUERY)
    reload_search(page)
    expect(get_hit_cards(page).first.locator("image")).to_be_visible()
    get_button(page, "Sign out").click()
    expect(page.get_by_role("dialog", name="This server requires an API key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    page.go_back()
    sign_in(page, API_KEY)
    expect(page.get_by_text("Drop or paste")).to_be_visible()
    assert "gear" not in read_tab_state(page)
    assert consume_http_errors(page, 401) >= 3


def test_revoked_key_leaves_nothing_for_next_user(
    page, authenticated_server_url, authenticated_data_directory
):
    data_option = "--data", authenticated_data_directory
    output = run_command("keys", "create", "ada", *data_option)
    key = output.stdout.strip()
    key_id = re.search(r"\b[0-9a-f]{8}\b", output.stderr)[0]
    headers = {"Authorization": f"Bearer {key}"}

    def is_key_accepted():
        return page.request.get(f"{authenticated_server_url}/v1/me", headers=headers).ok

    wait_until(is_key_accepted)
    page.goto(f"{authenticated_server_url}/#/saved")
    sign_in(page, key)
    expect(page.get_by_text("before this server required a key")).to_be_visible()
    page.get_by_role("navigation").get_by_role("link", name="Search", exact=True).click()
    with expect_search(page):
        choose_files(page, "Choose a file", QUERY)
    page.locator(".hit-button").first.click()
    page.get_by_label("Note").fill("confidential")
    assert "confidential" in read_tab_state(page)

    run_command("keys", "revoke", key_id, *data_option)
    wait_until(lambda: not is_key_accepted())
    page.get_by_role("link", name="Collections").click()
    expect(page.get_by_role("alert")).to_contain_text("Your key is no longer valid")
    sign_in(page, API_KEY)
    expect(page.get_by_text("Drop or paste")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("Drop or paste")).to_be_visible()
    assert not re.search(r"confidential|gear|file\.", read_tab_state(page))
    assert consume_http_errors(page, 401) >= 2


def test_web_modules_reach_server_only_through_store():
    web_directory = Path(shapeseek.__file__).parent / "web"
    names = {
        path.name
        for path in web_directory.rglob("*.js")
        if re.search(r"\bfetch\(|/http\.js", path.read_text())
    }
    assert names == {"http.js", "store.js"}


@pytest.mark.parametrize(("role", "write_control_count"), [("read", 0), ("write", 1)])
def test_controls_by_role_show_only_permitted_actions(page, role, write_control_count):
    page.route("**/v1/me", lambda route: route.fulfill(json={"owner": "ada", "role": role}))
    page.goto("/#/collections")
    link = page.get_by_role("link", name="demo-defects", exact=True)
    expect(link).to_be_visible()
    assert get_button(page, "Create").count() == write_control_count
    link.click()
    expect(page.locator(".selectable").first).to_be_visible()
    assert page.get_by_role("link", name="Import").count() == write_control_count
    assert get_button(page, "Remove labels").count() == write_control_count
    assert get_button(page, "Delete").count() == 0
    page.locator(".selectable").first.dblclick()
    expect(page.get_by_role("region", name="Class")).to_be_visible()
    assert page.get_by_label("True class").count() == write_control_count


def test_workbench_under_path_prefix_requests_only_that_prefix(page, demo_client):
    prefix = str(demo_client.base_url.join("/tools/shapeseek/"))
    requested_urls = []

    def strip_prefix(route):
        route.continue_(url=route.request.url.replace("/tools/shapeseek", "", 1))

    page.route(f"{prefix}**", strip_prefix)
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(prefix)
    page.locator(".sample-query").first.click()
    expect(get_hit_cards(page).first.locator("image")).to_be_visible()
    assert [url for url in requested_urls if not url.startswith((prefix, "blob:"))] == []
    page.unroute_all(behavior="ignoreErrors")


def test_content_security_policy_inner_html_is_blocked(page, demo_client):
    policy = demo_client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    page.goto("/#/collections")
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("() => { document.body.innerHTML = '<b>text</b>' }")
    page.errors = [error for error in page.errors if "TrustedHTML" not in error]


def test_openapi_page_with_name_and_file_returns_hits(page):
    page.goto("/docs#/search/search_collection")
    get_button(page, "Try it out").click()
    page.get_by_placeholder("name").fill("demo-drawings")
    page.locator("input[type=file]").first.set_input_files(QUERY)
    with page.expect_response("**/search") as response:
        get_button(page, "Execute").click()
    assert response.value.json()["hits"][0]["id"] == "gear-4"
