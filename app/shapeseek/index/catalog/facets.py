"""Counts of documents by class, year and assignee."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime

from shapeseek.index.catalog.class_operands import normalize_stored_code
from shapeseek.index.catalog.columns import parse_timestamp
from shapeseek.replies.documents import FacetCount, Facets

DEFAULT_FACET_LIMIT = 20
_CLASS_FIELDS = ("class", "cpc", "ipc")


def _parse_main_class(text: str) -> str:
    match = re.match(r"[A-HY]\d\d[A-Z]\b|D?\d{1,3}(?=-|$)", normalize_stored_code(text))
    return match[0] if match else ""


def _parse_year(text: str) -> str:
    timestamp = parse_timestamp(text)
    try:
        return "" if math.isnan(timestamp) else str(datetime.fromtimestamp(timestamp, UTC).year)
    except ValueError:  # the zone moves it out of the years 1 to 9999
        return ""


# Each facet's fields, and the function from a stored value to the facet's value or "".
FACETS: dict[str, tuple[tuple[str, ...], Callable[[str], str]]] = {
    "class": (_CLASS_FIELDS, normalize_stored_code),
    "main_class": (_CLASS_FIELDS, _parse_main_class),
    "year": (("date",), _parse_year),
    "assignee": (("assignee",), str.strip),
}


def merge_facets(
    results: Iterable[Mapping[str, Mapping[str, int]]], limit: int = DEFAULT_FACET_LIMIT
) -> Facets:
    """Sum the results of `Catalog.count_facets` for one or more collections."""
    totals = {name: Counter[str]() for name in FACETS}
    for facets in results:
        for name, counts in facets.items():
            totals[name].update(counts)
    return {name: _list_top_counts(counts, limit) for name, counts in totals.items()}


def _list_top_counts(counts: Counter[str], limit: int) -> list[FacetCount]:
    """The most frequent values, followed by the count of documents without a value."""
    values = sorted(filter(None, counts), key=lambda value: (-counts[value], value))
    return [
        {"value": value or None, "count": counts[value]}
        for value in (*values[:limit], "")
        if counts[value]
    ]
