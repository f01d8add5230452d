"""The outcome of each file of an import."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import IO, Any

import typer

from shapeseek.cli.output import escape_for_terminal

_MAX_PRINTED_FILES = {"planned": 5, "ignored": 3, "warning": 20, "failed": 20}  # by outcome
_OUTCOME_DESCRIPTIONS = {
    "repeat": "there already",
    "updated": "given labels or metadata",
    "warning": "with a warning",
}


class ImportReport:
    """Counts outcomes, and writes each entry to the `--report` file as it arrives."""

    def __init__(self, file: IO[str] | None) -> None:
        self._counts = Counter[str]()
        self._file = file
        self._messages: list[str] = []

    @property
    def is_success(self) -> bool:
        """Whether no file failed, and at least one was usable."""
        is_empty = self._counts.total() == self._counts["ignored"] + self._counts["warning"]
        return not (self._counts["failed"] or is_empty)

    def add_entries(self, entries: Iterable[Mapping[str, Any]]) -> None:
        for entry in entries:
            outcome = entry["outcome"]
            self._counts[outcome] += 1
            if self._counts[outcome] <= _MAX_PRINTED_FILES.get(outcome, 0):
                self._messages.append(f"{outcome.title()}: {entry['file']}: {entry['detail']}")
            if self._file:
                print(json.dumps(entry), file=self._file, flush=True)

    def print_summary(self, collection_name: str) -> None:
        for message in self._messages:
            typer.echo(escape_for_terminal(message), err=True)
        printable_count = sum(self._counts[outcome] for outcome in _MAX_PRINTED_FILES)
        if printable_count > len(self._messages) and not self._file:
            typer.echo("--report FILE lists the rest.", err=True)
        summary = ", ".join(
            f"{count} {_OUTCOME_DESCRIPTIONS.get(outcome, outcome)}"
            for outcome, count in sorted(self._counts.items())
        )
        typer.echo(f"{collection_name}: {summary or 'no files found'}")
