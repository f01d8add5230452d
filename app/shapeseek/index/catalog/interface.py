"""What filters and rankers ask of a collection's rows, in this process or in PostgreSQL.

A row is a non-negative integer that identifies a region for the duration of one search.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.errors import UnknownFieldError
from shapeseek.core.words import Phrase
from shapeseek.index.catalog.columns import fold_case
from shapeseek.index.catalog.value_keys import NumberKey, TextKey, ValueKey

BUILT_IN_FIELDS = ("id", "document", "label", "page", "kind")
_MAX_LISTED_FIELD_COUNT = 50

type KeyKind = Literal["image", "region"]


class RowValues(Protocol):
    def __getitem__(self, rows: Array, /) -> Array: ...


class RowMask(RowValues, Protocol):
    """A set of rows: a boolean array in this process, or a condition in PostgreSQL.

    It may be shared, so it is never modified in place.
    """

    def __and__(self, other: Any, /) -> RowMask: ...
    def __or__(self, other: Any, /) -> RowMask: ...
    def __invert__(self) -> RowMask: ...
    def any(self) -> bool | np.bool: ...


class Field(Protocol):
    """A row matches if any one of its values does. A value without `key` matches nothing."""

    @property
    def name(self) -> str: ...

    def match_present(self, key: ValueKey = TextKey.FOLDED) -> RowMask: ...
    def match_values(self, key: TextKey, values: Sequence[str]) -> RowMask: ...
    def match_prefixes(self, key: TextKey, prefixes: Sequence[str]) -> RowMask: ...
    def match_phrase(self, phrase: Phrase) -> RowMask: ...

    def match_number_range(self, key: NumberKey, start: float, stop: float) -> RowMask:
        """`start` is inclusive and `stop` exclusive."""

    def match_code_range(self, start: str, stop: str) -> RowMask:
        """The same for `TextKey.SORT_KEY`."""

    def list_texts(self, rows: Array) -> list[list[str]]: ...

    def get_first_codes(self, rows: Array) -> Array:
        """Return a non-negative code of each row's first value, or -1."""


class SourceCounts(NamedTuple):
    document_count: int
    image_count: int  # of the images without a document
    region_count: int
    is_lower_bound: bool = False


class KeyPage(NamedTuple):
    keys: Array
    total: int


class FieldCounts(NamedTuple):
    name: str
    region_count: int
    distinct_count: int
    top_values: list[tuple[str, int]]  # the most frequent first


class LexicalMatches(NamedTuple):
    rows: Array  # the allowed rows with a score above 0
    scores: RowValues  # of any row, from 0 (no common word) to 1 (the same words as the query)
    is_truncated: bool = False


class Catalog(ABC):
    region_keys: RowValues
    image_keys: RowValues
    boxes: RowValues
    page_rows: RowValues  # a figure's sheet row; otherwise the row itself
    tie_break_keys: RowValues
    live_mask: RowMask
    whole_mask: RowMask

    @abstractmethod
    def fill_mask(self, value: bool) -> RowMask: ...

    @abstractmethod
    def match_rows(self, rows: Array) -> RowMask: ...

    @abstractmethod
    def match_keys(self, kind: KeyKind, keys: Sequence[int] | Array) -> RowMask: ...

    @abstractmethod
    def match_documents(self, ids: Sequence[str]) -> RowMask: ...

    @abstractmethod
    def match_documents_of(self, rows: Array) -> RowMask:
        """Return the rows of the documents of `rows`. An image without one counts as one."""

    @abstractmethod
    def get_page_mask(self, allowed: RowMask) -> RowMask:
        """Return the `page_rows` of the allowed rows. Only indexing applies to the result."""

    @abstractmethod
    def list_page_rows(self, page_rows: Array, allowed: RowMask) -> Array:
        """Return the allowed rows among `page_rows` and their figures, each page's in order."""

    @abstractmethod
    def list_rows(self, mask: RowMask, limit: int | None = None) -> Array: ...

    @abstractmethod
    def find_rows(self, region_keys: Array) -> Array:
        """Return the live row of each key, or -1."""

    @abstractmethod
    def count_rows(self, mask: RowMask, limit: int) -> int:
        """Return the number of rows in `mask`, or `limit` if there are more."""

    @abstractmethod
    def count_sources(self, mask: RowMask) -> SourceCounts: ...

    @abstractmethod
    def list_keys(
        self, kind: KeyKind, mask: RowMask, after: int, offset: int, limit: int | None
    ) -> KeyPage:
        """Return the distinct keys above `after`, ascending. `total` also counts the others."""

    @abstractmethod
    def count_facets(self, mask: RowMask, limit: int | None) -> Mapping[str, Mapping[str, int]]:
        """Count each facet's documents by value, where "" stands for none.

        Only "" and the `limit` most frequent values need to be returned.
        """

    @abstractmethod
    def count_field_values(self, limit: int) -> Iterable[FieldCounts]:
        """Describe each field in use except `id`, with its `limit` most frequent values."""

    @abstractmethod
    def find_lexical_matches(self, text: str, allowed: RowMask) -> LexicalMatches:
        """Compare the words of `text` with those of titles and captions."""

    @abstractmethod
    def create_field(self, name: str) -> Field:
        """Return the field with exactly this qualified name, which may have no values."""

    @abstractmethod
    def list_metadata_names(self, folded_name: str | None = None) -> list[str]:
        """Return the sorted names that a live row has: all, or those that fold to `folded_name`."""

    def combine_masks(self, masks: Iterable[RowMask]) -> RowMask:
        """Return the union of `masks`."""
        iterator = iter(masks)
        union = next(iterator, None)
        if union is None:
            return self.fill_mask(False)
        for mask in iterator:
            union = union | mask
        return union

    def has_more_rows(self, mask: RowMask, count: int) -> bool:
        return self.count_rows(mask, count + 1) > count

    def argsort_rows(self, rows: Array, costs: Array) -> Array:
        """Return the indexes that sort `rows` by cost. Ties are broken by content hash."""
        keys = self.tie_break_keys[rows]
        return np.lexsort((keys[:, 1], keys[:, 0], costs))

    def get_group_ids(self, rows: Array, field: str, *, allow_missing: bool = False) -> Array:
        """Return a group id for each row. An image without `field` forms a group by itself."""
        if field == "region":
            return rows
        image_keys = self.image_keys[rows]
        if field == "image":
            return image_keys
        codes = self.get_field(field, allow_missing=allow_missing).get_first_codes(rows)
        return np.where(codes < 0, -1 - image_keys, codes)

    def get_field(self, field: str, *, allow_missing: bool = False) -> Field:
        """Return a built-in or metadata field. The prefix `metadata.` selects the latter.

        Without `allow_missing`, a field that no row has is an error, so that a typo is not mistaken
        for an absence of prior art.
        """
        name = field if field.startswith("metadata.") else f"metadata.{field}"
        if fields := self.find_fields(field):
            return next((found for found in fields if found.name == name), fields[0])
        if allow_missing or not self.live_mask.any():
            return self.create_field(name)
        names = (name.removeprefix("metadata.") for name in self.list_metadata_names())
        known_fields = sorted([*BUILT_IN_FIELDS, *names])[:_MAX_LISTED_FIELD_COUNT]
        raise UnknownFieldError(
            f"No region in the collection has the field {field!r}.",
            f"Its fields are: {', '.join(known_fields)}.",
        )

    def find_fields(self, field: str) -> list[Field]:
        """Return the fields in use that `field` names, ignoring case."""
        if field in BUILT_IN_FIELDS:
            return [self.create_field(field)]
        folded = fold_case(field)
        names = self.list_metadata_names(f"metadata.{folded.removeprefix('metadata.')}")
        if not names and folded in BUILT_IN_FIELDS:
            names = [folded]
        return list(map(self.create_field, names))
