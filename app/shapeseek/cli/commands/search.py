"""`shapeseek search` and `shapeseek rerun`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from shapeseek.cli.context import open_query_client
from shapeseek.cli.options import (
    CollectionArgument,
    DataOption,
    JsonOption,
    MaskOption,
    MetricOption,
    UrlOption,
)
from shapeseek.cli.output import escape_for_terminal, print_facets, print_hits, print_warnings
from shapeseek.core.errors import InvalidInputError


def search(
    collection: CollectionArgument,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Images or PDFs. Several are views of one object.",
            metavar="FILE",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    text: Annotated[
        str | None, typer.Option(help="A description in words, alone or with images.")
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(
            help="Search by a stored image, region or document. Repeatable.", metavar="ID"
        ),
    ] = None,
    feedback: Annotated[
        list[str] | None,
        typer.Option(help="As --like, but as feedback, which confirms nothing.", metavar="ID"),
    ] = None,
    unlike: Annotated[
        list[str] | None,
        typer.Option(
            help="A stored image, region or document as negative feedback. Repeatable.",
            metavar="ID",
        ),
    ] = None,
    mask: MaskOption = None,
    page: Annotated[
        int | None, typer.Option(help="Only this page of the first input, from 1.")
    ] = None,
    box: Annotated[
        str | None,
        typer.Option(help="Only this rectangle of the first input.", metavar="X,Y,WIDTH,HEIGHT"),
    ] = None,
    polygon: Annotated[
        str | None, typer.Option(help="A polygon, instead of --mask.", metavar="X,Y,X,Y,...")
    ] = None,
    rle: Annotated[
        str | None, typer.Option(help="COCO run lengths, instead of --mask.", metavar="JSON")
    ] = None,
    k: Annotated[int, typer.Option("-k", "--k", help="The number of hits.")] = 10,
    offset: Annotated[int, typer.Option(help="The number of best hits to skip.")] = 0,
    descriptor: Annotated[str | None, typer.Option(help="Rank by this descriptor only.")] = None,
    metric: MetricOption = None,
    turns: Annotated[
        int | None,
        typer.Option(
            help="With --descriptor: also match rotations by multiples of this angle.",
            metavar="45|90",
        ),
    ] = None,
    mirror: Annotated[
        bool, typer.Option("--mirror", help="With --descriptor: also match the reflected image.")
    ] = False,
    ratio: Annotated[
        float | None,
        typer.Option(
            help="With --descriptor: only hits within this multiple of the best distance."
        ),
    ] = None,
    filter: Annotated[
        str | None,
        typer.Option(
            help="""Conditions on labels and metadata: '{"class": {"under": "F16"}}'.""",
            metavar="JSON",
        ),
    ] = None,
    group_by: Annotated[
        str, typer.Option(help="One hit per region, image, document, or value of this field.")
    ] = "image",
    own_document: Annotated[
        bool, typer.Option(help="Include the documents of the --like inputs.")
    ] = True,
    priority_date: Annotated[
        str | None,
        typer.Option(help="Only what was published or filed by this date.", metavar="YYYY-MM-DD"),
    ] = None,
    date_field: Annotated[
        str | None, typer.Option(help="Compare --priority-date with only this metadata field.")
    ] = None,
    fold: Annotated[
        bool, typer.Option("--fold", help="Collapse near-duplicate drawings into one hit.")
    ] = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="Compare every region, instead of using the IVF index.")
    ] = False,
    facets: Annotated[
        bool, typer.Option("--facets", help="Also count the documents by class, year and assignee.")
    ] = False,
    save: Annotated[
        str | None, typer.Option(help="Save the search under this title.", metavar="TITLE")
    ] = None,
    as_json: JsonOption = False,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Find the images that are most similar to FILE, to stored ones, or to a description."""
    from shapeseek.client import Example

    if not (files or like or text):
        hint = "Give a FILE, --like or --text."
        raise InvalidInputError("invalid-request", "There is no query.", hint)
    # The API parses and validates the text values.
    options: dict[str, Any] = {
        "text": text,
        "mask": mask,
        "page": page,
        "box": box,
        "polygon": polygon,
        "rle": rle,
        "k": k,
        "offset": offset,
        "descriptor": descriptor,
        "metric": metric,
        "turns": turns,
        "mirror": mirror,
        "ratio": ratio,
        "filter": filter,
        "group_by": group_by,
        "own_document": own_document,
        "priority_date": priority_date,
        "date_field": date_field,
        "fold": fold,
        "exact": exact,
        "facets": facets,
    }
    with open_query_client(url, data) as client:
        hits = client.collection(collection).search(
            *files or (),
            like=[*(like or ()), *(Example(id, feedback=True) for id in feedback or ())],
            unlike=unlike or (),
            **options,
        )
        if save is not None:
            typer.echo(f"Saved as {hits.save(save).id}.", err=True)
    print_warnings(hits.warnings)
    if as_json:
        response = {"hits": hits, "model": hits.model, "warnings": hits.warnings}
        typer.echo(json.dumps(response | ({"facets": hits.facets} if facets else {}), indent=2))
    else:
        print_hits(hits, first_rank=offset + 1)
        print_facets(hits.facets or {})


def rerun(
    id: Annotated[str, typer.Argument(help="The id of a saved search.", metavar="ID")],
    added_only: Annotated[
        bool, typer.Option("--added-only", help="Search only the images that were added since.")
    ] = False,
    as_json: JsonOption = False,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Run a saved search again, and show which hits are new, kept and gone."""
    with open_query_client(url, data) as client:
        result = client.saved_search(id).rerun(added_only=added_only)
    print_warnings(result["warnings"])
    if as_json:
        typer.echo(json.dumps(result, indent=2))
        return
    print_hits(result["hits"])
    for hit in result["gone"]:
        reason = "deleted" if hit["gone"] else "no longer a hit"
        name = escape_for_terminal(hit["document"] or hit["id"])
        typer.echo(f"Gone: {name}, which had rank {hit['previous_rank']} ({reason}).")
