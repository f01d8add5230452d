"""One real server for each module of client tests."""

import socket
import threading

import pytest
import uvicorn

from shapeseek.api.app import create_app
from shapeseek.background.scheduler import BackgroundScheduler
from shapeseek.client import Client
from shapeseek.core.settings import Settings
from shapeseek.services.context.service_context import ServiceContext
from tests.clients import wait_until

API_KEY = "k" * 32


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def server_address(data_directory, workers):
    settings = Settings(data=data_directory, api_key=API_KEY)
    with (
        ServiceContext(settings, workers) as service,
        BackgroundScheduler(service),
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server = uvicorn.Server(uvicorn.Config(create_app(service), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def client(server_address, monkeypatch):
    """The environment names the server too, as the guides expect."""
    monkeypatch.setenv("SHAPESEEK_URL", server_address)
    monkeypatch.setenv("SHAPESEEK_API_KEY", API_KEY)
    with Client() as client:
        yield client
