"""Response types of stored images and regions."""

from typing import Any, NotRequired, TypedDict


class RegionView(TypedDict):
    id: str
    image: str
    document: str | None
    page: int
    box: list[int]
    kind: str
    label: str | None
    metadata: dict[str, Any]
    outline: NotRequired[list[list[int]]]
    links: NotRequired[dict[str, str]]


class ImageView(TypedDict):
    id: str
    document: str | None
    label: str | None
    metadata: dict[str, Any]
    media_type: str
    bytes: int
    pages: int
    has_mask: bool
    created: str
    regions: list[RegionView]
    skipped: list[dict[str, Any]]
    doubts: NotRequired[dict[str, str]]
    """For each field of a PDF's front page that was left empty, the reason."""
    links: NotRequired[dict[str, str]]
