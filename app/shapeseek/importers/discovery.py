"""Build an `ImportPlan` from the files in a `FileTree`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile

from shapeseek.core.errors import InvalidInputError, NotFoundError, ShapeSeekError
from shapeseek.core.settings import Settings
from shapeseek.imaging.io.formats import detect_media_type
from shapeseek.importers import annotations, archives, directory_layout, sidecar_files
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.format_dispatch import MARKUP_SUFFIXES, TABLE_SUFFIXES, FormatDispatcher
from shapeseek.importers.import_plan import ImportItem, ImportPlan, ReportEntry
from shapeseek.importers.options import ImportOptions

_TEXT_SUFFIXES = (*TABLE_SUFFIXES, *MARKUP_SUFFIXES, ".txt", ".json", ".md")
_PATH_BASED_FORMATS = "images", "directories", "masks"  # these read no manifest or annotation


@contextmanager
def open_local_tree(path: Path, settings: Settings) -> Iterator[tuple[FileTree, str | None]]:
    """Open a directory, archive or single file. Yields the tree, and a single file's name."""
    if not path.exists():
        raise NotFoundError(
            "no-such-file", f"There is no file or directory {path}.", "Check its name."
        )
    path = path.absolute()
    with TemporaryFile() as temporary_file:
        tree = FileTree(settings, temporary_file, path if path.is_dir() else path.parent)
        entry = None
        if path.is_dir():
            tree.add_directory(path, extract_archives=True, excluded_directory=settings.data)
        elif path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InvalidInputError(
                "not-text",
                f"{path.name} is a workbook, which is not supported.",
                "Save the sheet as CSV.",
            )
        elif path.name.lower().endswith(archives.ARCHIVE_SUFFIXES):
            tree.root = None
            with path.open("rb") as stream:
                tree.add_archive(stream)
        else:
            entry = path.name
            tree.add_file(entry, path)
        yield tree, entry


def build_import_plan(tree: FileTree, options: ImportOptions) -> ImportPlan:
    """Detect the format of each file in `tree`, and plan the import. Nothing is stored."""
    plan = ImportPlan(
        report_entries=[
            ReportEntry(name, "failed", message) for name, message in tree.rejected_files.items()
        ]
    )
    if options.entry and options.entry not in tree:
        raise NotFoundError(
            "no-such-file", f"There is no file {options.entry!r}.", "Check its name."
        )
    names = [options.entry] if options.entry else tree.names
    media_types = _read_media_types(tree, names, plan)
    images = [name for name, media_type in media_types.items() if _is_image(name, media_type)]
    non_images = [
        name for name, media_type in media_types.items() if not _is_image(name, media_type)
    ]
    masks: list[str] = []
    if options.format in (None, "masks"):
        images, masks = sidecar_files.separate_masks(
            images, lambda name, image: _is_mask_of(tree, name, image, options)
        )
    dispatcher = FormatDispatcher(tree, images, options, plan)
    if options.format not in _PATH_BASED_FORMATS:
        for name in non_images:
            dispatcher.read_file(name)
    masked_items = sidecar_files.pair_masks(images, masks, plan)
    if options.format in (None, "yolo"):
        dispatcher.read_yolo_files(
            non_images, [name for name in images if name not in masked_items]
        )
    if options.format == "images":
        for name in images:
            plan.add(ImportItem(name))
            plan.formats["images"] += 1
    elif options.format in (None, *_PATH_BASED_FORMATS):
        sidecar_files.add_remaining_images(images, masked_items, plan)
    annotations.apply_label_maps(tree, plan)
    for item in plan.items:
        is_pdf = media_types.get(item.file) == "application/pdf"
        if not item.document and (is_pdf or item.file.lower().endswith(".pdf")):
            item.document = PurePosixPath(item.file).stem
    _check_format(options, plan)
    if good_files := [item.file for item in plan.items if item.is_good]:
        plan.notes.append(f"Images without defects: {len(good_files)}, such as {good_files[0]}.")
    plan.report_entries += [
        ReportEntry(name, "ignored", _get_ignore_reason(name, options))
        for name in names
        if name not in plan.consumed_files
    ]
    return plan


def _read_media_types(tree: FileTree, names: list[str], plan: ImportPlan) -> dict[str, str]:
    media_types = {}
    for name in names:
        with plan.capture_errors(name):
            plan.consumed_files.add(name)
            media_types[name] = detect_media_type(tree.read(name, 1024))
            plan.consumed_files.remove(name)
    return media_types


def _is_image(name: str, detected_type: str) -> bool:
    """A file that is named as an image is tried as one, so that the report says what is wrong."""
    if name.lower().endswith(_TEXT_SUFFIXES):  # a table can start with "P1" or "BM" by chance
        return False
    return detected_type != "application/octet-stream" or directory_layout.has_image_extension(name)


def _is_mask_of(tree: FileTree, name: str, image: str, options: ImportOptions) -> bool:
    if options.format == "masks":
        return True
    if options.profile == "drawings":
        return False
    from shapeseek.imaging.masks.files import is_mask_of

    try:
        return is_mask_of(tree.read(name), tree.read(image), tree.limits)
    except ShapeSeekError:
        return True  # the pair then fails together, with the decoder's message


def _check_format(options: ImportOptions, plan: ImportPlan) -> None:
    """Note the formats that were read, and refuse a requested format that is absent."""
    if options.format and options.format != "directories" and not plan.formats[options.format]:
        message = f"No file is in the format {options.format!r}.{plan.format_first_failure()}"
        raise InvalidInputError("invalid-import", message, "Check --format, or leave it out.")
    if plan.formats:
        counts = (f"{format} ({count})" for format, count in plan.formats.items())
        plan.notes.insert(0, f"Format, with the number of files: {', '.join(counts)}.")


def _get_ignore_reason(name: str, options: ImportOptions) -> str:
    if options.format:
        return f"It is not part of the format {options.format!r}."
    if name.lower().endswith(TABLE_SUFFIXES):
        return "To use it as a manifest, import it by its own path."
    if directory_layout.has_image_extension(name):
        return "It is named as a mask, but a manifest or annotation describes its image."
    return "It is not an image, and no image references it."
