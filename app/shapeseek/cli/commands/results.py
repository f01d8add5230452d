"""`shapeseek export` and `shapeseek drift`."""

import json
import zipfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from shapeseek.cli.context import is_remote, open_client
from shapeseek.cli.options import CollectionArgument, DataOption, JsonOption, UrlOption
from shapeseek.cli.output import escape_for_terminal, print_table
from shapeseek.core.errors import InvalidInputError

_FORMATS_BY_EXTENSION: dict[str, Literal["csv", "coco"]] = {".csv": "csv", ".zip": "coco"}


def export_results(
    collection: CollectionArgument,
    file: Annotated[
        Path,
        typer.Argument(
            help="NAME.csv, or NAME.zip for COCO with the images.", metavar="FILE", dir_okay=False
        ),
    ],
    filter: Annotated[
        str | None, typer.Option(help='A JSON filter, such as {"status": "defective"}.')
    ] = None,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Write labels and stored predictions as CSV or COCO.

    The exit status is 1 if an image could not be exported.
    """
    if (format := _FORMATS_BY_EXTENSION.get(file.suffix.lower())) is None:
        message = f"FILE has the extension {file.suffix!r}."
        raise InvalidInputError("invalid-request", message, "Use .csv, or .zip for COCO.")
    with open_client(url, data, worker_count=1) as client:
        client.collection(collection).export_results(file, format, filter)
    typer.echo(escape_for_terminal(f"Wrote {file}"))
    if format == "coco":
        with zipfile.ZipFile(file) as archive:
            has_errors = "export-errors.txt" in archive.namelist()
        if has_errors:
            typer.echo("Some images are missing: see export-errors.txt in the archive.", err=True)
            raise typer.Exit(1)


def print_drift(
    collection: CollectionArgument, as_json: JsonOption = False, url: UrlOption = None
) -> None:
    """Compare the frames that a server classified last with the good frames."""
    if not is_remote(url, None):
        message = "Only a running server has recent frames."
        raise InvalidInputError("invalid-request", message, "Give --url, or set SHAPESEEK_URL.")
    with open_client(url, None) as client:
        report = client.collection(collection).get_drift()
    if as_json:
        typer.echo(json.dumps(report))
        return
    typer.echo(escape_for_terminal(f"{report['verdict']}: {report['detail']}"))
    if report["measures"]:
        print_table(
            ("measure", "median", "lower limit", "upper limit"),
            (
                [measure["name"], measure["median"], measure["lower_limit"], measure["upper_limit"]]
                for measure in report["measures"]
            ),
        )
