"""The `priority_date` cutoff, which selects the rows that count as prior art."""

import math
from collections.abc import Sequence
from datetime import date

from shapeseek.core.arrays import Array
from shapeseek.index.catalog.columns import SECONDS_PER_DAY, parse_timestamp
from shapeseek.index.catalog.interface import Catalog, Field, RowMask
from shapeseek.index.catalog.value_keys import NumberKey
from shapeseek.replies.search import PriorArt, PriorArtReason

DEFAULT_DATE_FIELD = "date"
_PUBLICATION_FIELDS = (DEFAULT_DATE_FIELD, "first_publication_date")
_FILING_FIELDS = ("filing_date", "priority_date")


class Cutoff:
    """With the default `date_field`, a row counts if it was published or filed by `day`.

    A document filed by then and published later is prior art under 35 USC 102(a)(2) and
    EPC Art. 54(3). Any other `date_field` is compared alone. Undated rows always count.
    """

    def __init__(
        self, catalog: Catalog, date_field: str, day: date, *, allow_missing_fields: bool
    ) -> None:
        self._catalog = catalog
        self._end_time = parse_timestamp(day.isoformat()) + SECONDS_PER_DAY
        self._fields: dict[PriorArtReason, Sequence[str]]
        if date_field.casefold() == DEFAULT_DATE_FIELD:
            self._fields = {"published": _PUBLICATION_FIELDS, "filed": _FILING_FIELDS}
        else:
            if not catalog.find_fields(date_field):
                # This refuses an unknown field.
                catalog.get_field(date_field, allow_missing=allow_missing_fields)
            self._fields = {"dated": [date_field]}
        self._columns: dict[str, list[Field]] = {
            field: catalog.find_fields(field)
            for fields in self._fields.values()
            for field in fields
        }
        early, dated = self._compare_dates(self._fields.get("published", [date_field]))
        filed_early, has_filing_date = self._compare_dates(self._fields.get("filed", []))
        self.undated = ~dated
        self.row_mask = early | filed_early | self.undated
        # A collection without any filing date does not distinguish filing from publication.
        tracks_filing = (has_filing_date & catalog.live_mask).any()
        self.missing_filing_date = (
            ~self.row_mask & ~has_filing_date & catalog.fill_mask(bool(tracks_filing))
        )

    def _compare_dates(self, fields: Sequence[str]) -> tuple[RowMask, RowMask]:
        """Return masks of the rows with a date in `fields` up to the cutoff, and with any date."""
        columns = [column for field in fields for column in self._columns[field]]
        key = NumberKey.TIMESTAMP
        early = (column.match_number_range(key, -math.inf, self._end_time) for column in columns)
        dated = (column.match_present(key) for column in columns)
        return self._catalog.combine_masks(early), self._catalog.combine_masks(dated)

    def explain_rows(self, rows: Array) -> list[PriorArt]:
        """Return the reason that each row is prior art, with its earliest date for that reason."""
        early_dates: list[dict[PriorArtReason, list[tuple[str, str]]]] = [{} for _ in rows]
        for reason, fields in self._fields.items():
            for field in fields:
                for column in self._columns[field]:
                    for dates, texts in zip(early_dates, column.list_texts(rows), strict=True):
                        for text in texts:
                            if parse_timestamp(text) < self._end_time:
                                dates.setdefault(reason, []).append((text, field))
        return list(map(_select_reason, early_dates))


def _select_reason(early_dates: dict[PriorArtReason, list[tuple[str, str]]]) -> PriorArt:
    for reason, dates in early_dates.items():
        text, field = min(dates, key=lambda pair: parse_timestamp(pair[0]))
        return {"reason": reason, "field": field, "date": text}
    return {"reason": "undated", "field": None, "date": None}
