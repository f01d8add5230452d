"""Where an import stores its files.

A server needs them in an archive. A data directory reads them directly, which saves a copy of the
whole dataset, so it does not go through the client.
"""

import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, Protocol

import typer

from shapeseek.cli.context import create_command_service, is_remote, open_client, open_storage
from shapeseek.cli.importing.report import ImportReport
from shapeseek.cli.output import print_warnings, show_progress
from shapeseek.core.errors import NotFoundError, ShapeSeekError
from shapeseek.core.processes import pause_garbage_collection

if TYPE_CHECKING:
    from shapeseek.client import Client
    from shapeseek.core.settings import Settings
    from shapeseek.extraction.worker_pool import WorkerPool
    from shapeseek.importers.file_tree import FileTree
    from shapeseek.importers.import_plan import ImportPlan
    from shapeseek.importers.options import ImportOptions

_LAST_COMMIT_SECONDS = 1  # a commit that is in progress at a cancel is reported just after it


@dataclass(frozen=True)
class ImportRequest:
    collection_name: str
    tree: FileTree
    plan: ImportPlan
    options: ImportOptions


class ImportTarget(Protocol):
    def find_collection(self, name: str) -> Mapping[str, Any] | None:
        """At least the `profile` and `good_label` of the collection, if it exists."""

    def store_files(self, request: ImportRequest, report: ImportReport) -> None: ...

    def open_workers(self) -> AbstractContextManager[WorkerPool]:
        """Local workers, for a dry run."""


@contextmanager
def open_import_target(
    url: str | None, data: Path | None, settings: Settings
) -> Iterator[ImportTarget]:
    if not is_remote(url, data):
        from shapeseek.embedded.workers import start_workers

        with start_workers(settings) as workers:  # they start while the files are discovered
            yield _LocalTarget(settings, workers)
        return
    with open_client(url, data) as client:
        client.call("GET", "/v1/me")  # reports a wrong address or key before any file is read
        yield _RemoteTarget(client)


def print_dry_run(
    request: ImportRequest, target: ImportTarget, settings: Settings, report: ImportReport
) -> None:
    """No file is uploaded, and no data directory is created."""
    from shapeseek.services.imports.preview import preview_import
    from shapeseek.services.imports.runner import FileSampler

    name = request.collection_name
    collection = target.find_collection(name)
    with target.open_workers() as workers:
        sampler = FileSampler(workers, settings, request.tree)
        preview = preview_import(sampler, name, collection, request.plan, request.options)
    state = "would be created with" if preview["new_collection"] else "has"
    typer.echo(f"Collection {name} {state} the profile {preview['profile']}.")
    report.add_entries(preview["files"])
    typer.echo("Dry run: nothing was stored.")


def _print_collection_created(name: str, profile: str) -> None:
    typer.echo(f"Created collection {name} with the profile {profile}.")


@dataclass(frozen=True)
class _LocalTarget:
    settings: Settings
    workers: WorkerPool

    def open_workers(self) -> AbstractContextManager[WorkerPool]:
        return nullcontext(self.workers)

    def find_collection(self, name: str) -> Mapping[str, Any] | None:
        try:
            with open_storage(self.settings, must_exist=True) as storage:
                collection = storage.get_collection(name)
        except NotFoundError:
            return None
        return {"profile": collection.profile, "good_label": collection.settings["good_label"]}

    def store_files(self, request: ImportRequest, report: ImportReport) -> None:
        name = request.collection_name
        with pause_garbage_collection():
            from shapeseek.background.pending_work import run_pending_work
            from shapeseek.services.imports.runner import ensure_collection, run_import
            from shapeseek.services.jobs.runner import JobProgress

        with create_command_service(self.settings, self.workers) as service:
            arguments = service, name, request.tree, request.plan, request.options
            profile, is_created = ensure_collection(*arguments)
            if is_created:
                _print_collection_created(name, profile)
            with show_progress("Importing") as update_progress:
                run_import(
                    *arguments,
                    progress=JobProgress(update_progress),
                    report=lambda entries: report.add_entries(
                        entry._asdict() for entry in entries.values()
                    ),
                )
            with show_progress("Indexing") as update_progress:
                warnings = run_pending_work(service, name, JobProgress(update_progress))
            print_warnings(warnings)


@dataclass(frozen=True)
class _RemoteTarget:
    client: Client

    def open_workers(self) -> AbstractContextManager[WorkerPool]:
        from shapeseek.extraction.worker_pool import WorkerPool

        return closing(WorkerPool(1))

    def find_collection(self, name: str) -> Mapping[str, Any] | None:
        collections = self.client.collections()
        return next((collection for collection in collections if collection["name"] == name), None)

    def store_files(self, request: ImportRequest, report: ImportReport) -> None:
        with TemporaryFile() as archive:
            _pack_files(request, archive, report)
            options = request.options.model_dump(exclude_defaults=True)
            job = self.client.collection(request.collection_name).import_archive(archive, options)
        if job.started["new_collection"]:
            _print_collection_created(request.collection_name, job.started["profile"])
        try:
            with show_progress("Importing") as update_progress:
                job.wait(update_progress)
        except KeyboardInterrupt:
            time.sleep(_LAST_COMMIT_SECONDS)
            raise
        finally:  # a canceled or failed job has a report too
            report.add_entries(job.report())


def _pack_files(request: ImportRequest, archive: IO[bytes], report: ImportReport) -> None:
    """Pack only the files that the import reads, and report the others here."""
    plan = request.plan
    report.add_entries(
        entry._asdict()
        for entry in plan.report_entries
        if entry.file in request.tree.rejected_files
        or (entry.outcome == "ignored" and entry.file not in plan.consumed_files)
    )
    with zipfile.ZipFile(archive, "w") as zip_file:
        for name in sorted(plan.consumed_files):
            try:
                zip_file.writestr(name, request.tree.read(name))
            except ShapeSeekError as error:
                report.add_entries([{"file": name, "outcome": "failed", "detail": str(error)}])
