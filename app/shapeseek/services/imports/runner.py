"""Run an import: create its collection, add its images, and update its documents."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from shapeseek.core.errors import ConflictError, InvalidInputError, NotFoundError, ShapeSeekError
from shapeseek.core.settings import Settings
from shapeseek.core.types import Profile, validate_model
from shapeseek.extraction.worker_pool import WorkerPool
from shapeseek.imaging.masks.decode import detect_mask_background
from shapeseek.imaging.profile_detection import detect_profile, has_class_values
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportPlan
from shapeseek.importers.options import ImportOptions
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.collections.management import NewCollection, create_collection
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.imports.batch_ingestion import BatchImporter, ReportCallback
from shapeseek.services.imports.documents import update_documents
from shapeseek.services.imports.item_preparation import ItemPreparer
from shapeseek.services.jobs.runner import JobProgress

_SAMPLE_SIZE = 16  # files that are decoded to infer the profile and the mask options


class FileSampler:
    """Applies a function to a sample of the tree's files, in the worker processes."""

    def __init__(self, workers: WorkerPool, settings: Settings, tree: FileTree) -> None:
        self._workers = workers
        self._settings = settings
        self._tree = tree

    def map_files[Result](
        self, function: Callable[..., Result], names: Sequence[str], stage: str
    ) -> Iterator[Result]:
        timeout = self._settings.page_seconds
        for name in names[:: len(names) // _SAMPLE_SIZE + 1]:
            with suppress(ShapeSeekError):
                data = self._tree.read(name)
                yield self._workers.run(timeout, function, data, self._settings.limits, stage=stage)


def ensure_collection(
    service: ServiceContext, name: str, tree: FileTree, plan: ImportPlan, options: ImportOptions
) -> tuple[Profile, bool]:
    """Create the collection `name` if it is missing. Returns its profile, and whether it is new."""
    with suppress(NotFoundError):
        return get_existing_profile(service, name, options), False
    profile = infer_profile(
        FileSampler(service.workers, service.settings, tree), name, plan, options
    )
    with suppress(ConflictError):  # a concurrent import created it
        request = validate_model(NewCollection, name=name, profile=profile, neural=options.neural)
        create_collection(service, request)
    return profile, True


def infer_profile(
    sampler: FileSampler, name: str, plan: ImportPlan, options: ImportOptions
) -> Profile:
    """Return the profile for the new collection `name`: requested, implied or detected."""
    profile = options.profile or plan.profile
    if profile is None:
        files = [item.file for item in plan.items]
        votes = Counter(sampler.map_files(detect_profile, files, "suggested-profile"))
        profile = votes.most_common(1)[0][0] if votes else None
    if profile is None or not plan.items:
        message = f"There is no collection {name!r}, and no readable image to create it with."
        message += plan.format_first_failure()
        raise InvalidInputError("nothing-to-import", message, "Check the name and the path.")
    return validate_model(NewCollection, name=name, profile=profile).profile


def get_existing_profile(service: ServiceContext, name: str, options: ImportOptions) -> Profile:
    """Raise `ConflictError` if `options` ask for other settings than the collection has."""
    collection = service.get_collection(name)
    check_profile(name, collection.profile, options)
    is_neural = get_descriptor_config(collection).neural_target is not None
    if options.neural not in (None, is_neural):
        message = f"Collection {name!r} exists, with `neural` {'on' if is_neural else 'off'}."
        hint = "Omit `neural`, or change it first with PATCH on the collection."
        raise ConflictError("other-descriptors", message, hint)
    return collection.profile


def check_profile(name: str, profile: Profile, options: ImportOptions) -> None:
    if options.profile not in (None, profile):
        message = f"Collection {name!r} exists, with the profile {profile}."
        raise ConflictError("other-profile", message, "Import into another collection.")


def select_good_label(profile: Profile, good_label: str) -> str | None:
    """Return `good_label` if it applies to `profile`."""
    return good_label if get_profile_config(profile).is_inspection else None


def _infer_mask_options(
    sampler: FileSampler, plan: ImportPlan, options: ImportOptions
) -> dict[str, Any]:
    """Infer from a sample of the masks what a single mask leaves ambiguous."""
    masks = [item.mask for item in plan.items if item.mask]
    mask_options: dict[str, Any] = {}
    if any(
        sampler.map_files(has_class_values, masks, "has-class-values")
    ):  # then a mask of only 1s means class 1
        mask_options["classes"] = {}
    if options.mask_background:
        mask_options["mask_background"] = options.mask_background
    else:
        backgrounds = set(
            sampler.map_files(detect_mask_background, masks, "detect-mask-background")
        )
        if backgrounds - {None} == {"white"}:
            mask_options["mask_background"] = "white"
    return mask_options


def run_import(
    service: ServiceContext,
    name: str,
    tree: FileTree,
    plan: ImportPlan,
    options: ImportOptions,
    *,
    progress: JobProgress,
    report: ReportCallback,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> None:
    """Execute `plan`. Every stored file is reported, even after an interrupt.

    Files that are already stored are only hashed, so an import can be resumed.
    """
    total = len(plan.items) + len(plan.documents)
    progress(0, total)
    report(dict(enumerate(plan.report_entries)))

    def offset_report(start: int) -> ReportCallback:
        return lambda entries: report({start + index: entry for index, entry in entries.items()})

    collection = service.get_collection(name)
    good_label = select_good_label(collection.profile, collection.settings["good_label"])
    mask_options = _infer_mask_options(
        FileSampler(service.workers, service.settings, tree), plan, options
    )
    preparer = ItemPreparer(
        service=service,
        collection_name=name,
        tree=tree,
        options=options,
        mask_options=mask_options,
        good_label=good_label,
    )
    BatchImporter(service, preparer, is_cancelled).add_items(
        plan.items, offset_report(len(plan.report_entries)), lambda done: progress(done, total)
    )
    report_documents = offset_report(len(plan.report_entries) + len(plan.items))
    done_count = 0
    for entries in update_documents(service, name, plan):
        report_documents(dict(enumerate(entries, done_count)))
        done_count += len(entries)
        progress(len(plan.items) + done_count, total)
