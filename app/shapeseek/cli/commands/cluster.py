"""`shapeseek worker` and `move`."""

import signal
import sys
import threading
from contextlib import suppress

import typer

from shapeseek.cli.commands.backup import print_copy_result
from shapeseek.cli.context import open_command_service, open_storage
from shapeseek.cli.options import DataOption
from shapeseek.cli.output import show_progress
from shapeseek.core.errors import InvalidInputError


def worker(data: DataOption = None) -> None:
    """Run jobs, train models and build snapshots, without HTTP. Any number can run."""
    from shapeseek.core.logging import configure_json_logging
    from shapeseek.core.settings import load_settings

    # It may share the replicas' environment.
    settings = load_settings(data=data, jobs=True, reserved_workers=0)
    configure_json_logging(settings.log_level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that jobs are requeued
    with (
        open_command_service(settings, "warm_up", must_exist=True) as service,
        suppress(KeyboardInterrupt),
    ):
        from shapeseek.background.scheduler import BackgroundScheduler

        service.workers.wait_until_ready()
        service.extractor.embedder.is_serving = True
        with BackgroundScheduler(service):
            typer.echo("Working.")
            threading.Event().wait()


def move(data: DataOption = None) -> None:
    """Copy a data directory to SHAPESEEK_DATABASE_URL and SHAPESEEK_FILES_URL, and verify the copy.

    Stop its server first. The directory is left unchanged.
    """
    from shapeseek.core.settings import load_settings
    from shapeseek.services.admin.storage_migration import migrate_storage

    target_settings = load_settings(data=data)
    if not (target_settings.database_url and target_settings.files_url):
        hint = "Set both SHAPESEEK_DATABASE_URL and SHAPESEEK_FILES_URL."
        raise InvalidInputError("no-target", "The target database or file store is not set.", hint)
    source_settings = target_settings.model_copy(update={"database_url": None, "files_url": None})
    with (
        open_storage(source_settings, must_exist=True) as source,
        open_storage(target_settings) as target,
        show_progress("Moving") as update_progress,
    ):
        faults = migrate_storage(source, target, update_progress)
    print_copy_result(f"Moved {source_settings.data}, and verified every row and file", faults)
