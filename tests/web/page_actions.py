"""User actions on the workbench, and a server for a cross-origin front end."""

import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import expect

from tests.clients import assert_status

API_KEY = "a-key-for-the-browser-tests"


def get_button(container, name):
    return container.get_by_role("button", name=name, exact=True)


def get_hit_cards(page):
    return page.get_by_role("list", name="Hits").get_by_role("listitem")


def build_file_payload(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def choose_files(page, label, files):
    with page.expect_file_chooser() as chooser:
        get_button(page, label).click()
    chooser.value.set_files(files)


def paste_image(page, png):
    """Write `png` to the clipboard and press Ctrl+V."""
    script = """(bytes) => navigator.clipboard.write([new ClipboardItem({
        "image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])"""
    page.evaluate(script, list(png))
    page.keyboard.press("Control+V")


def drop_path(page, path):
    """Drop the file or directory at `path` on the center of the page."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)  # or the target may be replaced
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 683, "y": 400, "data": data})


def drag_on_query_image(page, *points):
    """Drag the pointer through `points`, which are (x, y) in pixels of the query image."""
    script = """(element, points) => points.map(([x, y]) =>
        new DOMPoint(x, y).matrixTransform(element.getScreenCTM())).map(({x, y}) => [x, y])"""
    expect(page.locator(".page-loading")).to_have_count(0)
    first, *remaining_points = page.get_by_role("application").evaluate(
        script, [list(p) for p in points]
    )
    page.mouse.move(*first)
    page.mouse.down()
    for point in remaining_points:
        page.mouse.move(*point)
    page.mouse.up()


@contextmanager
def expect_search(page, response_filter="**/search"):
    """Yield a list that receives the hits of the block's search once they are rendered."""
    hits = []
    with page.expect_response(response_filter) as response:
        yield hits
    hits += response.value.json()["hits"]
    expect(page.locator(".hits")).not_to_have_attribute("aria-busy", "true")
    expect(get_hit_cards(page)).to_have_count(len(hits))


def reload_search(page):
    """Reload, and return the hits. A search that the previous document started is ignored."""
    load_events = []
    page.once("domcontentloaded", lambda event: load_events.append(event))
    with expect_search(page, lambda reply: load_events and reply.url.endswith("/search")) as hits:
        page.reload()
    return hits


def download_file(page, label):
    with page.expect_download() as download:
        get_button(page, label).click()
    return download.value


def consume_http_errors(page, status):
    """Remove the logged responses with HTTP `status` from `page.errors` and return their count."""
    other_errors = [error for error in page.errors if f"status of {status}" not in error]
    count = len(page.errors) - len(other_errors)
    page.errors = other_errors
    return count


@contextmanager
def fail_requests(page, url_pattern, method):
    """Respond with status 500 to the block's requests, of which there must be at least one."""

    def respond(route):
        if route.request.method == method:
            route.fulfill(status=500, json={"detail": "Internal error.", "advice": "See the log."})
        else:
            route.fallback()

    page.route(url_pattern, respond)
    yield
    page.unroute(url_pattern, respond)
    assert consume_http_errors(page, 500) > 0


def open_second_tab(page):
    """Open the URL of `page` in a tab that has its own session storage."""
    tab = page.context.new_page()
    tab.on("pageerror", lambda error: page.errors.append(error.stack))
    tab.goto(page.url)
    return tab


def run_tab_job(page, title, action):
    page.get_by_role("link", name=title, exact=True).click()
    get_button(page, action).click()
    expect(get_button(page, "Run again")).to_be_visible()


def fetch_labels(api, name, **condition):
    """Return the label that the server has for each image's last region."""
    query = {"filter": json.dumps(condition)} if condition else {}
    regions = assert_status(api.get(f"/v1/collections/{name}/regions", params=query))["regions"]
    return {region["image"]: region["label"] for region in regions}


@contextmanager
def serve_front_end():
    files = partial(SimpleHTTPRequestHandler, directory=Path(__file__).parent / "front_end")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()
