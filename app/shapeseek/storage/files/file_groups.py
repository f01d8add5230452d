"""The files that the database references, with the hashes that verify them."""

import hashlib
from collections.abc import Iterator, Sequence
from io import BufferedReader
from typing import IO, Literal, NamedTuple, cast

from pydantic_core import to_json
from sqlalchemy import Connection, select

from shapeseek.core.errors import NotFoundError
from shapeseek.core.jobs import OPEN_JOB_STATES
from shapeseek.storage.content_hash import combine_content_digests
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.tables import collections, images, jobs, searches

FileState = Literal["intact", "missing", "corrupt"]


class FileGroup(NamedTuple):
    """The files that one hash covers: an original with its mask, or a single other file."""

    owner: str  # for messages
    names: tuple[str, ...]
    expected_hash: str | None = None  # None if the database holds no hash
    segmentation_json: str | None = None  # only for an image, whose content hash includes it

    def get_state(self, digests: Sequence[str | None]) -> FileState:
        """`digests` has the SHA-256 digest of each of `names`, or None for a missing file."""
        actual_hash, *mask_digests = digests
        if actual_hash is None or None in mask_digests:
            return "missing"
        if self.segmentation_json is not None:
            mask_digest = mask_digests[0] if mask_digests else None
            actual_hash = combine_content_digests(actual_hash, mask_digest, self.segmentation_json)
        return "intact" if self.expected_hash in (None, actual_hash) else "corrupt"


def list_file_groups(connection: Connection) -> Iterator[FileGroup]:
    """Snapshots are a cache, and are not included."""
    yield from _list_image_files(connection)
    yield from list_search_files(connection)
    yield from _list_job_files(connection)


def list_file_names(connection: Connection) -> set[str]:
    return {name for group in list_file_groups(connection) for name in group.names}


def _list_image_files(connection: Connection) -> Iterator[FileGroup]:
    columns = images.c["id", "file", "mask_file", "content", "cut"]
    query = select(collections.c.name, *columns).join_from(images, collections)
    for image in connection.execute(query, execution_options={"yield_per": 500}):
        owner = f"image {image.id!r} in collection {image.name!r}"
        names = (image.file, image.mask_file) if image.mask_file else (image.file,)
        yield FileGroup(owner, names, image.content, to_json(image.cut).decode())


def list_search_files(connection: Connection) -> Iterator[FileGroup]:
    query = select(*searches.c["id", "files", "record"])
    for search in connection.execute(query, execution_options={"yield_per": 16}):
        for name in search.files:
            # A name ends with the example's index, and then optionally ".mask" or ".vectors".
            index = int(name.removesuffix(".mask").removesuffix(".vectors").rpartition(".")[2])
            # An example with vectors is a stored one, which has no "sha256".
            field = "mask_sha256" if name.endswith(".mask") else "sha256"
            owner = f"example {index} of saved search {search.id}"
            yield FileGroup(owner, (name,), search.record["examples"][index].get(field))


def _list_job_files(connection: Connection) -> Iterator[FileGroup]:
    query = select(*jobs.c["key", "params"]).where(jobs.c.state.in_(OPEN_JOB_STATES))
    for job in connection.execute(query):
        if "upload" in job.params:
            yield FileGroup(f"import job {job.key}", (job.params["upload"],))


def hash_file(file: IO[bytes]) -> str:
    return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def hash_stored_file(files: FileStore, name: str) -> str | None:
    """The file's SHA-256 digest, or None if it is missing."""
    try:
        with files.open(name) as file:
            return hash_file(file)
    except NotFoundError:
        return None
