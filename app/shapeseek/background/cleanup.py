"""Periodic deletion of unreferenced files and of expired jobs, audit events and frames."""

from collections.abc import Sequence
from contextlib import suppress

from shapeseek.core.errors import NotFoundError
from shapeseek.services.collections.retention import expire_images
from shapeseek.services.context.file_cleanup import delete_pending_files
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.repositories import jobs
from shapeseek.storage.repositories.admin import audit_log
from shapeseek.storage.repositories.collections import Collection


def run_cleanup(storage: StorageContext, collections: Sequence[Collection]) -> None:
    """Each step reads first, so that an idle server begins no write transaction."""
    delete_pending_files(storage.database, storage.files)
    audit_days = storage.settings.audit_days
    with storage.database.begin_read_committed() as connection:
        has_expired_jobs = jobs.has_expired_jobs(connection)
        has_expired_events = audit_log.has_expired_events(connection, audit_days)
    if has_expired_jobs or has_expired_events:
        with storage.database.begin_write() as connection:
            jobs.delete_expired_jobs(connection)
            audit_log.delete_expired_events(connection, audit_days)
    for collection in collections:
        with suppress(NotFoundError):  # deleted concurrently
            expire_images(storage, collection)
