"""`shapeseek front-pages`."""

from typing import Annotated

import typer

from shapeseek.cli.context import open_client
from shapeseek.cli.options import CollectionArgument, DataOption, UrlOption
from shapeseek.cli.output import escape_for_terminal, show_progress

_OUTCOME_NAMES = {
    "updated": "read",
    "repeat": "read before",
    "ignored": "not patents",
    "failed": "failed",
}


def read_front_pages(
    collection: CollectionArgument,
    reread: Annotated[
        bool, typer.Option("--reread", help="Include the PDFs that were read without doubts.")
    ] = False,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Fill in the metadata of stored patent PDFs from their front pages."""
    with open_client(url, data) as client:
        job = client.collection(collection).read_front_pages(reread=reread)
        with show_progress("Reading") as update_progress:
            outcomes = job.wait(update_progress)["outcomes"]
        for entry in job.report():
            if entry["detail"]:
                typer.echo(escape_for_terminal(f"{entry['file']}: {entry['detail']}"))
    counts = (f"{outcomes.get(outcome, 0)} {name}" for outcome, name in _OUTCOME_NAMES.items())
    typer.echo(f"PDFs: {', '.join(counts)}.")
    if "failed" in outcomes:
        raise typer.Exit(1)
