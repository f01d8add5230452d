"""Binding a file store to one database: both hold the same store ID."""

import hashlib

from sqlalchemy import Connection, select

from shapeseek.core.errors import ConflictError, NotFoundError
from shapeseek.core.settings import Settings
from shapeseek.storage.database import Database
from shapeseek.storage.engine import disable_server_timeouts
from shapeseek.storage.files.base import STORE_ID_FILE, FileStore, read_file
from shapeseek.storage.files.factory import open_file_store
from shapeseek.storage.files.file_groups import list_file_names
from shapeseek.storage.migration import URL_SECRET_ROW
from shapeseek.storage.tables import collections, secrets

STORE_ID_ROW = "store-id"  # its name in `secrets`


def open_bound_store(
    settings: Settings, database: Database, source_database: Database | None = None
) -> FileStore:
    """Open the file store, bind it on first use, and refuse it if it belongs to another database.

    A restore or move passes its `source_database`. A store that holds that database's files is
    then transferred to `database`, so that its previous database can no longer open it.
    """
    files = open_file_store(settings)
    with database.begin_read_committed() as connection:
        recorded_id = _read_recorded_id(connection)
    if recorded_id and recorded_id == _read_marker(files):
        return files
    with database.begin_write() as connection:
        disable_server_timeouts(connection)  # listing a large store takes minutes
        # The row lock serializes processes that start at the same time.
        query = select(secrets.c.value).filter_by(name=URL_SECRET_ROW).with_for_update()
        url_secret = connection.execute(query).scalar_one()
        recorded_id = _read_recorded_id(connection)
        # Derived, so that a marker written just before a crash still matches.
        store_id = recorded_id or hashlib.sha256(f"store {url_secret}".encode()).hexdigest()[:32]
        marker = _read_marker(files)
        if marker != store_id:
            stored_names = {name for name, _ in files.list_files() if "/" in name}
            is_adoptable = not marker and _can_adopt(connection, settings, stored_names)
            if not is_adoptable and not _references_any(source_database, stored_names):
                raise _build_mismatch_error(settings, store_id, marker)
            files.delete(STORE_ID_FILE)
            files.put({STORE_ID_FILE: f"{store_id}\n".encode()})
        if not recorded_id:
            connection.execute(secrets.insert(), {"name": STORE_ID_ROW, "value": store_id})
    return files


def _read_recorded_id(connection: Connection) -> str | None:
    store_id: str | None = connection.scalar(select(secrets.c.value).filter_by(name=STORE_ID_ROW))
    return store_id


def _read_marker(files: FileStore) -> str:
    """The store ID in the file store, or the empty string."""
    try:
        return read_file(files, STORE_ID_FILE).decode(errors="replace").strip()
    except NotFoundError:
        return ""


def _can_adopt(connection: Connection, settings: Settings, stored_names: set[str]) -> bool:
    """Whether a store without a marker belongs to this database. File names are random."""
    referenced_names = list_file_names(connection)
    shared_count = len(referenced_names & stored_names)
    is_beside_database = not settings.database_url and not settings.files_url
    if is_beside_database and (shared_count or not stored_names):
        return True
    if referenced_names:
        # A majority, since commands run in another directory may have left some originals there.
        return 2 * shared_count > len(referenced_names)
    if not stored_names:
        return _read_recorded_id(connection) is None
    directories = set(connection.scalars(select(collections.c.folder)))
    return any(name.partition("/")[0] in directories for name in stored_names)


def _references_any(database: Database | None, names: set[str]) -> bool:
    if database is None:
        return False
    with database.begin_snapshot_read() as connection:
        return not names.isdisjoint(list_file_names(connection))


def _build_mismatch_error(settings: Settings, store_id: str, marker: str) -> ConflictError:
    location = settings.files_url or (settings.data / "files").resolve()
    reason = "belongs to another database" if marker else "is not the one that this database uses"
    return ConflictError(
        "wrong-file-store",
        f"The file store {location} {reason}: its file {STORE_ID_FILE} does not hold {store_id}.",
        "Use the same --data, SHAPESEEK_DATABASE_URL and SHAPESEEK_FILES_URL as the server. "
        "A new installation needs an empty file store.",
    )
