"""Exporting a saved search as CSV that a spreadsheet opens without evaluating any formula."""

import csv
import io
from collections import Counter

from shapeseek.replies import describe_confirmation
from shapeseek.replies.search import describe_prior_art
from shapeseek.services.exports.csv_cells import MAX_METADATA_COLUMNS, escape_cell
from shapeseek.services.saved_searches.descriptions import (
    describe_example,
    describe_pair,
    describe_sheet,
)
from shapeseek.services.saved_searches.serializers import SavedSearch, merge_judgments

_FLAG_COLUMNS = "undated", "gone"
_OPTION_COLUMNS = "filter", "priority_date", "date_field", "group_by", "own_document", "descriptor"
_CITATION_COLUMNS = "figure", "figure_description", "cites", "cited_by"
_HIT_COLUMNS = "rank", "score", "relevant", "note", "document", "id", "region", "page", "label"


def export_csv(saved: SavedSearch) -> bytes:
    regions = merge_judgments(saved)
    field_counts = Counter(field for region in regions for field in region["metadata"])
    fields = sorted(field for field, _ in field_counts.most_common(MAX_METADATA_COLUMNS))
    search_columns = {
        "search": saved["id"],
        "title": saved["title"],
        "searched": saved["searched"],
        "collection": saved["collection"],
        "warnings": " ".join(warning["detail"] for warning in saved["warnings"]),
        "text": saved["options"].get("text"),
        "query": " | ".join(map(describe_example, saved["examples"])),
        **{name: saved["options"].get(name) for name in _OPTION_COLUMNS},
    }
    header = [
        *_HIT_COLUMNS,
        *("x", "y", "width", "height"),
        "confirmed",
        *_FLAG_COLUMNS,
        "also_in",
        "prior_art",
        *(f"metadata.{field}" for field in fields),
        *search_columns,
        *_CITATION_COLUMNS,
        "pairs",
        "sheets",
    ]
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(escape_cell, header))
    for region in regions:
        cells = [
            *map(region.get, _HIT_COLUMNS),
            *region["box"],
            describe_confirmation(region),
            *map(region.get, _FLAG_COLUMNS),
            [copy["document"] or copy["id"] for copy in region.get("also_in", ())],
            describe_prior_art(region),
            *map(region["metadata"].get, fields),
            *search_columns.values(),
            *map(region.get, _CITATION_COLUMNS),
            " | ".join(map(describe_pair, region.get("pairs", ()))),
            " | ".join(map(describe_sheet, region.get("sheets", ()))),
        ]
        writer.writerow(map(escape_cell, cells))
    return stream.getvalue().encode("utf-8-sig")  # without the BOM, Excel assumes a code page
