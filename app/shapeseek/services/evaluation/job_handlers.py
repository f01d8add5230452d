"""Evaluation and tuning as jobs."""

from typing import Any

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.jobs import ExperimentJobParams, JobKind
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.evaluation.evaluation import (
    EvaluationOptions,
    evaluate_descriptors,
    parse_descriptor_specs,
)
from shapeseek.services.evaluation.inspection import evaluate_inspection, require_encoder_spec
from shapeseek.services.evaluation.tuning import TuningOptions, tune_collection
from shapeseek.services.inspection.state import get_active_version
from shapeseek.services.jobs.management import JobResponse, start_job
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories.jobs import JobRecord


def start_experiment(
    service: ServiceContext, name: str, experiment: EvaluationOptions | TuningOptions
) -> JobResponse:
    collection = service.get_collection(name)
    if isinstance(experiment, EvaluationOptions):
        # Rejects an unknown name before the job starts.
        parse_descriptor_specs(collection, experiment)
        if experiment.inspection:
            require_encoder_spec(collection)
    kind: JobKind = "evaluate" if isinstance(experiment, EvaluationOptions) else "tune"
    return start_job(service, collection, kind, {"name": name, "options": experiment.model_dump()})


def run_experiment(
    service: ServiceContext, job: JobRecord[ExperimentJobParams], progress: JobProgress
) -> dict[str, Any]:
    if job.kind == "evaluate":
        return _evaluate_collection(
            service, job.params["name"], EvaluationOptions(**job.params["options"]), progress
        )
    return tune_collection(
        service, job.params["name"], TuningOptions(**job.params["options"]), progress
    )


def _evaluate_collection(
    service: ServiceContext, name: str, options: EvaluationOptions, progress: JobProgress
) -> dict[str, Any]:
    """By default, a part that cannot be evaluated becomes a warning if the other part can."""
    collection = service.get_collection(name)
    version = get_active_version(collection)
    result: dict[str, Any] = {"collection": name, "model": version, "results": [], "warnings": []}
    if options.inspection:
        return result | {"inspection": evaluate_inspection(service, collection, progress)}
    is_customized = options.model_dump(
        include={"descriptors", "label", "apart", "inspection"}, exclude_defaults=True
    )
    if is_customized or version is None:
        return evaluate_descriptors(service, name, options, progress)
    try:
        inspection = evaluate_inspection(service, collection, progress)
    except InvalidInputError as error:
        result = evaluate_descriptors(service, name, options, progress)
        result["warnings"].append({"code": error.code, "detail": error.cause})
        return result
    try:
        result = evaluate_descriptors(service, name, options, progress)
    except InvalidInputError as error:
        detail = f"Descriptors were not evaluated. {error.cause}"
        result["warnings"].append({"code": error.code, "detail": detail})
    return result | {"inspection": inspection}
