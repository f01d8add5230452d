"""Conventional directory names in datasets: splits, image directories and mask directories."""

import re
import unicodedata
from collections.abc import Iterable

_SPLIT = r"train(ing)?|val(id(ation)?)?|test(ing)?|trainval"
_IMAGES = r"(jpeg|source.?)?(images?|imgs?|pictures?)"
_MASKS = r"masks?|labels?|gts?|ground.?truths?|annotations?|anns?|segmentations?(class|object)?"
_SPLIT_DIRECTORY = re.compile(rf"({_SPLIT})[-_ ]?\d*")
_ROLE_DIRECTORY = re.compile(
    rf"(?:({_SPLIT})[-_ ]?)?(?:{_IMAGES}|(?P<mask>{_MASKS}))(?:[-_ ]({_SPLIT}))?"
)
_IGNORED_NAMES = "__MACOSX", "Thumbs.db", "desktop.ini"
_ROLE_WORD = re.compile(rf"[-_ ]?({_IMAGES}|{_MASKS})[-_ ]?")
_IMAGE_NAME = re.compile(
    r".*\.(png|jpe?g|tiff?|bmp|gif|webp|p[bgpn]m|jp2|j2k|pdf|heic|avif)", re.IGNORECASE
)


def normalize_path(name: str) -> str:
    """Normalize case, separators and Unicode form, which Windows and macOS do not distinguish."""
    name = name.replace("\\", "/").replace("\xa0", " ")  # tables are read without no-break spaces
    return unicodedata.normalize("NFC", name).casefold()


def is_ignored_name(name: str) -> bool:
    """Whether the path component `name` is hidden, or metadata of an operating system."""
    return name.startswith(".") or name in _IGNORED_NAMES


def escape_surrogates(name: str) -> str:
    """Escape the undecodable bytes of a file name, which could not be stored or printed."""
    return name.encode(errors="backslashreplace").decode()


def has_image_extension(name: str) -> bool:
    return bool(_IMAGE_NAME.fullmatch(name))


def split_directories(name: str) -> tuple[str, ...]:
    """The case-folded directories of a file's path, which the predicates below expect."""
    return tuple(part for part in normalize_path(name).split("/")[:-1] if part not in ("", "."))


def is_split_directory(directory: str) -> bool:
    return bool(_SPLIT_DIRECTORY.fullmatch(directory))


def is_role_directory(directory: str) -> bool:
    """Whether the name says only what kind of files it holds, as `images` and `masks` do."""
    return bool(_ROLE_DIRECTORY.fullmatch(directory))


def is_mask_directory(directory: str) -> bool:
    """Whether the name is one for masks or annotations."""
    match = _ROLE_DIRECTORY.fullmatch(directory)
    return bool(match and match["mask"])


def strip_roles(directories: Iterable[str]) -> tuple[str, ...]:
    """
    >>> strip_roles(["line1", "train_images"]), strip_roles(["masks", "pit"])
    (('line1', 'train'), ('pit',))
    """
    stripped = (
        _ROLE_WORD.sub("", part) if is_role_directory(part) else part for part in directories
    )
    return tuple(filter(None, stripped))


def strip_roles_and_splits(directories: Iterable[str]) -> tuple[str, ...]:
    return tuple(part for part in strip_roles(directories) if not is_split_directory(part))


def find_splits(path: str) -> set[str]:
    """The dataset splits that a case-folded path names.

    >>> find_splits("annotations/instances_val2017.json") == find_splits("valid/a.png")
    True
    """
    return {word[:3] for word in re.findall(r"[a-z]+", path) if is_split_directory(word)}
