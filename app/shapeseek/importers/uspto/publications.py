"""Add a parsed USPTO publication and its drawing sheets to an import plan."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from shapeseek.core.errors import NotFoundError
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportItem, ImportPlan, ReportEntry
from shapeseek.patents.metadata_size import limit_citations


def add_publication(
    tree: FileTree,
    name: str,
    metadata: dict[str, Any],
    sheets: Iterable[tuple[str, str]],
    image_files: Iterable[str],
    plan: ImportPlan,
) -> None:
    """Add a document and its `sheets` (file, sheet number), and skip its other `image_files`."""
    number = metadata["number"]
    metadata = limit_citations(metadata)
    plan.documents[number] = {field: value for field, value in metadata.items() if value}
    for reference, sheet_number in sheets:
        with plan.capture_errors(f"{name}: {reference}"):
            sheet = int(sheet_number)  # 0 is the front page's figure
            file = tree.find(reference, name)
            id = file.rpartition("/")[2].rpartition(".")[0]  # unique across directories
            plan.add(ImportItem(file, id, document=number, metadata={"sheet": sheet}), "drawings")
    for reference in image_files:
        with suppress(NotFoundError):
            if (file := tree.find(reference, name)) not in plan.consumed_files:
                plan.consumed_files.add(file)
                plan.report_entries.append(
                    ReportEntry(file, "ignored", "It is a formula or an inline symbol.")
                )
