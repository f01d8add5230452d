"""A collection's labels and stored predictions as CSV, with one row for each region."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator

from shapeseek.services.context.serializers import format_timestamp
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.exports.csv_cells import MAX_METADATA_COLUMNS, escape_cell
from shapeseek.services.exports.selection import Selection, iterate_batches

_REGION_COLUMNS = (
    "id",
    "document",
    "created",
    "page",
    "region",
    "x",
    "y",
    "width",
    "height",
    "label",
)
# The metadata that `classify` stores. It describes the whole frame.
_RESULT_COLUMNS = (
    "status",
    "defect",
    "anomaly_score",
    "threshold",
    "predicted",
    "confidence",
    "novel",
    "model",
)


def generate_csv(service: ServiceContext, selection: Selection) -> Iterator[bytes]:
    field_counts = Counter(
        field
        for batch in iterate_batches(service, selection)
        for _, regions in batch
        for region in regions
        if region.key in selection.region_keys
        for field in region.metadata
        if field not in _RESULT_COLUMNS
    )
    fields = sorted(field for field, _ in field_counts.most_common(MAX_METADATA_COLUMNS))
    header = [*_REGION_COLUMNS, *_RESULT_COLUMNS, *(f"metadata.{field}" for field in fields)]
    yield codecs.BOM_UTF8 + _encode_rows([header])  # without the BOM, Excel assumes a code page
    for batch in iterate_batches(service, selection):
        yield _encode_rows(
            [
                image.id,
                image.document,
                format_timestamp(image.created),
                region.page,
                region.id,
                *region.box,
                region.label,
                *map(region.metadata.get, [*_RESULT_COLUMNS, *fields]),
            ]
            for image, regions in batch
            for region in regions
            if region.key in selection.region_keys
        )


def _encode_rows(rows: Iterable[Iterable[object]]) -> bytes:
    stream = io.StringIO()
    csv.writer(stream).writerows(map(escape_cell, row) for row in rows)
    return stream.getvalue().encode()
