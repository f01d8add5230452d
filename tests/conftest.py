"""Fixtures: a service on each database, a client for it, and the real data if it is available."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

import hypothesis
import pytest

from shapeseek.api.app import create_app
from shapeseek.background.scheduler import BackgroundScheduler
from shapeseek.core.settings import Settings
from shapeseek.extraction.worker_pool import WorkerPool
from shapeseek.services.context.service_context import ServiceContext
from tests.clients import InProcessClient
from tests.databases import add_shards, create_database, get_server_url, list_shard_server_urls
from tests.models import isolate_model_cache

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")

# The settings of the developer's installation must not affect the tests.
for variable in list(os.environ):
    if variable.startswith("SHAPESEEK_") and not variable.startswith("SHAPESEEK_TEST_"):
        del os.environ[variable]

# Most tests need no pretrained model. Subprocesses inherit the variable.
os.environ["SHAPESEEK_NEURAL"] = "false"
# A further worker would add seconds to the start of each server.
os.environ["SHAPESEEK_RESERVED_WORKERS"] = "0"
# As the command does. Idle BLAS threads spin, and take the cores from the other test processes.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SHAPESEEK_TEST_DATA"):
        pytest.skip("SHAPESEEK_TEST_DATA is not set to a directory of real data")
    return Path(os.environ["SHAPESEEK_TEST_DATA"])


@pytest.fixture(scope="session")
def workers():
    with closing(WorkerPool(2)) as pool:
        yield pool


@pytest.fixture
def postgresql_url():
    """The URL of a new, empty database, which is dropped after the test."""
    with create_database(get_server_url()) as url:
        yield url


@pytest.fixture
def index_url():
    """The URL of an empty coordinator."""
    with create_database(get_server_url()) as url:
        yield url


@pytest.fixture
def shard_urls():
    """An empty database on each of two shards."""
    with ExitStack() as stack:
        yield [stack.enter_context(create_database(url)) for url in list_shard_server_urls()]


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return None if request.param == "sqlite" else request.getfixturevalue("postgresql_url")


@pytest.fixture
def start(request, tmp_path, workers):
    """A function that starts a service on this test's data directory, and returns its client."""
    defaults = {"data": tmp_path / "data"}
    default_shard_urls = []
    if os.environ.get("SHAPESEEK_TEST_DISTRIBUTED"):
        defaults["index_url"] = request.getfixturevalue("index_url")
        default_shard_urls = request.getfixturevalue("shard_urls")
    with ExitStack() as exit_stack:

        def start_service(client="127.0.0.1", background=True, **settings):
            """`client` is the peer address of the requests. `background` runs the scheduler."""
            service = ServiceContext(Settings(**defaults | settings), workers)
            exit_stack.enter_context(service)
            add_shards(service, default_shard_urls)
            if background:
                exit_stack.enter_context(BackgroundScheduler(service))
            api = InProcessClient(
                create_app(service), base_url="http://127.0.0.1:8000", client=(client, 1)
            )
            api.service = service
            return exit_stack.enter_context(api)

        yield start_service


@pytest.fixture
def api(start, database_url):
    """A client, parametrized over both databases."""
    return start(database_url=database_url)


@pytest.fixture
def sqlite_client(start):
    """A client on SQLite only, for behavior that does not depend on the database."""
    return start()


@pytest.fixture
def model_cache(tmp_path_factory, monkeypatch):
    """An offline model cache that the tests share, separate from that of the developer."""
    return isolate_model_cache(monkeypatch, tmp_path_factory)
