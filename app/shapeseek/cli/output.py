"""Terminal output: progress bars, tables and hits."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from shapeseek.replies import Hit, ResponseWarning, describe_confirmation
from shapeseek.replies.documents import Facets
from shapeseek.replies.search import describe_figure, describe_prior_art


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a `(done, total)` callback, which updates a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def escape_for_terminal(value: object) -> str:
    """Format `value`, replacing control characters so that it cannot carry escape sequences."""
    if value is None:
        return ""
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else "?" for character in text)


def print_warnings(warnings: Iterable[ResponseWarning]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {escape_for_terminal(warning['detail'])}", err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column that is empty in every row is left out."""
    cells = [list(header), *([escape_for_terminal(value) for value in row] for row in rows)]
    columns = [column for column in zip(*cells, strict=True) if any(column[1:] or column)]
    widths = [max(map(len, column)) for column in columns]
    for line in zip(*columns, strict=True):
        typer.echo("  ".join(map(str.ljust, line, widths, strict=False)).rstrip())


def format_box(box: Sequence[int]) -> str:
    """Format `box` as --box accepts it."""
    return ",".join(map(str, box))


def _create_hit_row(rank: int, hit: Hit) -> list[object]:
    date = "undated" if hit.get("undated") else hit["metadata"].get("date")
    notes = [note for note in (describe_confirmation(hit), describe_prior_art(hit)) if note]
    notes += [f"also in {duplicate['id']}" for duplicate in hit.get("also_in", ())]
    if sheets := hit.get("sheets"):
        notes.append(f"{len(sheets)} matching sheet{'s' if sheets[1:] else ''}")
    links = {"cites": hit.get("cites"), "cited by": hit.get("cited_by")}
    notes += [f"{verb} {' '.join(ids)}" for verb, ids in links.items() if ids]
    location = hit["id"], hit["page"], describe_figure(hit), format_box(hit["box"])
    return [
        rank,
        hit.get("status"),
        hit["score"],
        *location,
        hit["document"],
        date,
        hit["label"],
        ", ".join(notes),
    ]


def print_hits(hits: Sequence[Hit], first_rank: int = 1) -> None:
    header = (
        "rank",
        "status",
        "score",
        "id",
        "page",
        "figure",
        "box",
        "document",
        "date",
        "label",
        "note",
    )
    if hits:
        print_table(header, (_create_hit_row(*entry) for entry in enumerate(hits, first_rank)))
    else:
        typer.echo("No hits: nothing in the collection passes the filters.")


def print_facets(facets: Facets) -> None:
    for name, entries in facets.items():
        counts = ", ".join(f"{entry['value'] or 'none'} ({entry['count']:,})" for entry in entries)
        typer.echo(f"{name}: {escape_for_terminal(counts)}")
