"""The commands that start a server."""

import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from shapeseek.cli.context import describe_location, load_command_settings, open_command_service
from shapeseek.cli.options import DataOption
from shapeseek.cli.output import print_hits, print_table

if TYPE_CHECKING:
    from shapeseek.services.context.service_context import ServiceContext

HostOption = Annotated[
    str | None,
    typer.Option(help="The address to bind. Any but loopback needs a key.  [default: 127.0.0.1]"),
]
PortOption = Annotated[int | None, typer.Option(help="The TCP port.  [default: 8000]")]


def serve(data: DataOption = None, host: HostOption = None, port: PortOption = None) -> None:
    """Serve the workbench and the HTTP API."""
    _run_server(data, host, port, lambda service: None)


def demo(data: DataOption = None, host: HostOption = None, port: PortOption = None) -> None:
    """Index sample images, show one search and three inspections, and keep serving."""
    _run_server(data, host, port, _run_demo)


def _run_server(
    data: DataOption,
    host: HostOption,
    port: PortOption,
    before_serving: Callable[[ServiceContext], None],
) -> None:
    from shapeseek.core.logging import configure_json_logging

    settings = load_command_settings(data, host=host, port=port)
    configure_json_logging(settings.log_level)
    # uvicorn raises the signal again once it has drained, and jobs must then still be requeued.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with open_command_service(settings, "warm_up") as service:
        from shapeseek.api import server

        service.extractor.embedder.is_serving = True
        with server.bind_socket(service) as socket:
            typer.echo(f"Starting with the data in {describe_location(settings)}.", err=True)
            before_serving(service)
            server.serve(service, socket, lambda url: typer.echo(f"Serving at {url}/"))


def _run_demo(service: ServiceContext) -> None:
    from shapeseek.cli.demo_data import index_samples, run_sample_search
    from shapeseek.cli.demo_inspector import COLLECTION_NAME, index_line_frames, inspect_new_frames

    for name, count in index_samples(service).items():
        typer.echo(f"Collection {name}: {count} images")
    typer.echo(f"Collection {COLLECTION_NAME}: {index_line_frames(service)} images")
    title, hits = run_sample_search(service)
    typer.echo(f"\n{title}")
    print_hits(hits)
    typer.echo(f"\nThree new frames, inspected by {COLLECTION_NAME}:")
    print_table(
        ("frame", "status", "score", "threshold", "defects"),
        (
            [
                label,
                verdict["status"],
                verdict.get("anomaly_score"),
                verdict.get("threshold"),
                ", ".join(sorted({region["label"] for region in verdict["regions"]})),
            ]
            for label, verdict in inspect_new_frames(service).items()
        ),
    )
    typer.echo()
