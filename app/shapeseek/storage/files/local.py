"""A file store in a local directory."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from shapeseek.storage.files.base import (
    STORE_ID_FILE,
    make_file_not_found_error,
    translate_disk_errors,
)


class LocalFileStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, files: Mapping[str, bytes | IO[bytes]]) -> None:
        # No row names a file until this returns, so a torn write is never read.
        # The paths are strings, because pathlib would cost as much as the system calls.
        directories = {name.rpartition("/")[0] for name in files}
        with translate_disk_errors(), ExitStack() as rollback:
            for directory in directories:
                if not os.path.isdir(f"{self.root}/{directory}"):  # noqa: PTH112
                    self._create_directory(self.root / directory)
            for name, data in files.items():
                with open(f"{self.root}/{name}", "xb") as file:  # noqa: PTH123
                    rollback.callback(self.delete, name)
                    if isinstance(data, bytes):
                        file.write(data)
                    else:
                        shutil.copyfileobj(data, file)
            for name in files:  # after all the writes, so that one journal commit can serve them
                _sync_path(f"{self.root}/{name}", os.O_RDWR)
            for directory in directories:
                _sync_directory(f"{self.root}/{directory}")
            rollback.pop_all()

    def open(self, name: str) -> IO[bytes]:
        with translate_disk_errors():
            try:
                return (self.root / name).open("rb")
            except FileNotFoundError:
                raise make_file_not_found_error() from None

    def open_private_copy(self, name: str) -> IO[bytes]:
        with self.open(name) as file, ExitStack() as cleanup:
            # The data directory is a local disk. The root may be a network mount, and /tmp RAM.
            copy = cleanup.enter_context(TemporaryFile(dir=self.root.parent))
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            cleanup.pop_all()
        return copy

    def delete(self, *names: str) -> None:
        with translate_disk_errors():
            for name in names:
                (self.root / name).unlink(missing_ok=True)

    def delete_prefix(self, prefix: str) -> None:
        with translate_disk_errors(), suppress(FileNotFoundError):
            shutil.rmtree(self.root / prefix)

    def list_files(self, prefix: str = "") -> Iterator[tuple[str, float]]:
        for parent, _, names in os.walk(self.root / prefix):
            for path in (Path(parent, name) for name in names):
                if (name := path.relative_to(self.root).as_posix()) != STORE_ID_FILE:
                    with suppress(FileNotFoundError):
                        yield name, path.stat().st_mtime

    def _create_directory(self, directory: Path) -> None:
        if not directory.is_dir():
            self._create_directory(directory.parent)
            directory.mkdir(mode=0o700, exist_ok=True)
            _sync_directory(directory.parent)


def _sync_directory(directory: Path | str) -> None:
    if os.name == "posix":
        _sync_path(directory, os.O_RDONLY)


def _sync_path(path: Path | str, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
