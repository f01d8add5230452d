"""Real servers, and a Chromium page whose console errors fail the test."""

import itertools
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_drawing
from tests.clients import build_command, start_server
from tests.web.page_actions import API_KEY, serve_front_end

_TIMEOUT_MS = 60_000  # only a failing test waits this long
expect.set_options(timeout=_TIMEOUT_MS)
_collection_numbers = itertools.count()


def pytest_itemcollected(item):
    """A browser's events race with the test on a busy host. The summary lists each rerun."""
    item.add_marker(pytest.mark.flaky(reruns=1))


@pytest.fixture(scope="session")
def chromium_path():
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return path or pytest.skip("there is no chromium-headless-shell or chromium on the PATH")


@pytest.fixture(scope="session")
def demo_data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="session")
def demo_client(chromium_path, demo_data_directory):
    """A client of the demo's server, which requires no API key."""
    with start_server(build_command("demo", "--data", demo_data_directory)) as (_, api, _):
        yield api


@pytest.fixture
def create_collection(demo_client):
    """A function that creates an empty collection of a profile, and returns its name."""

    def create(profile):
        name = f"scratch-{next(_collection_numbers)}"
        demo_client.create_collection(profile, name, neural=False)
        return name

    return create


@pytest.fixture(scope="session")
def authenticated_data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("authenticated")


@pytest.fixture(scope="session")
def front_end_origin():
    with serve_front_end() as origin:
        yield origin


@pytest.fixture(scope="session")
def authenticated_server_url(chromium_path, front_end_origin, authenticated_data_directory):
    """The URL of a second server, which requires an API key and allows the front end's origin."""
    settings = {"API_KEY": API_KEY, "CORS_ORIGINS": front_end_origin, "WORKERS": "1"}
    environment = {f"SHAPESEEK_{name}": value for name, value in settings.items()}
    command = build_command("serve", "--data", authenticated_data_directory)
    with start_server(command, **environment) as (_, api, _):
        api.headers["Authorization"] = f"Bearer {API_KEY}"
        api.create_collection("drawings")
        for kind in DRAWING_GENERATORS:
            api.add(generate_drawing(kind, 4), id=f"{kind}-4")
        yield str(api.base_url)


# Not "session": Playwright runs an event loop in this thread, which other tests cannot share.
@pytest.fixture(scope="package")
def browser(chromium_path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path, args=["--disable-gpu"])


@pytest.fixture
def page_origin(demo_client):
    return str(demo_client.base_url)


@pytest.fixture
def page(browser, page_origin):
    """A page that collects `page.errors`. Tests remove expected ones with `consume_http_errors`."""
    with browser.new_context(
        base_url=page_origin,
        locale="en-US",
        viewport={"width": 1366, "height": 768},
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        context.set_default_timeout(_TIMEOUT_MS)
        page = context.new_page()
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(error.stack))
        page.on(
            "console", lambda message: message.type == "error" and page.errors.append(message.text)
        )
        yield page
        assert page.errors == []
