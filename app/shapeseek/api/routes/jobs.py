"""Routes for jobs."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response

from shapeseek.api.dependencies import CollectionNameParameter, Paging, ServiceDependency
from shapeseek.api.responses import add_links, create_json_response
from shapeseek.background.job_handlers import JOB_REGISTRY
from shapeseek.importers.import_plan import ImportOutcome
from shapeseek.services.jobs import management as jobs

router = APIRouter(prefix="/v1", tags=["jobs"])
JobId = Annotated[int, Path(ge=1, le=2**62, description="The job's id.")]


class ReportQuery(Paging):
    outcome: ImportOutcome | None = None
    """Only the files with this outcome."""


def _lists_regions(job: jobs.JobResponse) -> bool:
    return JOB_REGISTRY[job["kind"]].result_lists_regions


def _iterate_region_references(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and "region" in value:
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iterate_region_references(child)


@router.get("/collections/{name}/jobs", response_model=dict[str, list[jobs.JobResponse]])
def list_jobs(
    service: ServiceDependency,
    name: CollectionNameParameter,
    limit: Annotated[int, Query(ge=1, le=100, description="The maximum number of jobs.")] = 20,
) -> Response:
    """Newest first. A `result` that lists regions is omitted here."""
    summaries = [
        job | {"result": None} if _lists_regions(job) else job
        for job in jobs.list_jobs(service, name, limit)
    ]
    return create_json_response({"jobs": summaries})


@router.get("/jobs/{job}", response_model=jobs.JobResponse)
def get_job(request: Request, service: ServiceDependency, job: JobId) -> Response:
    """The job's state, progress and result."""
    response = jobs.get_job(service, job)
    if _lists_regions(response):  # signed URLs expire, so they are not stored
        references = list(_iterate_region_references(response["result"]))
        add_links(request, response["collection"], references)
    return create_json_response(response)


@router.delete("/jobs/{job}", response_model=jobs.JobResponse)
def cancel_job(service: ServiceDependency, job: JobId) -> Response:
    """Stop the job. Work that it has committed is not rolled back."""
    return create_json_response(jobs.cancel_job(service, job))


@router.get("/jobs/{job}/report", response_model=dict[str, Any])
def get_report(
    service: ServiceDependency, job: JobId, query: Annotated[ReportQuery, Query()]
) -> Response:
    """Each file of an import, with its `outcome` and the reason in `detail`."""
    files, total = jobs.get_job_report(service, job, query.outcome, query.offset, query.limit)
    return create_json_response({"files": files, "total": total})
