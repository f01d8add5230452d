"""Expiry of the unlabeled frames that `classify` stored."""

import time

from sqlalchemy import Connection

from shapeseek.services.collections.images import delete_image_rows
from shapeseek.services.context.file_cleanup import begin_write_with_cleanup
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.images import find_expired_images

_EXPIRY_BATCH_SIZE = 1000  # bounds how long other writes wait


def expire_images(storage: StorageContext, collection: Collection) -> None:
    """Delete one batch of the frames that exceed `max_unlabelled` or `max_unlabelled_days`."""
    with storage.database.begin_read_committed() as connection:
        if not _find_expired_ids(connection, collection):
            return
    with begin_write_with_cleanup(storage.database, storage.files) as (connection, files_to_delete):
        latest = collections.begin_change(connection, collection)
        if ids := _find_expired_ids(connection, latest)[:_EXPIRY_BATCH_SIZE]:
            files_to_delete.names += delete_image_rows(connection, latest, ids)
            storage.record_audit_event(connection, "expire-image", latest.name, *ids)


def _find_expired_ids(connection: Connection, collection: Collection) -> list[str]:
    max_count = collection.settings["max_unlabelled"]
    max_age_days = collection.settings["max_unlabelled_days"]
    if not max_count and not max_age_days:
        return []
    created_before = time.time() - 86_400 * max_age_days if max_age_days else 0
    return find_expired_images(connection, collection.key, max_count, created_before)
