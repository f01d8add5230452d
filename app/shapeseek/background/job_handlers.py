"""The registry of job kinds."""

from typing import NamedTuple

from shapeseek.services.analysis.clusters import find_clusters
from shapeseek.services.analysis.duplicates import find_duplicates
from shapeseek.services.analysis.label_issues import find_label_issues
from shapeseek.services.analysis.outliers import find_outliers
from shapeseek.services.analysis.self_organizing_map import build_map
from shapeseek.services.bibliography.backfill_job import run_front_page_job
from shapeseek.services.evaluation.job_handlers import run_experiment
from shapeseek.services.imports.archive_job import run_archive_import_job
from shapeseek.services.indexing.recompute import run_recompute_job
from shapeseek.services.indexing.snapshot_job import run_snapshot_job
from shapeseek.services.jobs.runner import JobHandler


class JobDefinition(NamedTuple):
    handler: JobHandler
    # Such a result can hold thousands of regions: job lists omit it, and its regions get URLs.
    result_lists_regions: bool = False


JOB_REGISTRY: dict[str, JobDefinition] = {
    "recompute": JobDefinition(run_recompute_job),
    "snapshot": JobDefinition(run_snapshot_job),
    "import": JobDefinition(run_archive_import_job),
    "front-pages": JobDefinition(run_front_page_job),
    "evaluate": JobDefinition(run_experiment),
    "tune": JobDefinition(run_experiment),
    "duplicates": JobDefinition(find_duplicates, result_lists_regions=True),
    "doubts": JobDefinition(find_label_issues, result_lists_regions=True),
    "clusters": JobDefinition(find_clusters, result_lists_regions=True),
    "novelties": JobDefinition(find_outliers, result_lists_regions=True),
    "map": JobDefinition(build_map, result_lists_regions=True),
}
JOB_HANDLERS = {kind: definition.handler for kind, definition in JOB_REGISTRY.items()}
