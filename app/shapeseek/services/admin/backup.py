"""Backups: a directory with an SQLite database, the files that it references, and checksums."""

import shutil
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from shapeseek.core.errors import ConflictError, InvalidInputError, UnavailableError
from shapeseek.services.context.storage_context import StorageContext
from shapeseek.storage import tables
from shapeseek.storage.backup_database import open_backup_database
from shapeseek.storage.database import DATABASE_FILE, WRITER_LOCK_FILE, Database
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.files.binding import open_bound_store
from shapeseek.storage.files.file_copy import (
    Digests,
    ProgressCallback,
    copy_files,
    describe_file_errors,
)
from shapeseek.storage.files.file_groups import hash_stored_file, list_file_groups
from shapeseek.storage.files.local import LocalFileStore
from shapeseek.storage.table_copy import copy_tables, require_empty_database

_CHECKSUM_FILE = "SHA256SUMS"  # as `sha256sum -c` reads it
_UNFINISHED_MARKER = "UNFINISHED"  # remains if the process is killed
_MAX_COPY_PASSES = 50


class RestoreResult(NamedTuple):
    faults: list[str]
    revoked_key_count: int


def create_backup(
    storage: StorageContext, directory: Path, show_progress: ProgressCallback
) -> list[str]:
    """Copy one consistent state of a live installation. Returns its missing and corrupt files."""
    if directory.exists():
        raise ConflictError(
            "backup-exists", f"{directory} exists.", "Give a directory that does not exist yet."
        )
    store = LocalFileStore(directory)
    store.put({_UNFINISHED_MARKER: b""})
    try:
        with closing(Database(None, directory)) as database:
            digests = copy_storage(
                storage.database,
                storage.files,
                database,
                LocalFileStore(directory / "files"),
                show_progress,
            )
        lines = [
            f"{digest}  files/{name}\n"
            for group, group_digests in digests.items()
            for name, digest in zip(group.names, group_digests, strict=True)
            if digest
        ]
        lines.append(f"{hash_stored_file(store, DATABASE_FILE)}  {DATABASE_FILE}\n")
        store.put({_CHECKSUM_FILE: "".join(lines).encode()})
    except BaseException:
        shutil.rmtree(directory)
        raise
    store.delete(WRITER_LOCK_FILE, _UNFINISHED_MARKER)
    return describe_file_errors(digests)


def restore_backup(
    storage: StorageContext,
    directory: Path,
    show_progress: ProgressCallback,
    *,
    keep_keys: bool = False,
) -> RestoreResult:
    """Fill an empty installation. The backup is only read, and may be of an older format.

    Any key may have been revoked since the backup, so all are revoked unless `keep_keys` is set.
    """
    _verify_backup(directory)
    settings = storage.settings
    with (
        storage.acquire_server_lock(),
        open_backup_database(directory / DATABASE_FILE, settings.data) as backup,
    ):
        with storage.database.begin_read_committed() as connection:
            require_empty_database(connection)
        files = open_bound_store(settings, storage.database, backup)
        with backup.begin_snapshot_read() as source:
            groups = list(list_file_groups(source))
            digests = copy_files(groups, LocalFileStore(directory / "files"), files, show_progress)
            # One transaction, so that an interrupted restore never leaves the keys active.
            with storage.database.begin_write() as target:
                copy_tables(source, target)
                revoked_key_count = 0
                if not keep_keys:
                    revocation = tables.api_keys.update().filter_by(revoked=None)
                    result = target.execute(revocation.values(revoked=time.time()))
                    revoked_key_count = result.rowcount
                storage.record_audit_event(target, "restore", None)
    if settings.index_url:  # its tables hold the state after the backup
        from shapeseek.services.admin.index_shards import discard_tables  # imports array code

        discard_tables(storage)
    return RestoreResult(describe_file_errors(digests), revoked_key_count)


def copy_storage(
    database: Database,
    files: FileStore,
    target_database: Database,
    target_files: FileStore,
    show_progress: ProgressCallback,
) -> Digests:
    """The rows are copied last and in one transaction, so an interrupted copy can be repeated.

    A file can be deleted after its row was read. The next pass then reads a later state, and
    copies only what is new. A missing file that is still referenced in that pass is lost.
    """
    digests: Digests = {}
    for pass_index in range(_MAX_COPY_PASSES):
        with database.begin_maintenance_read() as source:
            groups = list(list_file_groups(source))
            new_groups = [group for group in groups if group not in digests]
            pass_progress = show_progress if pass_index == 0 else None
            new_digests = copy_files(new_groups, files, target_files, pass_progress)
            digests |= new_digests
            if all(map(all, new_digests.values())):
                copied_names = {name for group in digests for name in group.names}
                referenced_names = {name for group in groups for name in group.names}
                target_files.delete(*(copied_names - referenced_names))
                with target_database.begin_write() as target:
                    copy_tables(source, target)
                return {group: digests[group] for group in groups}
    message = "Files are deleted faster than they can be copied."
    raise UnavailableError("busy", message, "Try again when there are fewer deletions.")


def _verify_backup(directory: Path) -> None:
    if not (directory / _CHECKSUM_FILE).is_file() or (directory / _UNFINISHED_MARKER).exists():
        hint = "Give a directory that `shapeseek backup` created."
        raise InvalidInputError("not-a-backup", f"{directory} contains no finished backup.", hint)
    lines = (directory / _CHECKSUM_FILE).read_text(errors="replace").splitlines()
    checksums = {DATABASE_FILE: ""}  # so that a list without the database fails
    for line in lines:
        checksum, _, name = line.partition("  ")
        checksums[name] = checksum
    for name, checksum in checksums.items():
        if hash_stored_file(LocalFileStore(directory), name) != checksum:
            message = f"{directory / name} is missing or damaged, and nothing was restored."
            raise InvalidInputError("damaged-backup", message, "Use another copy of the backup.")
