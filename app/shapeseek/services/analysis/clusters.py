"""k-means clusters of a collection's unlabeled regions."""

from typing import Any

import cv2
import numpy as np

from shapeseek.core.jobs import LabelReviewJobParams
from shapeseek.services.analysis.label_review import index_region_sample
from shapeseek.services.context.serializers import build_region_reference
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.jobs import JobRecord

_MAX_TYPICAL_COUNT = 4800  # typical regions in a result, over all clusters
_MAX_TYPICAL_PER_CLUSTER = 48


def find_clusters(
    service: ServiceContext, job: JobRecord[LabelReviewJobParams], _progress: JobProgress
) -> dict[str, Any]:
    """Return the largest cluster first, each sorted by distance to its centroid."""
    sample, ranker, collection_index = index_region_sample(
        service, job.params["name"], labeled=False
    )
    if not (regions := sample.regions):
        return {"clusters": [], **sample.counts}
    vectors = ranker.get_vector_index(collection_index).get_vectors(np.arange(len(regions)))
    cluster_count = min(job.params["count"] or min(round(len(regions) ** 0.5), 100), len(regions))
    cv2.setRNGSeed(0)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, 30, 0
    # Repeat the first row, because OpenCV reads a single row as a list of scalar samples.
    _, assignments, centroids = cv2.kmeans(
        np.vstack([vectors, vectors[:1]]), cluster_count, None, criteria, 3, cv2.KMEANS_PP_CENTERS
    )
    assignments = assignments.ravel()[:-1]
    order = np.argsort(((vectors - centroids[assignments]) ** 2).sum(axis=1), kind="stable")
    groups = [
        [regions[row] for row in order[assignments[order] == group]]
        for group in range(cluster_count)
    ]
    clusters = [
        {
            "size": len(group),
            "regions": [region.id for region in group],
            "typical": list(
                map(
                    build_region_reference,
                    group[: min(_MAX_TYPICAL_PER_CLUSTER, _MAX_TYPICAL_COUNT // cluster_count)],
                )
            ),
        }
        for group in sorted(filter(None, groups), key=len, reverse=True)
    ]
    return {"clusters": clusters, **sample.counts}
