"""`shapeseek backup`, `restore` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from shapeseek.cli.context import load_command_settings, open_command_service, open_storage
from shapeseek.cli.options import DataOption
from shapeseek.cli.output import escape_for_terminal, show_progress

BackupDirectoryArgument = Annotated[
    Path, typer.Argument(help="The backup directory.", metavar="DIR", show_default=False)
]


def backup(directory: BackupDirectoryArgument, data: DataOption = None) -> None:
    """Copy the database and files to a new directory. The server can keep running."""
    from shapeseek.services.admin.backup import create_backup

    settings = load_command_settings(data)
    with (
        open_storage(settings, must_exist=True) as storage,
        show_progress("Copying") as update_progress,
    ):
        faults = create_backup(storage, directory, update_progress)
    print_copy_result(f"Backed up to {directory}", faults)


def restore(
    directory: BackupDirectoryArgument,
    keep_keys: Annotated[
        bool,
        typer.Option(
            "--keep-keys", help="Keep the backup's API keys active, even any revoked since."
        ),
    ] = False,
    data: DataOption = None,
) -> None:
    """Fill an empty data directory or database from a backup, and revoke its API keys."""
    from shapeseek.services.admin import backup as backups

    with (
        open_storage(load_command_settings(data)) as storage,
        show_progress("Copying") as update_progress,
    ):
        result = backups.restore_backup(storage, directory, update_progress, keep_keys=keep_keys)
    if result.revoked_key_count:
        typer.echo(
            f"API keys revoked: {result.revoked_key_count}, since the backup does not show which "
            "were revoked after it. Issue new ones with `shapeseek keys create`, to the same "
            "owners so that they keep their saved searches.",
            err=True,
        )
    print_copy_result(f"Restored {directory}", result.faults)


def print_copy_result(summary: str, faults: list[str]) -> None:
    """Print the outcome of a backup, restore or move. Any fault gives exit status 1."""
    if not faults:
        typer.echo(f"{summary}.")
        return
    for fault in faults:
        typer.echo(escape_for_terminal(fault), err=True)
    hint = "Everything else is intact. `shapeseek check` gives the repair for each."
    typer.echo(f"{summary}, but files are missing or corrupt: {len(faults)}. {hint}", err=True)
    raise typer.Exit(1)


def check(
    remove_strays: Annotated[
        bool,
        typer.Option("--remove-strays", help="Delete the files that no database row references."),
    ] = False,
    data: DataOption = None,
) -> None:
    """Compare database, files and indexes, and repair what can be repaired.

    The exit status is 1 if a fault remains.
    """
    with open_command_service(load_command_settings(data), "lazy", must_exist=True) as service:
        from shapeseek.services.admin import integrity_check

        with show_progress("Checking") as update_progress:
            findings = list(
                integrity_check.check_integrity(
                    service, update_progress, remove_strays=remove_strays
                )
            )
    for repaired, text in findings:
        typer.echo(f"{'Repaired' if repaired else 'Fault'}: {escape_for_terminal(text)}")
    if not all(finding.is_repaired for finding in findings):
        raise typer.Exit(1)
    typer.echo("All is in order.")
