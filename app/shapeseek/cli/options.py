"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DataOption = Annotated[
    Path | None,
    typer.Option(help="The data directory.  [default: ./shapeseek-data]", metavar="DIR"),
]
UrlOption = Annotated[
    str | None,
    typer.Option(
        "--url", help="Use this server, with the key in SHAPESEEK_API_KEY.", metavar="URL"
    ),
]
CollectionArgument = Annotated[
    str, typer.Argument(help="The collection's name.", metavar="COLLECTION", show_default=False)
]
MaskOption = Annotated[
    Path | None,
    typer.Option(help="A mask image, white on the foreground.", exists=True, dir_okay=False),
]
MetricOption = Annotated[
    Literal["l1", "l2"] | None,
    typer.Option(help="The distance metric, instead of the descriptor's default."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
