"""Extract archives into one anonymous temporary file, which leaves nothing behind after a crash."""

import io
import os
import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from shapeseek.core.errors import ShapeSeekError, TooLargeError, translate_disk_full_error
from shapeseek.core.limits import Limits
from shapeseek.importers.archives import CORRUPT_ARCHIVE_ERRORS, ExtractionQuota, iterate_members
from shapeseek.importers.directory_layout import escape_surrogates, is_ignored_name


class FileEntry(NamedTuple):
    size: int
    read: Callable[[int], bytes]  # returns the given number of bytes from the start


@dataclass(frozen=True, kw_only=True)
class ArchiveExtractor:
    """Appends members to `temporary_file`, and records each in `files` or `rejected_files`."""

    limits: Limits
    temporary_file: IO[bytes]
    files: dict[str, FileEntry]
    rejected_files: dict[str, str]
    _read_lock: threading.Lock = field(default_factory=threading.Lock)

    def extract_archive(self, stream: IO[bytes], prefix: str) -> None:
        """Extract `stream`, and prepend `prefix` to each member name.

        Zip files in it are extracted only if `prefix` is empty, and share its quota.
        """
        quota = ExtractionQuota(self.limits, stream.seek(0, os.SEEK_END))
        self._extract_members(stream, prefix, quota)

    def _extract_members(self, stream: IO[bytes], prefix: str, quota: ExtractionQuota) -> None:
        for member in iterate_members(stream, quota):
            path = PurePosixPath(escape_surrogates(member.name).replace("\\", "/"))
            name = f"{prefix}{path}"
            if path.is_absolute() or ".." in path.parts or not member.open:
                self.rejected_files[name] = "It is a link, or its name points outside the archive."
            elif name in self.files:
                self.rejected_files[name] = "The archive has this name twice. The first is used."
            elif not any(map(is_ignored_name, path.parts)):
                offset = self.temporary_file.seek(0, os.SEEK_END)
                try:
                    with member.open() or io.BytesIO() as source:
                        shutil.copyfileobj(source, self.temporary_file)
                    self.temporary_file.flush()
                except CORRUPT_ARCHIVE_ERRORS as error:
                    if translate_disk_full_error(error):  # not an error in the archive
                        raise
                    self.rejected_files[name] = f"It cannot be extracted: {error}."
                    continue
                size = self.temporary_file.tell() - offset
                # The USPTO publishes a week as one tar file, with a zip file per grant.
                if not prefix and name.lower().endswith(".zip") and size <= self.limits.max_bytes:
                    self._extract_nested(name, offset, size, quota)
                else:
                    self.files[name] = FileEntry(size, partial(self._read_range, offset))

    def _extract_nested(self, name: str, offset: int, size: int, quota: ExtractionQuota) -> None:
        stream = io.BytesIO(self._read_range(offset, size))
        self.temporary_file.truncate(offset)
        try:
            self._extract_members(stream, f"{name}/", quota)
        except ShapeSeekError as error:
            if isinstance(error, TooLargeError):
                raise
            self.rejected_files[name] = str(error)

    def _read_range(self, offset: int, size: int) -> bytes:
        with self._read_lock:
            self.temporary_file.seek(offset)
            return self.temporary_file.read(size)
