"""`shapeseek evaluate` and `shapeseek tune`."""

import base64
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shapeseek.cli.context import is_remote, open_client
from shapeseek.cli.options import CollectionArgument, DataOption, MetricOption, UrlOption
from shapeseek.cli.output import escape_for_terminal, print_table, print_warnings, show_progress
from shapeseek.core.errors import ShapeSeekError
from shapeseek.replies.evaluation import InspectionEvaluation

if TYPE_CHECKING:
    from shapeseek.client import Collection

_THUMBNAIL_SIZE = 224

LabelOption = Annotated[str, typer.Option(help="The field that holds the class.")]
GroupFieldOption = Annotated[
    str,
    typer.Option(
        help="Exclude regions that share this field with the query. `id`: only its image."
    ),
]
OutputOption = Annotated[
    Path | None, typer.Option(help="Write OUT.json and OUT.html.  [default: COLLECTION-COMMAND]")
]


def evaluate(
    collection: CollectionArgument,
    descriptor: Annotated[
        list[str] | None,
        typer.Option(
            "--descriptor",
            "-d",
            help="ccm1, ccm1:normalize=false, default or all.  Repeatable.  [default: the stored]",
        ),
    ] = None,
    metric: MetricOption = None,
    label: LabelOption = "label",
    apart: GroupFieldOption = "document",
    queries: Annotated[int, typer.Option(help="The maximum number of queries.")] = 10_000,
    inspection: Annotated[
        bool | None,
        typer.Option(help="Evaluate only the anomaly model, or only descriptors.  [default: both]"),
    ] = None,
    out: OutputOption = None,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Score the anomaly model (false rejects, escapes) and descriptors (k-NN, mAP, recall)."""
    options = {
        "descriptors": descriptor or [],
        "metric": metric,
        "queries": queries,
        "label": label,
        "apart": apart,
        "inspection": inspection,
    }
    result, thumbnails = _run_job("evaluations", collection, options, data, url)
    print_warnings(result["warnings"])
    if not result["results"] and "inspection" not in result:
        raise typer.Exit(1)
    if "inspection" in result:
        _print_inspection(result["inspection"])
    if result["results"]:
        _print_descriptors(result)
    _write_reports("evaluate", result, thumbnails, out)


def _print_inspection(evaluation: InspectionEvaluation) -> None:
    point = evaluation["operating_point"]
    auroc = "" if evaluation["auroc"] is None else f" AUROC {evaluation['auroc']:.3f}."
    typer.echo(
        f"Held out in {evaluation['fold_count']} folds, at the threshold {point['threshold']:.3f}: "
        f"{point['false_reject_count']} of {evaluation['good_count']} good frames rejected, "
        f"{point['escape_count']} of {evaluation['defective_count']} defective ones passed.{auroc}"
    )
    if evaluation["skipped_count"]:
        typer.echo(f"{evaluation['skipped_count']} frames were skipped.")
    typer.echo()
    print_table(
        ("false_reject_rate", "threshold", "false rejects", "escapes"),
        (
            [
                f"{target['target_rate']:g}",
                target["threshold"],
                target["false_reject_count"],
                target["escape_count"],
            ]
            for target in evaluation["targets"]
        ),
    )
    typer.echo()


def _print_descriptors(result: dict[str, Any]) -> None:
    typer.echo(
        f"{result['queries']} queries, {result['regions']} regions, "
        f"{len(result['classes'])} classes\n"
    )
    print_table(
        ("descriptor", "5-NN", "by class", "mAP", "recall@10", "bull's-eye", "ms per image"),
        (
            [
                *(row[key] for key in ("name", "knn", "knn_class_mean", "map")),
                row["recall_at"]["10"],
                row["bullseye"],
                f"{row['ms_a_picture']:.1f}",
            ]
            for row in result["results"]
        ),
    )


def tune(
    collection: CollectionArgument,
    apply: Annotated[
        bool, typer.Option("--apply", help="Store the parameters that improve held-out accuracy.")
    ] = False,
    label: LabelOption = "label",
    apart: GroupFieldOption = "document",
    out: OutputOption = None,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Choose the CCM's parameters for a labeled collection."""
    result, thumbnails = _run_job(
        "tunings", collection, {"apply": apply, "label": label, "apart": apart}, data, url
    )
    typer.echo(
        f"5-NN accuracy on {result['folds']} held-out folds of {result['regions']} regions\n"
    )
    print_table(
        ("descriptor", "before", "after", "applied", "choice"),
        (
            [
                row["name"],
                row["held_back_before"],
                row["held_back_after"],
                "yes" if row["applied"] else "no",
                " ".join(map(str, row["params"][row["parameter"]])),
            ]
            for row in result["results"]
        ),
    )
    _write_reports("tune", result, thumbnails, out)


def _run_job(
    kind: Literal["evaluations", "tunings"],
    collection_name: str,
    options: dict[str, Any],
    data: Path | None,
    url: str | None,
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the result, and the thumbnails of its report."""
    # Without a server, only this command can do the collection's background work.
    must_settle = not is_remote(url, data)
    with open_client(url, data) as client, show_progress("Scoring") as update_progress:
        collection = client.collection(collection_name)
        if must_settle:
            collection.settle(math.inf)
        result: dict[str, Any] = collection.start(kind, options).wait(update_progress)
        if must_settle:  # applied parameters need their vectors recomputed
            collection.settle(math.inf)
        return result, _fetch_thumbnails(collection, result.get("inspection"))


def _fetch_thumbnails(
    collection: Collection, evaluation: InspectionEvaluation | None
) -> dict[str, str]:
    """Return data URLs of the worst frames, by region id."""
    thumbnails = {}
    for frame in evaluation["worst_good"] + evaluation["worst_defective"] if evaluation else []:
        with suppress(ShapeSeekError):  # the frame is listed without an image
            encoded_png = base64.b64encode(collection.thumbnail(frame, _THUMBNAIL_SIZE)).decode()
            thumbnails[frame["region"]] = f"data:image/png;base64,{encoded_png}"
    return thumbnails


def _write_reports(
    command_name: str, result: dict[str, Any], thumbnails: dict[str, str], out: Path | None
) -> None:
    from shapeseek.cli.report import render_report

    stem = (
        str(out or f"{result['collection']}-{command_name}")
        .removesuffix(".html")
        .removesuffix(".json")
    )
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.json").write_text(json.dumps(result, indent=1))
    Path(f"{stem}.html").write_text(render_report(command_name, result, thumbnails), "utf-8")
    typer.echo(escape_for_terminal(f"Wrote {stem}.json and {stem}.html"))
