"""The files of a directory or archive by relative name, and the resolution of references."""

import os
import posixpath
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from shapeseek.core.errors import (
    InvalidInputError,
    NotFoundError,
    ShapeSeekError,
)
from shapeseek.core.limits import Limits
from shapeseek.importers import archives
from shapeseek.importers.archive_extractor import ArchiveExtractor, FileEntry
from shapeseek.importers.directory_scanner import scan_directory
from shapeseek.importers.references import FileIndex, is_absolute


class FileTree:
    """A read-only view of the files to import. Archives are extracted into `temporary_file`."""

    def __init__(self, limits: Limits, temporary_file: IO[bytes], root: Path | None = None) -> None:
        self.limits = limits
        self.root = root  # None for an archive, which cannot reference a file outside itself
        self.rejected_files: dict[str, str] = {}  # error message by file name
        self._is_scanned = False
        self._files: dict[str, FileEntry] = {}
        self._extractor = ArchiveExtractor(
            limits=limits,
            temporary_file=temporary_file,
            files=self._files,
            rejected_files=self.rejected_files,
        )

    @property
    def names(self) -> list[str]:
        return sorted(self._files)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def read(self, name: str, max_size: int | None = None) -> bytes:
        """Return the content of the file `name`, or only its first `max_size` bytes."""
        size, reader = self._files[name]
        if max_size is None:
            self.limits.check("max_bytes", size, "The file has {} bytes")
        try:
            return reader(min(size, max_size or size))
        except OSError as error:
            message = f"{name} cannot be read: {error.strerror}."
            raise InvalidInputError("unreadable", message, "Check its permissions.") from None

    def add_file(self, name: str, path: Path) -> None:
        self._files[name] = FileEntry(path.stat().st_size, partial(_read_file, path))

    def add_directory(
        self, directory: Path, *, extract_archives: bool, excluded_directory: Path | None = None
    ) -> None:
        self._is_scanned = True
        for name, path in scan_directory(directory, excluded_directory, self.rejected_files):
            if extract_archives and name.lower().endswith(archives.ARCHIVE_SUFFIXES):
                try:
                    with path.open("rb") as stream:
                        self._extractor.extract_archive(stream, f"{name}/")
                except ShapeSeekError as error:
                    self.rejected_files[name] = str(error)
            else:
                self.add_file(name, path)

    def add_archive(self, stream: IO[bytes]) -> None:
        self._extractor.extract_archive(stream, "")

    @cached_property
    def _index(self) -> FileIndex:
        if self.root and not self._is_scanned:  # a single manifest, whose paths have another base
            self.add_directory(self.root, extract_archives=False)
        return FileIndex(self._files)

    def find(
        self, reference: str, referrer: str, *, search: bool = True, is_mask: bool = False
    ) -> str:
        """Resolve the path `reference`, written in the manifest or annotation file `referrer`.

        With `search`, the path may have been written for another base directory.
        """
        reference = posixpath.normpath(reference.replace("\\", "/"))
        path = posixpath.normpath(posixpath.join(posixpath.dirname(referrer), reference))
        if self.root and posixpath.isabs(path) and PurePosixPath(path).is_relative_to(self.root):
            path = PurePosixPath(path).relative_to(self.root).as_posix()
            search = False
        if path in self._files:
            return path
        if path.startswith("../"):
            raise _make_outside_error(reference)
        if self.root and not is_absolute(path) and os.path.isfile(self.root / path):  # noqa: PTH113
            if not (self.root / path).resolve().is_relative_to(self.root.resolve()):
                raise _make_outside_error(reference)
            self.add_file(path, self.root / path)
            return path
        search = search and not reference.startswith("../")
        return self._index.find(reference, referrer, path, search=search, is_mask=is_mask)


def _make_outside_error(reference: str) -> NotFoundError:
    message = f"There is no file {reference!r} inside the import directory."
    hint = "Import a directory that contains it, and select the manifest with --entry."
    return NotFoundError("no-such-file", message, hint)


def _read_file(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
