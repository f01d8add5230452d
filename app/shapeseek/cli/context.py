"""Opening what a command works on: a server, or a data directory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from shapeseek.core.errors import InvalidInputError, NotFoundError
from shapeseek.core.processes import pause_garbage_collection

if TYPE_CHECKING:
    from shapeseek.client import Client
    from shapeseek.core.settings import Settings
    from shapeseek.embedded.workers import WorkerStartup
    from shapeseek.extraction.worker_pool import WorkerPool
    from shapeseek.services.context.service_context import ServiceContext
    from shapeseek.services.context.storage_context import StorageContext


def load_command_settings(data: Path | None, **overrides: Any) -> Settings:
    from shapeseek.core.settings import load_settings

    return load_settings(data=data, **overrides)


def describe_location(settings: Settings) -> str:
    return "the PostgreSQL database" if settings.database_url else str(settings.data.resolve())


def is_remote(url: str | None, data: Path | None) -> bool:
    """Whether the command uses a server. --data overrides SHAPESEEK_URL."""
    if url and data:
        message = "--data and --url cannot be combined."
        raise InvalidInputError("invalid-request", message, "Give only one of them.")
    return not data and bool(url or os.environ.get("SHAPESEEK_URL"))


def open_client(url: str | None, data: Path | None, *, worker_count: int | None = None) -> Client:
    """A client for the server, or for an existing data directory with `worker_count` workers."""
    from shapeseek.client import Client

    if is_remote(url, data):
        return Client(url, timeout=None)
    settings = load_command_settings(data)
    _check_installation(settings, must_exist=True)
    with pause_garbage_collection():
        overrides = {"workers": worker_count}
        return Client(path=settings.data, settings=overrides, timeout=None, patience=0)


def open_query_client(url: str | None, data: Path | None) -> Client:
    """Like `open_client`, but a server that has the data directory open runs the queries."""
    from shapeseek.cli.local_server import connect_local_server

    client = None if is_remote(url, data) else connect_local_server(data)
    return client or open_client(url, data, worker_count=1)


def _check_installation(settings: Settings, must_exist: bool) -> bool:
    """Whether an installation exists. A missing one is an error if `must_exist`, else a notice."""
    if settings.database_url or (settings.data / "shapeseek.db").exists():
        return True
    if must_exist:
        message = f"{describe_location(settings)} holds no installation."
        hint = "Name the data directory with --data or SHAPESEEK_DATA."
        raise NotFoundError("data-folder", message, hint)
    typer.echo(f"Creating the data directory {describe_location(settings)}.", err=True)
    return False


def open_storage(settings: Settings, *, must_exist: bool = False) -> StorageContext:
    """The database and file store, whether or not a server has them open too."""
    from shapeseek.services.context.storage_context import StorageContext

    _check_installation(settings, must_exist)
    return StorageContext(settings)


@contextmanager
def open_command_service(
    settings: Settings, worker_startup: WorkerStartup = "initialize", *, must_exist: bool = False
) -> Iterator[ServiceContext]:
    """The storage together with indexes and workers, for operations that the API lacks."""
    from shapeseek.embedded.workers import start_workers

    if must_exist:
        _check_installation(settings, must_exist)
    with (
        start_workers(settings, worker_startup) as workers,
        create_command_service(settings, workers) as service,
    ):
        yield service


def create_command_service(settings: Settings, workers: WorkerPool) -> ServiceContext:
    """Like `open_command_service`, with `workers` that the caller has started."""
    if not _check_installation(settings, must_exist=False):
        typer.echo("The first run after installing compiles for up to a minute.", err=True)
    with pause_garbage_collection():
        from shapeseek.services.context.service_context import ServiceContext

        return ServiceContext(settings, workers)
