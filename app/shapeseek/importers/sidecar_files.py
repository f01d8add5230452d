"""Infer from paths which image a mask or annotation file belongs to, and each image's label."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from shapeseek.importers import directory_layout
from shapeseek.importers.directory_layout import normalize_path, split_directories
from shapeseek.importers.import_plan import ImportItem, ImportPlan, ReportEntry
from shapeseek.patents.numbers import parse_patent_number

GOOD_DIRECTORY = "good"
_MASK_NAME = re.compile(r"[-_. ](mask|gt|label|seg)$|^mask[-_]")
_PHOTO_SUFFIXES = ".jpg", ".jpeg", ".bmp"
_MAX_LISTED_LABELS = 12


def _build_match_keys(name: str) -> list[tuple[str, ...]]:
    """Return the keys that an image shares with its sidecar files, most specific first."""
    stem = _MASK_NAME.sub("", PurePosixPath(normalize_path(name)).stem)
    directories = split_directories(name)
    return [
        ("exact", *directories, stem),
        ("role", *directory_layout.strip_roles(directories), stem),
        ("split", *directory_layout.strip_roles_and_splits(directories), stem),
    ]


class SidecarMatcher:
    """Finds the image that a mask or annotation file is named after."""

    def __init__(self, images: Iterable[str]) -> None:
        self._by_key = defaultdict(list)
        for name in images:
            for key in _build_match_keys(name):
                self._by_key[key].append(name)

    def list_candidates(self, name: str) -> list[str]:
        candidates = next(filter(None, map(self._by_key.get, _build_match_keys(name))), [])
        splits = _find_directory_splits(name)
        return [
            candidate
            for candidate in candidates
            if not splits or _find_directory_splits(candidate) <= splits
        ]

    def find_image(self, name: str) -> str | None:
        candidates = self.list_candidates(name)
        return candidates[0] if len(candidates) == 1 else None

    def find_by_directory(self, name: str) -> str | None:
        """The image that the directory of mask `name` is named after, as in MVTec LOCO."""
        parent = PurePosixPath(name).parent
        if any(map(directory_layout.is_mask_directory, split_directories(str(parent)))):
            return self.find_image(f"{parent}.png")
        return None


def _find_directory_splits(name: str) -> set[str]:
    return directory_layout.find_splits("/".join(split_directories(name)))


def separate_masks(
    images: list[str], is_mask_of: Callable[[str, str], bool]
) -> tuple[list[str], list[str]]:
    """Split `images` into (images, masks).

    `is_mask_of(name, image)` decides where the name is weak evidence: for x.png beside x.jpg, and
    for x_label.png beside x.png.
    """
    photos = {
        normalize_path(name).rpartition(".")[0]: name
        for name in images
        if name.lower().endswith(_PHOTO_SUFFIXES)
    }
    by_stem = {normalize_path(name).rpartition(".")[0]: name for name in images}

    def is_mask(name: str) -> bool:
        stem, _, suffix = normalize_path(name).rpartition(".")
        if suffix == "pdf":
            return False
        if any(map(directory_layout.is_mask_directory, split_directories(name))):
            return True
        if stem.endswith("label") and (image := by_stem.get(stem[: -len("_label")])):
            return is_mask_of(name, image)
        if _MASK_NAME.search(stem.rpartition("/")[2]):
            return True
        return suffix == "png" and stem in photos and is_mask_of(name, photos[stem])

    masks = set(filter(is_mask, images))
    non_masks = [name for name in images if name not in masks]
    matcher = SidecarMatcher(non_masks)
    if not any(matcher.list_candidates(mask) or matcher.find_by_directory(mask) for mask in masks):
        return images, []  # silhouettes, or a class that is called "label"
    return non_masks, sorted(masks)


def _find_label_directory(name: str) -> str | None:
    """Return the nearest ancestor directory with a more specific name than "images" or "train"."""
    for directory in reversed(PurePosixPath(name).parent.parts):
        normalized = normalize_path(directory)
        if not (
            directory_layout.is_role_directory(normalized)
            or directory_layout.is_split_directory(normalized)
            or normalized.endswith(".zip")
        ):
            return directory
    return None


def pair_masks(images: list[str], masks: list[str], plan: ImportPlan) -> dict[str, ImportItem]:
    """Return an item per image that has masks. An image with an ambiguous mask is skipped."""
    matcher = SidecarMatcher(images)
    class_masks = set(map(normalize_path, masks))
    items: dict[str, ImportItem] = {}
    for mask in masks:
        if mask in plan.consumed_files:
            continue
        counterpart = normalize_path(mask).replace("segmentationobject/", "segmentationclass/")
        if counterpart != normalize_path(mask) and counterpart in class_masks:
            plan.report_entries.append(
                ReportEntry(mask, "ignored", "The mask in SegmentationClass is used.")
            )
            plan.consumed_files.add(mask)
        elif (image := matcher.find_image(mask)) and image not in items:
            items[image] = ImportItem(image, mask=mask)
        elif not image and (image := matcher.find_by_directory(mask)):
            items.setdefault(image, ImportItem(image)).region_masks.append(mask)
        else:
            _fail_mask(mask, matcher.list_candidates(mask), plan)
    for item in items.values():
        if item.mask and item.region_masks:
            item.region_masks.append(item.mask)
            item.mask = None
    return items


def _fail_mask(mask: str, candidates: list[str], plan: ImportPlan) -> None:
    if len(candidates) == 1:
        message = f"{candidates[0]} has a mask already"
    elif candidates:
        message = f"it could belong to {candidates[0]} or {candidates[1]}"
        plan.consumed_files.update(candidates)
    else:
        message = "no image has its name"
    plan.report_entries.append(
        ReportEntry(mask, "failed", f"It is named as a mask, but {message}.")
    )
    plan.consumed_files.add(mask)


def add_remaining_images(
    images: list[str], masked: dict[str, ImportItem], plan: ImportPlan
) -> None:
    """Add the images that no reader has consumed, labeled by their directories."""
    items = [
        masked.get(name) or ImportItem(name) for name in images if name not in plan.consumed_files
    ]
    for item in items:
        directory = _find_label_directory(item.file)
        directories = split_directories(item.file)
        has_mask = bool(item.mask or item.region_masks)
        if directory and parse_patent_number(directory):
            item.document = directory
        else:
            item.label = directory
        item.is_good = GOOD_DIRECTORY in directories and not has_mask
        is_anomaly_dataset = item.is_good and any(
            map(directory_layout.is_split_directory, directories)
        )
        plan.add(item, "defects" if has_mask or is_anomaly_dataset else None)
        plan.formats["masks" if has_mask else "directories"] += 1
    _describe_conventions(items, plan)


def _describe_conventions(items: list[ImportItem], plan: ImportPlan) -> None:
    if labels := Counter(item.label for item in items if item.label):
        listed = [f"{label} ({count})" for label, count in labels.most_common(_MAX_LISTED_LABELS)]
        if len(labels) > len(listed):
            listed.append(f"and {len(labels) - len(listed)} more")
        plan.notes.append(f"Labels from directories: {', '.join(listed)}.")
    if documents := [item.document for item in items if item.document]:
        plan.notes.append(
            f"Documents from directories: {len(set(documents))}, such as {documents[0]}."
        )
    if masked := [item for item in items if item.mask or item.region_masks]:
        mask = masked[0].mask or masked[0].region_masks[0]
        plan.notes.append(
            f"Masks paired by name: {len(masked)} of {len(items)} images, "
            f"such as {mask} for {masked[0].file}."
        )
