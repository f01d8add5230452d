"""Which rows a search may return, with warnings about those that could not be evaluated."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple, Protocol

import numpy as np

from shapeseek.index.catalog.interface import Catalog, RowMask
from shapeseek.index.filters.cutoff_date import Cutoff
from shapeseek.index.filters.evaluation import evaluate_filter
from shapeseek.ranking.query import ResolvedQuery, match_examples
from shapeseek.replies import ResponseWarning


class SelectionOptions(Protocol):
    filter: dict[str, Any] | None
    own_document: bool
    priority_date: date | None
    date_field: str


class Selection(NamedTuple):
    allowed: RowMask
    warnings: list[ResponseWarning]
    cutoff: Cutoff | None


def select_rows(
    catalog: Catalog,
    examples: Sequence[ResolvedQuery],
    options: SelectionOptions,
    allow_missing_fields: bool = False,
    *,
    excludes_judged_documents: bool = False,
    image_keys: Sequence[int] | None = None,
) -> Selection:
    """With `allow_missing_fields`, `options` may name fields that `catalog` lacks.

    `image_keys` restricts the selection to these images.
    """
    result = evaluate_filter(catalog, options.filter, allow_missing_fields=allow_missing_fields)
    eligible = _exclude_examples(catalog, examples, options.own_document)
    if excludes_judged_documents:
        eligible = eligible & ~_find_judged_rows(catalog, examples)
    if image_keys is not None:
        eligible = eligible & catalog.match_keys("image", image_keys)
    warnings = list(result.warnings)
    cutoff = None
    if options.priority_date:
        cutoff = Cutoff(
            catalog,
            options.date_field,
            options.priority_date,
            allow_missing_fields=allow_missing_fields,
        )
        warnings += _warn_about_dates(catalog, cutoff, result.row_mask & eligible, options)
        eligible = eligible & cutoff.row_mask
    for field, rows in result.unevaluated.items():
        if count := _format_count(catalog, rows & eligible):
            detail = f"Excluded {count} with no `{field}` value that the filter can evaluate."
            warnings.append({"code": "missing-field", "detail": detail})
    return Selection(result.row_mask & eligible, deduplicate_warnings(warnings), cutoff)


def deduplicate_warnings(warnings: Iterable[ResponseWarning]) -> list[ResponseWarning]:
    """Keep one of equal warnings, and one `model-unavailable`, whose detail varies by source."""

    def get_key(warning: ResponseWarning) -> tuple[str, str]:
        return warning["code"], "" if warning["code"] == "model-unavailable" else warning["detail"]

    return list({get_key(warning): warning for warning in warnings}.values())


def _exclude_examples(
    catalog: Catalog, examples: Sequence[ResolvedQuery], own_document: bool
) -> RowMask:
    eligible = catalog.live_mask & ~match_examples(catalog, examples)
    documents = [
        example.document
        for example in examples
        if example.is_document or not (own_document or example.is_negative)
    ]
    return eligible & ~catalog.match_documents(list(filter(None, documents)))


def _find_judged_rows(catalog: Catalog, examples: Sequence[ResolvedQuery]) -> RowMask:
    """Return the mask of the feedback examples' documents, or images if they have none."""
    judged = [example for example in examples if example.is_judged]
    is_judged = catalog.match_documents(
        [example.document for example in judged if example.document]
    )
    region_keys = [example.region_key for example in judged if example.region_key is not None]
    rows = catalog.find_rows(np.array(region_keys, np.int64))
    return is_judged | catalog.match_keys("image", catalog.image_keys[rows[rows >= 0]])


def _warn_about_dates(
    catalog: Catalog, cutoff: Cutoff, rows: RowMask, options: SelectionOptions
) -> Iterator[ResponseWarning]:
    if count := _format_count(catalog, rows & cutoff.undated):
        detail = f"Kept {count} with no ISO 8601 date in `{options.date_field}`, marked `undated`."
        if (catalog.live_mask & ~cutoff.undated).any():
            yield {"code": "undated", "detail": detail}
        else:
            reason = "`priority_date` had no effect, because the collection has no dates."
            yield {"code": "no-dates", "detail": f"{reason} {detail}"}
    if count := _format_count(catalog, rows & cutoff.missing_filing_date):
        detail = (
            f"Excluded {count} published after {options.priority_date} with no `filing_date` or "
            "`priority_date`. An earlier filing would count as prior art."
        )
        yield {"code": "missing-field", "detail": detail}


def _format_count(catalog: Catalog, rows: RowMask) -> str:
    """Count the mask `rows`, as in "2 documents and 1 image (7 regions)". Empty gives ""."""
    document_count, image_count, region_count, is_lower_bound = catalog.count_sources(rows)
    if not region_count:
        return ""
    counts = {"document": document_count, "image": image_count}
    sources = " and ".join(_pluralize(count, noun) for noun, count in counts.items() if count)
    prefix = "at least " if is_lower_bound else ""
    return f"{prefix}{sources} ({_pluralize(region_count, 'region')})"


def _pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
