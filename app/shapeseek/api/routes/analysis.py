"""Routes that start analysis jobs on a whole collection."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import CollectionNameParameter, ServiceDependency
from shapeseek.api.responses import create_json_response
from shapeseek.services.analysis.duplicates import start_duplicates_job
from shapeseek.services.analysis.label_review import start_review_job
from shapeseek.services.analysis.self_organizing_map import start_map_job
from shapeseek.services.evaluation.evaluation import EvaluationOptions
from shapeseek.services.evaluation.job_handlers import start_experiment
from shapeseek.services.evaluation.tuning import TuningOptions
from shapeseek.services.jobs.management import JobResponse

router = APIRouter(prefix="/v1/collections/{name}", tags=["studies"])


@router.post("/evaluations", status_code=202, response_model=JobResponse)
@require_role("read")
def start_evaluation(
    service: ServiceDependency, name: CollectionNameParameter, evaluation: EvaluationOptions
) -> Response:
    """Start a job that scores descriptors, and the anomaly model, on the collection's labels."""
    return create_json_response(start_experiment(service, name, evaluation), 202)


@router.post("/duplicates", status_code=202, response_model=JobResponse)
@require_role("read")
def start_duplicates(service: ServiceDependency, name: CollectionNameParameter) -> Response:
    """Start a job that lists groups of near-duplicate pages."""
    return create_json_response(start_duplicates_job(service, name), 202)


@router.post("/doubts", status_code=202, response_model=JobResponse)
@require_role("read")
def start_doubts(service: ServiceDependency, name: CollectionNameParameter) -> Response:
    """Start a job that lists labels that disagree with their nearest neighbors."""
    return create_json_response(start_review_job(service, name, "doubts"), 202)


@router.post("/clusters", status_code=202, response_model=JobResponse)
@require_role("read")
def start_clusters(
    service: ServiceDependency,
    name: CollectionNameParameter,
    count: Annotated[
        int | None, Query(ge=1, le=1000, description="The number of clusters.")
    ] = None,
) -> Response:
    """Start a job that clusters the unlabeled regions, for labeling in bulk."""
    return create_json_response(start_review_job(service, name, "clusters", count), 202)


@router.post("/novelties", status_code=202, response_model=JobResponse)
@require_role("read")
def start_novelties(service: ServiceDependency, name: CollectionNameParameter) -> Response:
    """Start a job that lists outliers: unlabeled regions that resemble no labeled one."""
    return create_json_response(start_review_job(service, name, "novelties"), 202)


@router.post("/maps", status_code=202, response_model=JobResponse)
@require_role("read")
def start_mapping(
    service: ServiceDependency,
    name: CollectionNameParameter,
    side: Annotated[
        int | None, Query(ge=2, le=32, description="The number of cells per side.")
    ] = None,
) -> Response:
    """Start a job that builds a self-organizing map of `side` x `side` cells."""
    return create_json_response(start_map_job(service, name, side), 202)


@router.post("/tunings", status_code=202, response_model=JobResponse)
@require_role("admin")
def start_tuning(
    service: ServiceDependency, name: CollectionNameParameter, tuning: TuningOptions
) -> Response:
    """Start a job that chooses the CCM's displacements and Haralick features."""
    return create_json_response(start_experiment(service, name, tuning), 202)
