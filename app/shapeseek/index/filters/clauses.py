"""The three-valued logic of a filter's clauses."""

import operator
from collections.abc import Iterable
from typing import NamedTuple

from shapeseek.index.catalog.interface import Catalog, RowMask


class ClauseResult(NamedTuple):
    row_mask: RowMask
    certain: RowMask  # rows that would match whatever the values that they lack
    possible: RowMask  # rows that some such values would match

    @classmethod
    def from_mask(cls, row_mask: RowMask) -> ClauseResult:
        return cls(row_mask, row_mask, row_mask)

    @property
    def unknown(self) -> RowMask:
        """The rows whose result depends on a value that they lack."""
        return self.possible & ~self.certain

    def negate(self) -> ClauseResult:
        return ClauseResult(~self.row_mask, ~self.possible, ~self.certain)


def combine_results(
    catalog: Catalog, results: Iterable[ClauseResult], junction: str = "and"
) -> ClauseResult:
    join = operator.and_ if junction == "and" else operator.or_
    combined = None
    for result in results:
        combined = (
            result if combined is None else ClauseResult(*map(join, combined, result, strict=False))
        )
    return combined or ClauseResult.from_mask(catalog.fill_mask(junction == "and"))
