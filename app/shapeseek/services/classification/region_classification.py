"""Classifying regions by k-NN vote, and checking their page against the reference frames."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from shapeseek.cache.model_cache import CollectionModel
from shapeseek.core.arrays import Array
from shapeseek.core.errors import EmptyMaskError
from shapeseek.features.defects.frames import FrameLimits, match_frame
from shapeseek.learning.anomaly.heatmap import quantize_scores
from shapeseek.ranking.factory import AnyRanker, RankingOptions, create_ranker
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.ranking.query import QueryInput, ResolvedQuery
from shapeseek.replies import ResponseWarning
from shapeseek.services.classification.decisions import (
    Comparison,
    VotedRegion,
    clear_confidence,
    combine_statuses,
    decide_page,
    needs_comparison,
)
from shapeseek.services.classification.knn import DetectionClassifier, KnnClassifier
from shapeseek.services.classification.options import ClassifyOptions
from shapeseek.services.classification.results import FrameResult, PageScore
from shapeseek.services.classification.sources import read_frame
from shapeseek.services.classification.voting import collect_votes, create_voted_regions
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.inspection.training_set import UNMARKED_KINDS
from shapeseek.services.search.options import SearchOptions
from shapeseek.services.search.query_resolution import resolve_query
from shapeseek.services.search.selection import select_rows
from shapeseek.services.training.freezing import get_classifier_model
from shapeseek.services.training.frozen_labels import reports_prior_confidence
from shapeseek.services.training.reference_frames import (
    REFERENCES_PART,
    ReferenceFrames,
    extract_frame,
)
from shapeseek.storage.repositories.collections import Collection

_NO_REFERENCES_WARNING: ResponseWarning = {
    "code": "no-good-images",
    "detail": "No stored image with the collection's good_label is available for comparison, "
    "so no frame without a mask can pass. Add good images, and wait until `pending` is 0.",
}


class QueryVotes(NamedTuple):
    regions: list[VotedRegion]
    is_reference_usable: Array  # for each of the model's reference frames
    warnings: list[ResponseWarning]


def classify_regions(
    service: ServiceContext, collection: Collection, example: QueryInput, options: ClassifyOptions
) -> FrameResult:
    """The regions are those that `example` marks, or else the classical detector's."""
    ranker = create_requested_ranker(service, collection, options)
    model = get_classifier_model(service, collection)
    try:
        resolved = resolve_query(service, collection, example, ranker.specs)
    except EmptyMaskError:
        if not example.mask:
            raise
        return FrameResult("good", [], model.version)
    votes = vote_on_regions(service, collection, ranker, model, resolved, options)
    return _decide_pages(service, collection, model, example, votes, options)


def create_requested_ranker(
    service: ServiceContext, collection: Collection, options: ClassifyOptions
) -> AnyRanker:
    return create_ranker(
        service.model_cache.get_model(collection),
        collection,
        RankingOptions(descriptor=options.descriptor, metric=options.metric),
    )


def vote_on_regions(
    service: ServiceContext,
    collection: Collection,
    ranker: AnyRanker,
    model: CollectionModel,
    resolved: ResolvedQuery,
    options: ClassifyOptions,
) -> QueryVotes:
    good_label = collection.settings["good_label"]
    warnings = list(resolved.warnings)
    references = ReferenceFrames.from_state(model.parts.get(REFERENCES_PART, {}))
    index_specs = (
        ranker.fused_index_specs if isinstance(ranker, FusionRanker) else ranker.index_specs
    )
    with service.index_cache.acquire_for_read(collection, index_specs) as collection_index:
        retained = service.model_cache.get_retained_regions(collection)
        frozen_model = model if collection.settings["frozen"] else None
        knn = KnnClassifier(collection_index, ranker, frozen_model, retained)
        search_options = SearchOptions(filter=options.filter, own_document=options.own_document)
        selection = select_rows(collection_index.catalog, [resolved], search_options)
        # A deleted region has no fields, so it passes no filter.
        allowed = knn.extend_mask(selection.allowed, options.filter is None)
        warnings += selection.warnings
        warnings += knn.adapt_to_embeddings(resolved, allowed, collection.has_pending_embeddings)
        detection_classifier = DetectionClassifier.from_model(
            service.database, collection, knn, model
        )
        region_votes = [
            collect_votes(query_region, knn, detection_classifier, allowed, options.k, good_label)
            for query_region in resolved.primary_regions
        ]
        # A reference that no longer votes as good, or is filtered out, is no evidence.
        reference_keys = references.region_keys if references else np.empty(0, np.int64)
        is_usable = knn.has_label(reference_keys, good_label, allowed)
    if references and resolved.primary_regions[0].kind in UNMARKED_KINDS:
        is_usable &= references.is_unmarked  # a marked image says nothing outside its annotations
    voted_regions = create_voted_regions(service.database, region_votes, retained.kinds)
    return QueryVotes(voted_regions, is_usable, warnings)


def _decide_pages(
    service: ServiceContext,
    collection: Collection,
    model: CollectionModel,
    example: QueryInput,
    votes: QueryVotes,
    options: ClassifyOptions,
) -> FrameResult:
    all_voted_regions, is_usable, warnings = votes
    references = ReferenceFrames.from_state(model.parts.get(REFERENCES_PART, {}))
    scores = list[PageScore]()

    def compare_page(page: int) -> Comparison:
        frame = extract_frame(service, read_frame(service, collection, example).data, page)
        assert references is not None
        features: Array = references.features[is_usable]
        limits = FrameLimits(*references.limits.tolist())
        match = match_frame(frame.features, features, limits)
        heatmap = quantize_scores(match.cell_distances) if options.heatmap else None
        scores.append(
            PageScore(float(match.cell_distances.max()), limits.max_cell_distance, heatmap)
        )
        return Comparison(frame.box, match)

    decisions = []
    for page, group in groupby(all_voted_regions, lambda voted: voted.region["page"]):
        voted_regions = list(group)
        is_compared = is_usable.any() and needs_comparison(voted_regions)
        decisions.append(decide_page(voted_regions, compare_page(page) if is_compared else None))
        if (
            decisions[-1].status == "unknown"
            and not is_compared
            and voted_regions[0].kind in UNMARKED_KINDS
        ):
            warnings.append(_NO_REFERENCES_WARNING)
    regions = [region for decision in decisions for region in decision.regions]
    if all(voted_region.kind == "found" for voted_region in all_voted_regions):
        regions.sort(key=lambda region: -(region["confidence"] or 0))
    keeps_prior = collection.settings["frozen"] and reports_prior_confidence(model.parts)
    for voted_region in all_voted_regions:
        if not (voted_region.is_calibrated or keeps_prior):
            clear_confidence(voted_region.region)
    status = combine_statuses(decision.status for decision in decisions)
    return FrameResult(status, regions, model.version, warnings, scores)
