"""List the files under a local directory, without following symbolic links out of it."""

import os
from collections.abc import Iterator
from pathlib import Path

from shapeseek.importers.directory_layout import escape_surrogates, is_ignored_name

_OUTSIDE_LINK = "It is a symbolic link to outside the import directory. Copy its target in."


def scan_directory(
    root: Path, excluded_directory: Path | None, rejected_files: dict[str, str]
) -> Iterator[tuple[str, Path]]:
    """Yield (relative name, path) per regular file. `rejected_files` gets the others' errors."""

    def reject_unreadable(error: OSError) -> None:
        rejected_files[escape_surrogates(str(error.filename))] = f"{error.strerror}."

    def get_relative_name(path: Path) -> str:
        return escape_surrogates(path.relative_to(root).as_posix())

    def filter_entries(directory: Path, names: list[str]) -> Iterator[Path]:
        for path in (directory / name for name in names if not is_ignored_name(name)):
            if path.is_symlink() and not path.resolve().is_relative_to(resolved_root):
                rejected_files[get_relative_name(path)] = _OUTSIDE_LINK
            else:
                yield path

    resolved_root = root.resolve()
    visited = {excluded_directory.resolve()} if excluded_directory else set()
    walk = os.walk(root, onerror=reject_unreadable, followlinks=True)
    for directory_name, subdirectory_names, file_names in walk:
        directory = Path(directory_name)
        visited.add(directory.resolve())
        subdirectory_names[:] = [
            path.name
            for path in filter_entries(directory, subdirectory_names)
            if path.resolve() not in visited
        ]
        for path in filter_entries(directory, file_names):
            if path.is_file():
                yield get_relative_name(path), path
            else:
                rejected_files[get_relative_name(path)] = "It is not a regular file."
