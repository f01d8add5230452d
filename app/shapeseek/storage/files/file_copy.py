"""Copying files between stores, and verifying them against the database's hashes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import batched
from typing import IO

from shapeseek.core.errors import NotFoundError, UnavailableError
from shapeseek.storage.files.base import FileStore
from shapeseek.storage.files.file_groups import FileGroup, hash_file, hash_stored_file

ProgressCallback = Callable[[int, int], None]
Digests = dict[FileGroup, list[str | None]]  # of the target's files. None for a missing file
# More executor hide more of S3's latency, but contend for the GIL. Each flushes its batch at once.
_THREAD_COUNT = 4
_BATCH_SIZE = 16


def copy_files(
    groups: Sequence[FileGroup],
    source: FileStore,
    target: FileStore,
    on_progress: ProgressCallback | None,
) -> Digests:
    """Each file is opened once, and its copy is read back once."""
    digests: Digests = {}
    copy_batch = partial(_copy_batch, source, target)
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for chunk in batched(groups, 4 * _THREAD_COUNT * _BATCH_SIZE):
            for copied in executor.map(copy_batch, batched(chunk, _BATCH_SIZE)):
                digests |= copied
            if on_progress:
                on_progress(len(digests), len(groups))
    return digests


def _copy_batch(source: FileStore, target: FileStore, groups: Sequence[FileGroup]) -> Digests:
    """A corrupt file is copied too, since it may be the only copy, but replaces no intact one."""
    digests: dict[str, str | None] = {}
    new_files: dict[str, IO[bytes]] = {}
    with ExitStack() as open_files:
        for group in groups:
            # The target may hold them from an interrupted attempt, or be the original store.
            existing = {name: hash_stored_file(target, name) for name in group.names}
            digests |= existing
            if group.expected_hash and group.get_state(list(existing.values())) == "intact":
                continue
            for name in group.names:
                with suppress(NotFoundError):
                    file = open_files.enter_context(source.open(name))
                    digests[name] = hash_file(file)
                    if digests[name] != existing[name]:
                        file.seek(0)
                        new_files[name] = file
                        if existing[name]:
                            target.delete(name)
        target.put(new_files)
    for name in new_files:
        if hash_stored_file(target, name) != digests[name]:
            message = f"The copy of {name} differs from the data that was written."
            raise UnavailableError(
                "files-unavailable", message, "Check the store, and run it again."
            )
    return {group: [digests[name] for name in group.names] for group in groups}


def describe_file_errors(digests: Digests) -> list[str]:
    """One line for each group with a missing or corrupt file."""
    return [
        f"A file of {group.owner} is {state}."
        for group, group_digests in digests.items()
        if (state := group.get_state(group_digests)) != "intact"
    ]
