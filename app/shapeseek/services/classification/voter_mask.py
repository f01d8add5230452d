"""A set of voters: rows of the index, and deleted regions that a frozen model retains."""

from dataclasses import dataclass

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.index.catalog.interface import RowMask

FIRST_RETAINED_ROW = 1 << 62  # above every row of an index


@dataclass(frozen=True)
class VoterMask:
    indexed: RowMask
    retained: Array  # by index into `RetainedRegions.keys`

    def __and__(self, other: VoterMask) -> VoterMask:
        return VoterMask(self.indexed & other.indexed, self.retained & other.retained)

    def __invert__(self) -> VoterMask:
        return VoterMask(~self.indexed, ~self.retained)

    def __getitem__(self, rows: Array) -> Array:
        is_retained = rows >= FIRST_RETAINED_ROW
        is_member = np.empty(len(rows), bool)
        is_member[~is_retained] = self.indexed[rows[~is_retained]]
        is_member[is_retained] = self.retained[rows[is_retained] - FIRST_RETAINED_ROW]
        return is_member

    def any(self) -> bool:
        return bool(self.retained.any() or self.indexed.any())
