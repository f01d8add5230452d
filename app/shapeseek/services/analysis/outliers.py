"""Finding unlabeled regions that are far from every labeled one."""

from contextlib import suppress
from typing import Any

from shapeseek.core.errors import NotFoundError
from shapeseek.core.jobs import LabelReviewJobParams
from shapeseek.ranking.query import QueryInput
from shapeseek.services.analysis.label_review import (
    MAX_LISTED_REGIONS,
)
from shapeseek.services.classification.classifier import classify_images
from shapeseek.services.classification.options import ClassifyOptions
from shapeseek.services.context.serializers import build_region_reference
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.jobs import JobRecord
from shapeseek.storage.repositories.region_samples import sample_whole_regions


def find_outliers(
    service: ServiceContext, job: JobRecord[LabelReviewJobParams], progress: JobProgress
) -> dict[str, Any]:
    """Return the unlabeled regions whose `novelty` exceeds 1, by descending novelty."""
    collection = service.get_collection(job.params["name"])
    outliers = list[dict[str, Any]]()
    with service.database.begin_snapshot_read() as connection:
        sample = sample_whole_regions(connection, collection.key, False)
    for done_count, region in enumerate(sample.regions, 1):
        progress(done_count, len(sample.regions))
        with suppress(NotFoundError):  # deleted since the job began
            response = classify_images(
                service, collection.name, [QueryInput(region.id)], ClassifyOptions()
            )
            outliers += [
                {**build_region_reference(region), "nearest": prediction["label"]}
                | {"confidence": prediction["confidence"], "novelty": prediction["novelty"]}
                for prediction in response["regions"]
                if prediction["novelty"] > 1
                and prediction["box"] == region.box
                and prediction["neighbours"]
            ]
    outliers.sort(key=lambda prediction: -prediction["novelty"])
    return {"novel": outliers[:MAX_LISTED_REGIONS], **sample.counts}
