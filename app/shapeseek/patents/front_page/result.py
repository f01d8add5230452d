"""The result of reading a front page."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

type Source = Literal["text-layer", "ocr", "sheet-header", "file-name", "description"]


class Reading[T](NamedTuple):
    value: T
    source: Source


@dataclass
class FrontPage:
    """Keys are the USPTO importer's field names. All three are empty if the PDF is no patent."""

    metadata: dict[str, str | list[str]] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """The reason for each field that is printed but was left empty."""
