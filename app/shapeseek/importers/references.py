"""Matching a path that was written for another base directory, or on another machine."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shapeseek.core.errors import InvalidInputError, NotFoundError
from shapeseek.importers import directory_layout
from shapeseek.importers.directory_layout import (
    normalize_path,
    split_directories,
    strip_roles_and_splits,
)

Directories = tuple[str, ...]


def is_absolute(reference: str) -> bool:
    """Whether it starts with a slash, a drive letter or a URL scheme."""
    return bool(re.match(r"[/\\]|[A-Za-z]+:[/\\]", reference))


def _count_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the common prefix."""
    pairs = enumerate(zip(first, second, strict=False))
    mismatches = (index for index, (left, right) in pairs if left != right)
    return next(mismatches, min(len(first), len(second)))


class FileIndex:
    """A file matches a reference only if no directory in either path contradicts the other."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_basename = defaultdict(list)
        self._image_directories: set[Directories] = set()
        for name in names:
            self._by_basename[posixpath.basename(normalize_path(name))].append(name)
            if directory_layout.has_image_extension(name):
                self._image_directories.add(split_directories(name))
        self._directory_names = {part for path in self._image_directories for part in path}
        self._datasets = set(map(strip_roles_and_splits, self._image_directories))
        self._scopes = {path[:end] for path in self._datasets for end in range(len(path) + 1)}

    def find(self, reference: str, referrer: str, path: str, *, search: bool, is_mask: bool) -> str:
        """The file for `reference`, whose literal `path` in the tree does not exist.

        Without `search`, only letter case and Unicode normalization may differ.
        """
        candidates = self._by_basename.get(posixpath.basename(normalize_path(reference)), [])
        matches = [name for name in candidates if normalize_path(name) == normalize_path(path)]
        if search and not matches:
            ranks = {
                name: self._rank_candidate(name, reference, referrer, is_mask)
                for name in candidates
            }
            best_rank = max(filter(None, ranks.values()), default=())
            matches = [name for name, rank in ranks.items() if rank == best_rank]
        if len(matches) > 1:
            message = f"{reference!r} could be {matches[0]} or {matches[1]}."
            raise InvalidInputError("ambiguous-file", message, "Give its directory too.")
        if not matches:
            hint = f"Check the path, which is relative to the directory of {referrer}."
            raise NotFoundError("no-such-file", f"There is no file {reference!r}.", hint)
        return matches[0]

    def _rank_candidate(
        self, name: str, reference: str, referrer: str, is_mask: bool
    ) -> tuple[int, ...] | None:
        """A higher rank is a closer match. None means that `name` is another file."""
        actual = split_directories(name)
        referenced = split_directories(reference)
        base = split_directories(referrer)
        suffix_length = _count_common_prefix(actual[::-1], referenced[::-1])
        prefix_length = _count_common_prefix(actual, base)
        added = actual[: len(actual) - suffix_length]
        dropped = referenced[: len(referenced) - suffix_length]
        in_mask_directory = any(map(directory_layout.is_mask_directory, added[prefix_length:]))
        if in_mask_directory and not is_mask:
            return None
        if dropped:
            if not self._can_drop(dropped, suffix_length, reference):
                return None
            remainder = directory_layout.strip_roles(added)
            if remainder != directory_layout.strip_roles(base)[: len(remainder)]:
                return None
        elif not self._can_add(added, referenced, referrer):
            return None
        return suffix_length, int(in_mask_directory), prefix_length

    def _can_drop(self, dropped: Directories, suffix_length: int, reference: str) -> bool:
        """Whether `dropped` can be the location of the dataset, rather than a part of it."""
        if directory_layout.is_mask_directory(dropped[-1]) or dropped[-1] in self._directory_names:
            return False
        return (
            is_absolute(reference) or suffix_length > 0 or not directory_layout.strip_roles(dropped)
        )

    def _can_add(self, added: Directories, referenced: Directories, referrer: str) -> bool:
        """Whether `added` can be the base directory of the paths in `referrer`."""
        splits = directory_layout.find_splits("/".join(added))
        referrer_splits = directory_layout.find_splits(normalize_path(referrer))
        if splits and referrer_splits and not splits & referrer_splits:
            return False
        scope = strip_roles_and_splits(split_directories(referrer))
        while scope and scope not in self._scopes:
            scope = scope[:-1]
        dataset = strip_roles_and_splits(added + referenced)
        if referenced and added == split_directories(referrer)[: len(added)]:
            return dataset[: len(scope)] == scope
        expected = scope + strip_roles_and_splits(referenced)
        if expected in self._datasets:  # the directory exists, so the file is missing from it
            return dataset == expected
        return dataset[: len(scope)] == scope
