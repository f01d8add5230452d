"""`shapeseek delete`."""

from typing import Annotated

import typer

from shapeseek.cli.context import open_client
from shapeseek.cli.options import CollectionArgument, DataOption, UrlOption
from shapeseek.cli.output import escape_for_terminal


def delete(
    collection: CollectionArgument,
    ids: Annotated[list[str], typer.Argument(help="The ids of the images.", metavar="ID")],
    documents: Annotated[
        bool,
        typer.Option("--documents", help="The ids are documents: delete them with their images."),
    ] = False,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Permanently delete images or documents.

    It stops at the first id that does not exist.
    """
    with open_client(url, data, worker_count=1) as client:
        target = client.collection(collection)
        delete_resource = target.delete_document if documents else target.delete_image
        resource_name = "document" if documents else "image"
        for id in dict.fromkeys(ids):
            delete_resource(id)
            typer.echo(escape_for_terminal(f"Deleted {resource_name} {id}."))
