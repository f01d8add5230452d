"""The import plan: the images and document metadata to store, and the report entries so far."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from shapeseek.core.errors import ShapeSeekError
from shapeseek.core.types import Profile

ImportOutcome = Literal[
    "added", "repeat", "replaced", "updated", "failed", "ignored", "warning", "planned"
]


class ReportEntry(NamedTuple):
    """The outcome of one file, row or document."""

    file: str
    outcome: ImportOutcome
    detail: str | None = None


@dataclass(slots=True)
class ImportItem:
    """An image to add. It is validated at ingestion, so that an invalid item fails alone."""

    file: str
    id: str | None = None  # by default, the file's name in the tree
    mask: str | None = None
    region_masks: list[str] = field(default_factory=list)  # instead of `mask`: one per region
    document: str | None = None
    label: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    segmentation: dict[str, Any] = field(default_factory=dict)
    is_embedded: bool = False  # `file` is a LabelMe file that contains the image
    is_good: bool = False  # stored whole, under the collection's `good_label`


@dataclass
class ImportPlan:
    items: list[ImportItem] = field(default_factory=list)
    documents: dict[str, dict[str, Any]] = field(default_factory=dict)  # metadata, by id
    report_entries: list[ReportEntry] = field(default_factory=list)
    consumed_files: set[str] = field(default_factory=set)  # files that a reader has handled
    profile: Profile | None = None  # implied by the file formats
    formats: Counter[str] = field(default_factory=Counter)  # file count by format
    notes: list[str] = field(default_factory=list)  # inferences, for the user to verify

    def add(self, item: ImportItem, profile: Profile | None = None) -> None:
        self.items.append(item)
        self.consumed_files.update(
            name for name in (item.file, item.mask, *item.region_masks) if name
        )
        self.profile = self.profile or profile

    def warn(self, file: str, detail: str) -> None:
        """Add a report entry that does not fail the file."""
        self.report_entries.append(ReportEntry(file, "warning", detail))

    def format_first_failure(self) -> str:
        """Return the first failure as a suffix for an error message, or an empty string."""
        for entry in self.report_entries:
            if entry.outcome == "failed":
                return f" {entry.file}: {entry.detail}"
        return ""

    @contextmanager
    def capture_errors(self, location: str) -> Iterator[None]:
        """Record an error in the block as a failure of `location`: a file, row or entry."""
        try:
            yield
        except ShapeSeekError as error:
            self.report_entries.append(ReportEntry(location, "failed", str(error)))
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
            message = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            self.report_entries.append(
                ReportEntry(location, "failed", f"Unexpected structure: {message}.")
            )
