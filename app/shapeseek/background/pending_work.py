"""Running a collection's background work synchronously, for commands that have no server."""

from contextlib import suppress

from shapeseek.background.job_handlers import JOB_HANDLERS
from shapeseek.core.errors import ModelUnavailableError
from shapeseek.extraction.embedder import get_neural_params, make_model_warning
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.replies import ResponseWarning
from shapeseek.services.context.embeddings import drain_embeddings
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.recompute import (
    migrate_to_configured_model,
    schedule_outdated_collections,
)
from shapeseek.services.indexing.snapshot_policy import build_snapshot_if_due
from shapeseek.services.inspection.trainer import retrain_anomaly_model
from shapeseek.services.jobs.runner import JobProgress, run_job
from shapeseek.services.training.trainer import retrain_model
from shapeseek.storage.repositories import jobs


def run_pending_work(
    service: ServiceContext, name: str, progress: JobProgress
) -> list[ResponseWarning]:
    """Run the recomputes, embeddings, training and snapshot that are due for collection `name`.

    If the neural model is unavailable, the rest is done, and the result holds a warning.
    """
    collection = service.get_collection(name)
    neural_spec = get_descriptor_config(collection).neural_target
    if neural_spec and not get_neural_params(neural_spec).model:
        with suppress(ModelUnavailableError):  # reported below
            migrate_to_configured_model(service, collection, wait=True)
    schedule_outdated_collections(service)
    with service.database.begin_read_committed() as connection:
        open_jobs = jobs.list_open_jobs(connection, collection.key)
    for job in open_jobs:
        if job.kind == "recompute":
            run_job(service, job.key, JOB_HANDLERS, progress)
    warnings = []
    try:
        drain_embeddings(service, collection.key, progress)
    except ModelUnavailableError as error:
        warnings.append(make_model_warning(error))
    retrain_model(service, collection.key)
    retrain_anomaly_model(service, collection.key)
    build_snapshot_if_due(service, name, progress)
    return warnings
