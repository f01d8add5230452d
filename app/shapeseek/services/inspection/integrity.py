"""Checking the stored versions of an anomaly model."""

from collections.abc import Iterator

from shapeseek.services.inspection.state import get_active_version, is_version_fixed
from shapeseek.storage.array_files import UNPACK_ERRORS, unpack_arrays
from shapeseek.storage.database import Database
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import AnomalyState, Collection
from shapeseek.storage.repositories.inspection import versions


def check_anomaly_versions(
    database: Database, collection: Collection
) -> Iterator[tuple[bool, str]]:
    """Delete damaged versions, unless frozen or pinned. Yield (is repaired, text) for each."""
    with database.begin_snapshot_read() as connection:
        infos = versions.list_versions(connection, collection.key)
        damaged_digests = {
            digest
            for digest in {info["weights"] for info in infos}
            if not _is_intact(versions.find_weights(connection, collection.key, digest))
        }
    for number in (info["version"] for info in infos if info["weights"] in damaged_digests):
        summary = f"version {number} of its anomaly model"
        if _delete_unless_fixed(database, collection, number):
            yield True, f"{summary} was damaged, and was deleted."
        else:
            hint = "Restore a backup, or unfreeze and unpin the collection and check again."
            yield False, f"{summary} is damaged. {hint}"


def _is_intact(data: bytes | None) -> bool:
    try:
        unpack_arrays(data or b"")
    except UNPACK_ERRORS:
        return False
    return True


def _delete_unless_fixed(database: Database, collection: Collection, number: int) -> bool:
    with database.begin_write() as connection:
        latest = collections.lock_collection(connection, collection)
        if is_version_fixed(latest) and number == get_active_version(latest):
            return False
        versions.delete_versions(connection, latest.key, [number])
        if number == latest.anomaly_state["version"]:  # a revision of 0 makes it stale
            state: AnomalyState = {**latest.anomaly_state, "version": None, "revision": 0}
            collections.update_model_info(connection, latest, {"anomaly": state})
    return True
