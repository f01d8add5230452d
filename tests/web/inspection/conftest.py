"""An in-process server with the fake patch encoder. It trains only when a test calls `train`."""

import socket
import threading

import pytest
import uvicorn

from tests.inspection.conftest import encoded_grids, tiny_model
from tests.inspection.frames import add_good_frames, train

__all__ = ["encoded_grids", "tiny_model"]


@pytest.fixture
def api(start, tiny_model, model_cache, encoded_grids):
    return start(background=False, neural_model=tiny_model)


@pytest.fixture
def page_origin(api):
    server = uvicorn.Server(
        uvicorn.Config(api.app, lifespan="off", log_config=None, access_log=False, ws="none")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def inspector(api):
    """A client whose collection `c` is trained on six good frames."""
    api.create_collection("defects", neural=True)
    add_good_frames(api, range(6))
    train(api)
    return api
