"""Iterate over zip and tar members within the limits. Member names are never used as paths."""

import gzip
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, NamedTuple

from shapeseek.core.errors import InvalidInputError, UnsupportedError
from shapeseek.core.limits import Limits

ARCHIVE_SUFFIXES = ".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"
CORRUPT_ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, lzma.LZMAError, zlib.error),
    *(EOFError, OSError, ValueError, RuntimeError),  # bzip2, bad offsets, passwords
)
# Blank masks have an unbounded compression ratio, so `max_expansion` applies only above this size.
_EXPANSION_CHECK_BYTES = 64 * 2**20


class ArchiveMember(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None  # None for a link or a device


class ExtractionQuota:
    """Counts the files and bytes extracted from an archive, including nested archives."""

    def __init__(self, limits: Limits, compressed_size: int) -> None:
        self._limits = limits
        self._compressed_size = max(compressed_size, 1)
        self._byte_count = 0
        self._file_count = 0

    def consume(self, size: int) -> None:
        """Count one member of `size` bytes. Raises `TooLargeError` if a limit is exceeded."""
        self._byte_count += size
        self._file_count += 1
        limits = self._limits
        limits.check("max_archive_files", self._file_count, "The archive has at least {} files")
        limits.check("max_archive_bytes", self._byte_count, "The archive expands to {} bytes")
        if self._byte_count > _EXPANSION_CHECK_BYTES:
            ratio = self._byte_count / self._compressed_size
            limits.check("max_expansion", ratio, "The archive expands {} times")


@contextmanager
def _translate_archive_errors() -> Iterator[None]:
    try:
        yield
    except CORRUPT_ARCHIVE_ERRORS as error:
        message = f"The archive is truncated or damaged: {error}."
        raise InvalidInputError("damaged-file", message, "Create the archive again.") from None


def iterate_members(stream: IO[bytes], quota: ExtractionQuota) -> Iterator[ArchiveMember]:
    """Yield each member once `quota` allows its declared size, which no reader exceeds."""
    stream.seek(0)
    signature = stream.read(4)
    stream.seek(0)
    with _translate_archive_errors():
        if signature.startswith(b"PK"):
            with zipfile.ZipFile(stream) as zip_file:
                for entry in zip_file.infolist():
                    quota.consume(entry.file_size)
                for entry in zip_file.infolist():
                    is_link = stat.S_ISLNK(entry.external_attr >> 16)
                    if not entry.is_dir():
                        yield ArchiveMember(
                            entry.filename,
                            entry.file_size,
                            None if is_link else partial(zip_file.open, entry),
                        )
        elif tarfile.is_tarfile(stream):
            with tarfile.open(fileobj=stream) as tar:
                for info in tar:
                    quota.consume(info.size)
                    if not info.isdir():
                        yield ArchiveMember(
                            info.name,
                            info.size,
                            partial(tar.extractfile, info) if info.isfile() else None,
                        )
        else:
            raise UnsupportedError(
                "not-an-archive", "The file is not an archive.", "Send a zip or tar file."
            )
