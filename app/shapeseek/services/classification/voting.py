"""The regions of a query, each with the vote of its nearest labeled neighbors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shapeseek.ranking.fusion import FusionRanker, convert_distance_to_score
from shapeseek.ranking.query import QueryRegion
from shapeseek.replies import Classified
from shapeseek.services.classification.decisions import VotedRegion, create_unclassified_region
from shapeseek.services.classification.knn import DetectionClassifier, KnnClassifier, Vote
from shapeseek.services.classification.voter_mask import VoterMask
from shapeseek.services.context.serializers import build_hit
from shapeseek.services.inspection.training_set import UNMARKED_KINDS
from shapeseek.storage.database import Database
from shapeseek.storage.repositories.regions import RegionRecord, get_regions_by_key

_DUPLICATE_SQUARED_DISTANCE = 1e-6


@dataclass(frozen=True)
class RegionVotes:
    """A query region's votes, copied out of the index so that its lock can be released."""

    query_region: QueryRegion
    nearest_key: int | None = None  # of the nearest labeled region of any class
    is_voted_good: bool = False
    is_duplicate: bool = False
    defect_vote: Vote | None = None  # for a class other than `good_label`, if there is one
    neighbor_keys: Sequence[int] = ()
    neighbor_labels: Sequence[str] = ()


def collect_votes(
    query_region: QueryRegion,
    knn: KnnClassifier,
    detection_classifier: DetectionClassifier | None,
    allowed: VoterMask,
    k: int,
    good_label: str,
) -> RegionVotes:
    def compute_vote(rows: VoterMask) -> Vote:
        vote = detection_classifier and detection_classifier.classify_region(query_region, rows, k)
        return vote or knn.classify_region(query_region, rows, k)

    if query_region.kind == "picture" and not (allowed & knn.labeled_mask).any():
        return RegionVotes(query_region)
    vote = compute_vote(allowed)
    nearest_key = int(knn.get_region_keys(vote.rows[:1])[0])
    is_duplicate = bool(vote.squared_distances[0] <= _DUPLICATE_SQUARED_DISTANCE)
    # A single descriptor's distance has no known scale, so there `novelty` is always 0.
    is_near = is_duplicate or (isinstance(knn.ranker, FusionRanker) and vote.novelty <= 1)
    is_voted_good = vote.label == good_label and is_near
    votes = RegionVotes(query_region, nearest_key, is_voted_good, is_duplicate)
    if vote.label == good_label:
        defect_rows = allowed & knn.labeled_mask & ~knn.select_rows_with_label(good_label)
        if not defect_rows.any():
            return votes
        defect_vote = compute_vote(defect_rows)
        # The nearest defect class lost the vote, so it has at most the remaining confidence.
        confidence = (1 - vote.confidence) * defect_vote.confidence
        novelty = max(defect_vote.novelty, vote.novelty)
        vote = replace(defect_vote, confidence=confidence, novelty=novelty)
    keys = knn.get_region_keys(vote.rows).tolist()
    labels = knn.get_labels(vote.rows)
    return replace(votes, defect_vote=vote, neighbor_keys=keys, neighbor_labels=labels)


def create_voted_regions(
    database: Database, region_votes: list[RegionVotes], retained_kinds: Mapping[int, str]
) -> list[VotedRegion]:
    """`retained_kinds` holds the kinds of deleted neighbors, which are not listed as hits."""
    keys = [key for votes in region_votes for key in votes.neighbor_keys]
    keys += [votes.nearest_key for votes in region_votes if votes.nearest_key is not None]
    with database.begin_read_committed() as connection:
        records = get_regions_by_key(connection, keys)
    kinds = {key: retained_kinds[key] for key in keys if key in retained_kinds}
    kinds |= {key: record.kind for key, record in records.items()}
    marked_keys = {key for key, kind in kinds.items() if kind not in UNMARKED_KINDS}
    return [
        VotedRegion(
            kind=votes.query_region.kind,
            region=_create_region(votes, records, kinds),
            is_voted_good=votes.is_voted_good,
            is_duplicate=votes.is_duplicate,
            has_marked_neighbor=votes.nearest_key in marked_keys,
            is_calibrated=votes.defect_vote is not None and votes.defect_vote.is_calibrated,
        )
        for votes in region_votes
    ]


def _create_region(
    votes: RegionVotes, records: dict[int, RegionRecord], kinds: dict[int, str]
) -> Classified:
    query_region = votes.query_region
    vote = votes.defect_vote
    region = create_unclassified_region(query_region.page, query_region.box, "unknown")
    if query_region.outline:
        region["outline"] = query_region.outline
    if vote is None:
        return region
    neighbors = [
        (records[key], label, squared_distance)
        for key, label, squared_distance in zip(
            votes.neighbor_keys, votes.neighbor_labels, vote.squared_distances, strict=True
        )
        if key in records
    ]
    # Without a detection, only similarity to other unmarked regions gives a class.
    has_unmarked_neighbor = any(kinds.get(key) in UNMARKED_KINDS for key in votes.neighbor_keys)
    if query_region.kind == "picture" and not (vote.novelty <= 1 and has_unmarked_neighbor):
        return region
    region["label"] = vote.label
    region["confidence"] = vote.confidence
    region["novel"] = vote.novelty > 1
    region["novelty"] = vote.novelty
    region["neighbours"] = [
        build_hit(
            record, {"label": label, "score": float(convert_distance_to_score(squared_distance))}
        )
        for record, label, squared_distance in neighbors
    ]
    return region
