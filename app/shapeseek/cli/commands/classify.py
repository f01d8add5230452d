"""`shapeseek classify`."""

import base64
import json
from pathlib import Path
from typing import Annotated

import typer

from shapeseek.cli.context import open_query_client
from shapeseek.cli.options import CollectionArgument, DataOption, MaskOption, UrlOption
from shapeseek.cli.output import escape_for_terminal, format_box
from shapeseek.core.errors import InvalidInputError, ShapeSeekError
from shapeseek.replies import Classified, Verdict

_MAX_PRINTED_CONFIDENCE = 0.99  # rounding must not claim certainty
_REJECT_EXIT_STATUS = 3  # 1 is an error, and 2 a usage error


def classify(
    collection: CollectionArgument,
    files: Annotated[
        list[Path],
        typer.Argument(help="The frames to classify.", metavar="FILE", exists=True, dir_okay=False),
    ],
    mask: MaskOption = None,
    store: Annotated[
        bool, typer.Option("--store", help="Store each frame, unlabeled, with its prediction.")
    ] = False,
    id: Annotated[
        str | None, typer.Option("--id", help="Store the frame under this id. Implies --store.")
    ] = None,
    metadata: Annotated[
        str | None, typer.Option(help="A JSON object to store with each frame. Implies --store.")
    ] = None,
    heatmap: Annotated[
        Path | None,
        typer.Option(help="Write FILE.heatmap.png into this directory.", metavar="DIR"),
    ] = None,
    fail_on_reject: Annotated[
        bool,
        typer.Option("--fail-on-reject", help="Exit with status 3 unless every frame is good."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Print each frame's status, and the class of each defect."""
    for name, value in {"--mask": mask, "--id": id}.items():
        if value and len(files) > 1:
            message = f"{name} applies to one image, but {len(files)} files are given."
            raise InvalidInputError("invalid-request", message, "Give one FILE.")
    fields = None if metadata is None else _parse_metadata(metadata)
    if heatmap:
        if len({file.name for file in files}) < len(set(files)):
            message = "Several files have the same name, so their heatmaps would too."
            raise InvalidInputError("invalid-request", message, "Classify them separately.")
        heatmap.mkdir(parents=True, exist_ok=True)
    has_reject = False
    with open_query_client(url, data) as client:
        for file in files:
            try:
                verdict = client.collection(collection).classify(
                    file,
                    mask=mask,
                    store=store or id is not None or fields is not None,
                    id=id,
                    metadata=fields,
                    heatmap=heatmap is not None,
                )
            except ShapeSeekError:
                typer.echo(escape_for_terminal(f"Stopped at {file}."), err=True)
                raise
            if heatmap:
                _write_heatmap(verdict.pop("heatmap", None), heatmap / f"{file.name}.heatmap.png")
            if as_json:
                typer.echo(json.dumps({"file": str(file), **verdict}))
            else:
                _print_verdict(file, verdict)
            has_reject = has_reject or verdict["status"] != "good"
    if fail_on_reject and has_reject:
        raise typer.Exit(_REJECT_EXIT_STATUS)


def _parse_metadata(text: str) -> dict[str, object]:
    hint = 'Give an object, such as {"shift": 2}.'
    try:
        fields = json.loads(text)
    except ValueError as error:
        message = f"--metadata is not JSON: {error}."
        raise InvalidInputError("invalid-request", message, hint) from None
    if not isinstance(fields, dict):
        raise InvalidInputError("invalid-request", "--metadata is not a JSON object.", hint)
    return fields


def _write_heatmap(data_url: str | None, path: Path) -> None:
    if data_url is None:
        typer.echo(escape_for_terminal(f"The response has no heatmap for {path}."), err=True)
    else:
        path.write_bytes(base64.b64decode(data_url.partition(",")[2]))


def _print_verdict(file: Path, verdict: Verdict) -> None:
    descriptions = [_describe_region(region) for region in verdict["regions"]]
    for description in descriptions or ["no defect"]:
        typer.echo(escape_for_terminal(f"{file}: {description} ({verdict['status']})"))
    for warning in verdict["warnings"]:
        typer.echo(escape_for_terminal(f"{file}: {warning['detail']}"), err=True)


def _describe_region(region: Classified) -> str:
    location = f"at {format_box(region['box'])}"
    if not region["neighbours"]:
        return f"no match, {location}"
    if region["confidence"] is None and region["novelty"] <= 1:
        return f"{region['label']}, confidence not calibrated, {location}"
    if region["novel"] or region["confidence"] is None:
        return f"novel, nearest to {region['label']}, {location}"
    confidence = min(region["confidence"], _MAX_PRINTED_CONFIDENCE)
    return f"{region['label']}, {confidence:.0%} sure, {location}"
