"""`shapeseek versions`."""

import json
from typing import Annotated

import typer

from shapeseek.cli.context import open_client
from shapeseek.cli.options import CollectionArgument, DataOption, JsonOption, UrlOption
from shapeseek.cli.output import print_table

app = typer.Typer(
    help="List, pin and roll back the versions of an anomaly model.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("list")
def list_versions(
    collection: CollectionArgument,
    as_json: JsonOption = False,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """List the retained versions, newest first."""
    with open_client(url, data, worker_count=1) as client:
        models = client.collection(collection).list_models()
    if as_json:
        typer.echo(json.dumps(models))
    elif not models:
        typer.echo("The collection has no anomaly model.")
    else:
        print_table(
            ("version", "created", "good frames", "examples", "threshold", "state"),
            (
                [
                    model["version"],
                    model["created"],
                    model["calibration"]["frame_count"],
                    sum(model["classes"].values()),
                    model["calibration"]["threshold"],
                    "pinned" if model["pinned"] else "active" if model["active"] else "",
                ]
                for model in models
            ),
        )


@app.command("pin")
def pin_version(
    collection: CollectionArgument,
    version: Annotated[int, typer.Argument(help="The model version.", metavar="VERSION", min=1)],
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Inspect with this version, whatever is trained later."""
    with open_client(url, data, worker_count=1) as client:
        client.collection(collection).pin_model(version)
    typer.echo(f"Pinned version {version}.")


@app.command("unpin")
def unpin_version(
    collection: CollectionArgument, data: DataOption = None, url: UrlOption = None
) -> None:
    """Inspect with the newest version."""
    with open_client(url, data, worker_count=1) as client:
        client.collection(collection).pin_model(None)
    typer.echo("The newest version is active.")


@app.command("rollback")
def roll_back_version(
    collection: CollectionArgument, data: DataOption = None, url: UrlOption = None
) -> None:
    """Pin the version before the active one."""
    with open_client(url, data, worker_count=1) as client:
        model = client.collection(collection).roll_back_model()
    typer.echo(f"Pinned version {model['version']}.")
