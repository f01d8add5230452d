"""`shapeseek import`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from shapeseek.cli.context import load_command_settings
from shapeseek.cli.importing.report import ImportReport
from shapeseek.cli.importing.targets import ImportRequest, open_import_target, print_dry_run
from shapeseek.cli.options import CollectionArgument, DataOption, UrlOption
from shapeseek.cli.output import escape_for_terminal
from shapeseek.core.processes import pause_garbage_collection
from shapeseek.core.profile import Profile


def import_files(
    collection: CollectionArgument,
    path: Annotated[
        Path,
        typer.Argument(
            help="A directory, archive, manifest, annotation file or image.",
            metavar="PATH",
            exists=True,
        ),
    ],
    profile: Annotated[
        Profile | None,
        typer.Option(help="The profile of a new collection, instead of the inferred one."),
    ] = None,
    neural: Annotated[
        bool | None,
        typer.Option(
            help="Whether a new collection has the neural descriptor. By default, all but shapes."
        ),
    ] = None,
    format: Annotated[
        Literal[
            "images",
            "directories",
            "masks",
            "manifest",
            "coco",
            "labelme",
            "yolo",
            "voc",
            "cvat",
            "uspto",
        ]
        | None,
        typer.Option(help="Read only this format, instead of detecting each file's."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be imported, and store nothing.")
    ] = False,
    entry: Annotated[
        str | None,
        typer.Option(help="Import only what this manifest or annotation file in PATH lists."),
    ] = None,
    prefix: Annotated[str, typer.Option(help="A prefix for each image's id.")] = "",
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace files that have changed.")
    ] = False,
    pieces: Annotated[
        bool, typer.Option("--pieces", help="A region for each connected component of a mask.")
    ] = False,
    split: Annotated[bool, typer.Option(help="Detect the figures on each page.")] = True,
    dates: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="The order of day and month in a table.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal separator in a table.")
    ] = None,
    mask_background: Annotated[
        Literal["black", "white"] | None, typer.Option(help="The background color of masks.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write each file's outcome here, as JSON Lines.")
    ] = None,
    data: DataOption = None,
    url: UrlOption = None,
) -> None:
    """Add images to a collection, which is created if it is missing.

    It can be interrupted and resumed. The exit status is 1 if any file failed.
    """
    with ExitStack() as resources:
        with pause_garbage_collection():
            settings = load_command_settings(data)
            target = resources.enter_context(open_import_target(url, data, settings))
            from shapeseek.core.types import validate_model
            from shapeseek.importers.discovery import build_import_plan, open_local_tree
            from shapeseek.importers.options import ImportOptions

        tree, single_file = resources.enter_context(open_local_tree(path, settings))
        report_file = resources.enter_context(report.open("w")) if report else None
        options = validate_model(
            ImportOptions,
            profile=profile,
            neural=neural,
            format=format,
            entry=single_file or entry,
            prefix=prefix,
            replace=replace,
            pieces=pieces,
            split=split,
            dates=dates,
            decimal=decimal,
            mask_background=mask_background,
        )
        request = ImportRequest(collection, tree, build_import_plan(tree, options), options)
        for note in request.plan.notes:
            typer.echo(escape_for_terminal(note), err=not dry_run)
        import_report = ImportReport(report_file)
        if dry_run:
            print_dry_run(request, target, settings, import_report)
        else:
            target.store_files(request, import_report)
    import_report.print_summary(collection)
    raise typer.Exit(0 if import_report.is_success else 1)
