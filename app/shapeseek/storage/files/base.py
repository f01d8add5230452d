"""The `FileStore` protocol. File names are generated, and never come from user input."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Protocol

from shapeseek.core.errors import NotFoundError, UnavailableError, translate_disk_full_error

STORE_ID_FILE = "store-id"  # see binding.py. `list_files` omits it


class FileStore(Protocol):
    def put(self, files: Mapping[str, bytes | IO[bytes]]) -> None:
        """Store new files durably, by name. On failure, none of them is left."""

    def open(self, name: str) -> IO[bytes]:
        """Open the file as a seekable binary stream."""

    def open_private_copy(self, name: str) -> IO[bytes]:
        """Open an unlinked local copy. It is safe to memory-map, since nothing can modify it."""

    def delete(self, *names: str) -> None:
        """Delete the files. A missing file is not an error."""

    def delete_prefix(self, prefix: str) -> None:
        """Delete every file under the directory `prefix`."""

    def list_files(self, prefix: str = "") -> Iterator[tuple[str, float]]:
        """Yield the name and modification time of every file under the directory `prefix`."""


def read_file(store: FileStore, name: str) -> bytes:
    with store.open(name) as file:
        return file.read()


def make_file_not_found_error() -> NotFoundError:
    hint = "To repair a stored image, add the same file again with the same `id` and `mask`."
    return NotFoundError("file-gone", "The file is missing from the file store.", hint)


@contextmanager
def translate_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if disk_full_error := translate_disk_full_error(error):
            raise disk_full_error from error
        message = f"The file store failed: {error.strerror}."
        raise UnavailableError("files-unavailable", message, "Check the data directory.") from error
