"""Finding regions whose label disagrees with their nearest neighbors."""

from typing import Any

import numpy as np

from shapeseek.core.errors import ConflictError
from shapeseek.core.jobs import LabelReviewJobParams
from shapeseek.learning.calibration import DEFAULT_NEIGHBOR_COUNT
from shapeseek.services.analysis.label_review import (
    MAX_LISTED_REGIONS,
    index_region_sample,
)
from shapeseek.services.classification.knn import KnnClassifier
from shapeseek.services.context.serializers import build_region_reference
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.jobs import JobRecord


def find_label_issues(
    service: ServiceContext, job: JobRecord[LabelReviewJobParams], progress: JobProgress
) -> dict[str, Any]:
    """Return the most confident first. A region's document, which shares errors, has no vote."""
    sample, ranker, collection_index = index_region_sample(
        service, job.params["name"], labeled=True
    )
    regions = sample.regions
    issues = list[dict[str, Any]]()
    rows = np.arange(len(regions))
    knn = KnnClassifier(collection_index, ranker)
    groups = collection_index.catalog.get_group_ids(rows, "document")
    vectors = ranker.get_vector_index(collection_index).get_vectors(rows)
    for row, region in enumerate(regions):
        progress(row + 1, len(regions))
        try:
            allowed = knn.extend_mask(groups != groups[row], False)
            vote = knn.classify_vector(vectors[row], allowed, DEFAULT_NEIGHBOR_COUNT)
        except ConflictError:  # all other regions are in its document
            continue
        neighbors = [regions[other] for other in vote.rows]
        if (
            vote.label != region.label
            and [other.label for other in neighbors].count(region.label) < 2
        ):
            suggestion = {"suggested": vote.label, "confidence": vote.confidence}
            issues.append(
                {
                    **build_region_reference(region),
                    **suggestion,
                    "neighbours": list(map(build_region_reference, neighbors)),
                }
            )
    issues.sort(key=lambda issue: -issue["confidence"])
    return {"doubts": issues[:MAX_LISTED_REGIONS], **sample.counts}
