"""The `shapeseek` command."""

import gc
import os
import sys
from types import ModuleType
from typing import Annotated, cast

import typer

from shapeseek.cli.commands import (
    backup,
    classify,
    cluster,
    collections,
    delete,
    evaluation,
    front_pages,
    import_,
    index,
    keys,
    models,
    results,
    search,
    serve,
    versions,
)
from shapeseek.cli.output import escape_for_terminal
from shapeseek.core.errors import ShapeSeekError

app = typer.Typer(
    help="Search patent drawings, surface defects and silhouettes by example.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve.serve)
app.command()(serve.demo)
app.command("import")(import_.import_files)
app.command("collections")(collections.list_collections)
app.command("front-pages")(front_pages.read_front_pages)
app.command()(search.search)
app.command()(search.rerun)
app.command()(classify.classify)
app.command("export")(results.export_results)
app.command("drift")(results.print_drift)
app.command()(delete.delete)
app.command()(evaluation.evaluate)
app.command()(evaluation.tune)
app.add_typer(index.app, name="index")
app.add_typer(keys.app, name="keys")
app.add_typer(models.app, name="models")
app.add_typer(versions.app, name="versions")
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(backup.check)
app.command()(cluster.worker)
app.command(short_help="Copy a data directory to PostgreSQL and S3.")(cluster.move)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(version("shapeseek"))
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    # Requests already run in parallel, so BLAS threads would only oversubscribe the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # httpx would import its own command line, and so Rich, Pygments and Click, in 45 ms.
    sys.modules.setdefault("httpx._main", cast(ModuleType, None))
    try:
        app()
    except (ShapeSeekError, OSError) as error:
        sys.exit(f"shapeseek: {escape_for_terminal(error)}")
    finally:
        gc.freeze()  # or the interpreter's shutdown would traverse every module
