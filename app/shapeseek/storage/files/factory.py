"""Selecting the file store that the settings name."""

from shapeseek.core.optional_dependencies import require_cluster_extra
from shapeseek.core.settings import Settings
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.files.local import LocalFileStore


def open_file_store(settings: Settings) -> FileStore:
    if not settings.files_url:
        return LocalFileStore(settings.data / "files")
    with require_cluster_extra("SHAPESEEK_FILES_URL"):
        from shapeseek.storage.files.s3 import S3FileStore
    return S3FileStore(settings.files_url, settings.data)
