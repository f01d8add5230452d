"""Response types of searches."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from shapeseek.replies.warnings import ResponseWarning

PriorArtReason = Literal["published", "filed", "dated", "undated"]


class PriorArt(TypedDict):
    """Why a hit passes `priority_date`: the `field` that holds its earliest qualifying `date`."""

    reason: PriorArtReason
    field: str | None
    date: str | None


class Place(TypedDict):
    """A reference to a stored region. The type's name is public."""

    id: str  # the image's
    region: str
    document: str | None
    page: int
    box: list[int]
    label: str | None
    collection: NotRequired[str]  # in a search of several collections
    figure: NotRequired[str]  # the figure's label, if it was read
    figure_description: NotRequired[str]  # as in "a left side view"


class SheetMatch(Place):
    """The region of a hit's document that matches the query best on its page."""

    score: float
    confirmed: bool
    links: NotRequired[dict[str, str]]


class QueryView(TypedDict):
    """A page of the query, or a figure on it. `view` indexes the pages of `image` and `like`."""

    view: int
    id: str | None  # of a stored image
    page: int
    box: list[int]
    figure: str | None


class ViewPair(SheetMatch):
    """A view of the query, and its best match in a hit's document."""

    query: QueryView


class Hit(Place):
    """One search result. `score` is from 0 to 1, and higher for more similar regions."""

    metadata: dict[str, Any]
    score: float
    distance: NotRequired[float]
    shares: NotRequired[dict[str, float]]
    confirmed: NotRequired[bool]
    match: NotRequired[dict[str, Any]]
    view: NotRequired[int]
    undated: NotRequired[bool]
    also_in: NotRequired[list[Place]]
    pairs: NotRequired[list[ViewPair]]
    sheets: NotRequired[list[SheetMatch]]
    cites: NotRequired[list[str]]
    cited_by: NotRequired[list[str]]
    prior_art: NotRequired[PriorArt]
    links: NotRequired[dict[str, str]]


class RerunHit(Hit):
    """A hit of a saved search that was run again. `kept` means that the saved hits had it too."""

    status: Literal["new", "kept"]
    previous_rank: int | None


class GoneHit(Hit):
    """A saved hit that the search no longer returns. `gone` is true if it was deleted."""

    gone: bool
    previous_rank: int


class Rerun(TypedDict):
    """The current result of a saved search, which first ran at the time `since`."""

    hits: list[RerunHit]
    gone: list[GoneHit]
    since: str
    model: int
    warnings: list[ResponseWarning]


class Summary(TypedDict):
    """A saved search in a list. `hits` and `relevant` are counts."""

    id: str
    title: str
    collection: str
    created: str
    hits: int
    relevant: int


def describe_figure(region: Mapping[str, Any]) -> str | None:
    """The label and description of a region's figure, if it has a label."""
    if not (figure := region.get("figure")):
        return None
    label: str = figure if figure.casefold().startswith("fig") else f"FIG. {figure}"
    description = region.get("figure_description")
    return f"{label} ({description})" if description else label


def describe_location(region: Mapping[str, Any]) -> str:
    """Cite a region within its document.

    >>> describe_location({"page": 4, "figure": "3", "figure_description": "a left side view"})
    'FIG. 3 (a left side view), page 4'
    """
    return ", ".join(filter(None, (describe_figure(region), f"page {region['page']}")))


def describe_confirmation(hit: Mapping[str, Any]) -> str | None:
    """What geometric verification confirmed for a hit, as text."""
    if "match" not in hit:
        return None
    return "shared part" if hit["match"].get("partial") else "copy"


def describe_prior_art(hit: Mapping[str, Any]) -> str | None:
    """Why a dated hit passes `priority_date`, as text.

    >>> prior_art = {"reason": "filed", "field": "filing_date", "date": "2008-05-01"}
    >>> describe_prior_art({"prior_art": prior_art})
    'filed 2008-05-01, published later'
    """
    prior_art = hit.get("prior_art")
    if not prior_art or prior_art["reason"] == "undated":
        return None
    verbs = {"first_publication_date": "first published", "priority_date": "priority"}
    if prior_art["reason"] == "dated":
        return f"{prior_art['field']} {prior_art['date']}"
    text = f"{verbs.get(prior_art['field'], prior_art['reason'])} {prior_art['date']}"
    return f"{text}, published later" if prior_art["reason"] == "filed" else text
