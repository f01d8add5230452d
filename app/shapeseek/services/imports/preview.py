"""Dry run: report what an import would do, without access to the database or file store."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

from shapeseek.core.types import Profile
from shapeseek.importers.import_plan import ImportItem, ImportPlan, ReportEntry
from shapeseek.importers.options import ImportOptions
from shapeseek.services.collections.management import NewCollection
from shapeseek.services.imports.item_preparation import is_good_sample
from shapeseek.services.imports.runner import (
    FileSampler,
    check_profile,
    infer_profile,
    select_good_label,
)


class ImportPreview(TypedDict):
    profile: Profile
    new_collection: bool
    inferred: list[str]
    files: list[dict[str, str | None]]


def preview_import(
    sampler: FileSampler,
    name: str,
    collection: Mapping[str, Any] | None,
    plan: ImportPlan,
    options: ImportOptions,
) -> ImportPreview:
    """`collection` has the `profile` and `good_label` of collection `name`, if it exists."""
    if collection:
        profile = collection["profile"]
        good_label = collection["good_label"]
        check_profile(name, profile, options)
    else:
        profile = infer_profile(sampler, name, plan, options)
        good_label = NewCollection.model_fields["good_label"].default
    good_label = select_good_label(profile, good_label)
    entries = [
        *plan.report_entries,
        *(ReportEntry(item.file, "planned", _format_item(item, good_label)) for item in plan.items),
        *(
            ReportEntry(id, "planned", f"document metadata {values}")
            for id, values in plan.documents.items()
        ),
    ]
    return {
        "profile": profile,
        "new_collection": not collection,
        "inferred": plan.notes,
        "files": [entry._asdict() for entry in entries],
    }


def _format_item(item: ImportItem, good_label: str | None) -> str:
    is_good = good_label and is_good_sample(item, good_label)
    fields = {
        "id": item.id,
        "label": good_label if is_good else item.label,
        "document": item.document,
        "mask": item.mask or item.region_masks,
        "regions": dict(
            Counter(
                annotation.get("label") for annotation in item.segmentation.get("outlines") or ()
            )
        ),
        "metadata": item.metadata,
    }
    parts = [f"{field} {value!r}" for field, value in fields.items() if value]
    if is_good:
        parts.append("stored whole")
    return ", ".join(parts) or "no label"
