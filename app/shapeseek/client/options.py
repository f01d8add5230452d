"""The keyword options of `search` and `classify`. The API's form fields describe each one."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, TypedDict

type Filter = Mapping[str, Any] | str | None  # as an object, or as JSON


class RankingOptions(TypedDict, total=False):
    k: int
    filter: Filter
    descriptor: str | None
    metric: Literal["l1", "l2"] | None
    own_document: bool


class SearchOptions(RankingOptions, total=False):
    text: str | None
    offset: int
    group_by: str
    priority_date: date | str | None
    date_field: str
    fold: bool
    exact: bool
    facets: bool
    turns: Literal[45, 90] | None
    mirror: bool
    ratio: float | None
