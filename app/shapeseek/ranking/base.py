"""The interface of a ranker."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from shapeseek.cache.index_view import IndexView
from shapeseek.core.arrays import Array
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.factory import IndexSpec
from shapeseek.ranking.query import ResolvedQuery
from shapeseek.replies import ResponseWarning


class RankingResult(NamedTuple):
    rows: Array  # best first, and no row left out is better than the last
    scores: Array
    is_complete: bool  # whether a deeper search would find no more
    explain: Callable[[list[int]], list[dict[str, Any]]]  # extra hit fields, by index into `rows`
    distances: Array | None = None
    warnings: Sequence[ResponseWarning] = ()


class Ranker(Protocol):
    @property
    def specs(self) -> Sequence[DescriptorSpec]:
        """The descriptors to extract from a query."""

    @property
    def index_specs(self) -> Sequence[IndexSpec]:
        """The indexes that `rank` reads."""

    def rank(
        self,
        collection_index: IndexView,
        examples: Sequence[ResolvedQuery],
        allowed: RowMask,
        depth: int,
    ) -> RankingResult:
        """Return about `depth` of the `allowed` rows. Their order does not depend on `depth`."""
