"""Import an uploaded archive as a background job, or preview it."""

import os
import secrets
from collections import Counter
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

from shapeseek.core.errors import CollectionNotFoundError, NotFoundError
from shapeseek.core.jobs import ImportJobParams
from shapeseek.core.settings import Settings
from shapeseek.core.types import Profile
from shapeseek.importers import archives
from shapeseek.importers.discovery import build_import_plan
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan, ReportEntry
from shapeseek.importers.options import ImportOptions
from shapeseek.services.context.file_cleanup import stage_files
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.imports.preview import ImportPreview, preview_import
from shapeseek.services.imports.runner import (
    FileSampler,
    ensure_collection,
    get_existing_profile,
    run_import,
)
from shapeseek.services.jobs.management import JobResponse, start_job
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.files.base import translate_disk_errors
from shapeseek.storage.repositories import collections, job_reports, jobs
from shapeseek.storage.repositories.jobs import JobRecord


class StartedImport(JobResponse):
    profile: Profile
    new_collection: bool


def _unpack_archive(
    settings: Settings, archive: IO[bytes], options: ImportOptions, resources: ExitStack
) -> tuple[FileTree, ImportPlan]:
    """The tree can be read until `resources` is closed."""
    resources.enter_context(translate_disk_errors())
    temporary_file = resources.enter_context(TemporaryFile(dir=settings.data))  # noqa: SIM115
    tree = FileTree(settings, temporary_file)
    tree.add_archive(archive)
    return tree, build_import_plan(tree, options)


def preview_upload(
    service: ServiceContext, name: str, archive: IO[bytes], options: ImportOptions
) -> ImportPreview:
    try:
        collection = service.get_collection(name)
        existing = {"profile": collection.profile, "good_label": collection.settings["good_label"]}
    except NotFoundError:
        existing = None
    with ExitStack() as resources:
        tree, plan = _unpack_archive(service.settings, archive, options, resources)
        sampler = FileSampler(service.workers, service.settings, tree)
        return preview_import(sampler, name, existing, plan, options)


def start_import(
    service: ServiceContext, name: str, archive: IO[bytes], options: ImportOptions
) -> StartedImport:
    """Check `archive` against the limits, store it, and enqueue the import job."""
    with ExitStack() as resources:
        unpacked = None
        try:
            profile = get_existing_profile(service, name, options)
            is_new = False
            quota = archives.ExtractionQuota(service.settings, archive.seek(0, os.SEEK_END))
            for _ in archives.iterate_members(archive, quota):
                pass
        except CollectionNotFoundError:  # its profile depends on the files
            unpacked = _unpack_archive(service.settings, archive, options, resources)
            profile, is_new = ensure_collection(service, name, *unpacked, options)
        collection = service.get_collection(name)
        upload_name = f"{collection.storage_prefix}/imports/{secrets.token_hex(16)}"
        archive.seek(0)
        params: ImportJobParams = {"upload": upload_name, "options": options.model_dump()}
        with stage_files(service.files, {upload_name: archive}):
            if unpacked and service.settings.jobs:
                service.job_handoffs.put_value(upload_name, unpacked, resources)
            job = start_job(service, collection, "import", params)
    return {**job, "profile": profile, "new_collection": is_new}


def run_archive_import_job(
    service: ServiceContext, job: JobRecord[ImportJobParams], progress: JobProgress
) -> dict[str, int]:
    """Run an `import` job, and return the file count by outcome."""
    options = ImportOptions.model_validate(job.params["options"])
    with service.database.begin_read_committed() as connection:
        name = collections.get_collection_by_key(connection, job.collection_key).name
    counts: Counter[str] = Counter()

    def store_report_entries(entries: dict[int, ReportEntry]) -> None:
        if not entries:
            return
        counts.update(entry.outcome for entry in entries.values())
        rows = [
            {field: text and _sanitize_text(text) for field, text in entry._asdict().items()}
            | {"number": index}
            for index, entry in entries.items()
        ]
        with service.database.begin_write() as connection:
            latest = jobs.find_job(connection, job.key)
            if latest and latest.runner == job.runner:  # otherwise the lease was lost
                job_reports.upsert_report_entries(connection, job.key, rows)

    def is_cancelled() -> bool:
        """The heartbeat notices a cancel too late to stop the next commit."""
        with service.database.begin_read_committed() as connection:
            latest = jobs.find_job(connection, job.key)
        return latest is None or latest.state == "cancelled"

    with ExitStack() as resources:
        if not (unpacked := service.job_handoffs.take_value(job.params["upload"], resources)):
            with service.files.open(job.params["upload"]) as archive:
                unpacked = _unpack_archive(service.settings, archive, options, resources)
        tree, plan = unpacked
        run_import(
            service,
            name,
            tree,
            plan,
            options,
            progress=progress,
            report=store_report_entries,
            is_cancelled=is_cancelled,
        )
    return dict(counts)


def _sanitize_text(text: str) -> str:
    """PostgreSQL stores neither NUL nor lone surrogates."""
    return text.replace("\0", "").encode(errors="replace").decode()
