"""The options of a search."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from shapeseek.index.filters.cutoff_date import DEFAULT_DATE_FIELD
from shapeseek.ranking.factory import RankingOptions

MAX_TEXT_LENGTH = 1000


def _parse_iso_date(value: Any) -> Any:
    """Parse `value` here, because pydantic would read "20211228" as a Unix timestamp."""
    return date.fromisoformat(value) if isinstance(value, str) else value


class SearchOptions(RankingOptions):
    text: (
        Annotated[
            str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT_LENGTH)
        ]
        | None
    ) = None
    """A description of at most 1,000 characters, alone or with examples."""
    k: int = Field(default=10, ge=1, le=1000)
    """The number of hits."""
    offset: int = Field(default=0, ge=0, le=100_000)
    """The number of hits to skip."""
    filter: dict[str, Any] | None = None
    """Conditions on labels and metadata, as JSON."""
    group_by: str = "image"
    """One hit for each `region`, `image`, `document`, or value of a metadata field."""
    own_document: bool = True
    """With false, the documents of the stored examples are left out."""
    priority_date: Annotated[date | None, BeforeValidator(_parse_iso_date)] = None
    """Keep what was published or filed by this day, or is `undated`. See a hit's `prior_art`."""
    date_field: str = DEFAULT_DATE_FIELD
    """Any other field is compared with `priority_date` alone, without the other dates."""
    fold: bool = False
    """Collapse verified copies of one drawing into one hit, with the others as `also_in`."""
    exact: bool = False
    """Search exhaustively, where a large collection would use an approximate index."""
    facets: bool = False
    """Also count the documents that pass the filters, by class, year and assignee."""

    def serialize(self) -> dict[str, Any]:
        """Return the JSON of these options, without the fields that a subclass adds."""
        return self.model_dump(mode="json", include=set(SearchOptions.model_fields))

    @model_validator(mode="after")
    def _check_text(self) -> Self:
        if self.text is not None and self.descriptor is not None:
            raise ValueError("`text` works only with the default ranking, so omit `descriptor`")
        return self
