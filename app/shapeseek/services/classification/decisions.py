"""The status of a page, from its regions' votes and its match with the reference frames.

Only positive evidence gives `good`. Every other status comes with at least one region.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.defects.frames import GRID_SIZE, FrameMatch
from shapeseek.imaging.box import Box
from shapeseek.replies import Classified
from shapeseek.replies.classification import Status
from shapeseek.services.inspection.training_set import UNMARKED_KINDS

_STATUSES_BY_PRIORITY: tuple[Status, ...] = ("invalid", "defective", "unknown", "good")
_MIN_OVERRULING_CONFIDENCE = 0.6  # of a defect vote that overrules the match with the references


class VotedRegion(NamedTuple):
    """A region of the query, after its vote."""

    kind: str
    region: Classified  # as a defect: its label is never `good_label`
    is_voted_good: bool
    is_duplicate: bool  # its nearest neighbor is identical
    has_marked_neighbor: bool  # its nearest neighbor has a mask, box or outline
    is_calibrated: bool  # False if its confidence is only a prior estimate

    @property
    def is_known_defect(self) -> bool:
        return not self.is_voted_good and not self.region["novel"]

    @property
    def is_confident_defect(self) -> bool:
        confidence = self.region["confidence"] or 0
        return self.is_known_defect and confidence >= _MIN_OVERRULING_CONFIDENCE


class Comparison(NamedTuple):
    """A page against the reference frames."""

    page_box: Box
    match: FrameMatch

    def overlaps_cells(self, box: Sequence[int], cells: Array) -> bool:
        x, y, width, height = box
        rows = _get_cell_range(y, height, self.page_box.height)
        columns = _get_cell_range(x, width, self.page_box.width)
        return bool(cells[rows, columns].any())

    def compute_anomaly_box(self) -> Box:
        x, y, width, height = cv2.boundingRect(self.match.anomalous_cells.astype(np.uint8))
        page_size = np.array(self.page_box[2:])
        start = np.array([x, y]) * page_size // GRID_SIZE
        end = np.ceil(np.array([x + width, y + height]) * page_size / GRID_SIZE).astype(int)
        return Box(*start.tolist(), *(end - start).tolist())


class PageDecision(NamedTuple):
    status: Status
    regions: list[Classified]


def _get_cell_range(start: int, length: int, page_length: int) -> slice:
    last = (start + length - 1) * GRID_SIZE // page_length
    return slice(start * GRID_SIZE // page_length, last + 1)


def combine_statuses(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_STATUSES_BY_PRIORITY.index)


def create_unclassified_region(page: int, box: Sequence[int], label: str) -> Classified:
    """`novel` sends it to manual inspection in a caller's decision rule."""
    return {
        "page": page,
        "box": list(box),
        "label": label,
        "confidence": None,
        "novel": True,
        "novelty": 1.0,
        "neighbours": [],
        "example": 0,
    }


def clear_confidence(region: Classified) -> None:
    """A caller that tests `novel` before it compares `confidence` then rejects the region."""
    region["confidence"] = None
    region["novel"] = True


def needs_comparison(voted_regions: Sequence[VotedRegion]) -> bool:
    """Return False if references cannot change the status: all regions are marked and not good."""
    return any(
        voted_region.kind in UNMARKED_KINDS or voted_region.is_voted_good
        for voted_region in voted_regions
    )


def decide_page(
    voted_regions: Sequence[VotedRegion], comparison: Comparison | None
) -> PageDecision:
    """`voted_regions` are all the regions of one page. `comparison` is None without references."""
    page = voted_regions[0].region["page"]
    if comparison and not comparison.match.is_valid:
        # A defect can cover enough of a frame to make it unlike every reference.
        if defects := [
            voted_region.region
            for voted_region in voted_regions
            if voted_region.is_confident_defect
        ]:
            return PageDecision("defective", defects)
        region = create_unclassified_region(page, comparison.page_box, "invalid")
        return PageDecision("invalid", [region])
    is_unmarked = voted_regions[0].kind in UNMARKED_KINDS
    if is_unmarked and comparison:
        return _decide_by_comparison(voted_regions, comparison)
    rejected = [
        voted_region
        for voted_region in voted_regions
        if not _is_good_region(voted_region, comparison)
    ]
    if rejected:
        is_defective = any(voted_region.is_known_defect for voted_region in rejected)
        regions = [voted_region.region for voted_region in rejected]
        return PageDecision("defective" if is_defective else "unknown", regions)
    if is_unmarked:
        # Votes on detections say nothing about the rest of the frame.
        box = voted_regions[0].region["box"]
        return PageDecision("unknown", [create_unclassified_region(page, box, "unknown")])
    return PageDecision("good", [])


def _is_good_region(voted_region: VotedRegion, comparison: Comparison | None) -> bool:
    if not voted_region.is_voted_good:
        return False
    if voted_region.kind in UNMARKED_KINDS or voted_region.has_marked_neighbor:
        return True
    # A whole good frame is near any marked region on that surface, so the cells must agree too.
    return comparison is not None and not comparison.overlaps_cells(
        voted_region.region["box"], comparison.match.anomalous_cells
    )


def _decide_by_comparison(
    voted_regions: Sequence[VotedRegion], comparison: Comparison
) -> PageDecision:
    """The detector also fires on a good part's edges, so a vote alone does not reject a frame."""
    match = comparison.match

    def is_defect(voted_region: VotedRegion) -> bool:
        box = voted_region.region["box"]
        if voted_region.is_confident_defect:
            return voted_region.is_duplicate or comparison.overlaps_cells(box, match.unusual_cells)
        is_located = voted_region.kind == "found" or voted_region.is_known_defect
        return is_located and comparison.overlaps_cells(box, match.anomalous_cells)

    regions = [voted_region.region for voted_region in voted_regions if is_defect(voted_region)]
    if not regions and match.anomalous_cells.any():
        page = voted_regions[0].region["page"]
        regions = [create_unclassified_region(page, comparison.compute_anomaly_box(), "unknown")]
    return PageDecision("defective" if regions else "good", regions)
