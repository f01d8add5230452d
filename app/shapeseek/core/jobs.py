"""Job kinds, states and parameters. Every value and key here is persisted in the `jobs` table.

This module imports only the standard library, because the client uses it.
"""

from typing import Any, Literal, TypedDict

type JobKind = Literal[
    "recompute",
    "snapshot",
    "import",
    "evaluate",
    "tune",
    "duplicates",
    "doubts",  # label issues
    "clusters",
    "novelties",  # outliers
    "map",
    "front-pages",
]
type JobState = Literal["queued", "running", "done", "failed", "cancelled"]

OPEN_JOB_STATES: tuple[JobState, ...] = ("queued", "running")


class RecomputeJobParams(TypedDict):
    """A `recompute` job has no parameters: it reads the collection's settings."""


class SnapshotJobParams(TypedDict, total=False):
    indexes: list[str]  # the names of the indexes to build
    sweep: bool  # if true, the job only deletes unreferenced snapshots


class ImportJobParams(TypedDict):
    upload: str  # the archive's name in the file store
    options: dict[str, Any]  # serialized `ImportOptions`


class CollectionJobParams(TypedDict):
    """The parameters of a `duplicates` job, which the analysis and experiment jobs extend."""

    name: str  # the collection's name


class ExperimentJobParams(CollectionJobParams):
    options: dict[str, Any]  # serialized `EvaluationOptions` or `TuningOptions`


class LabelReviewJobParams(CollectionJobParams):
    count: int | None  # the number of clusters, for a `clusters` job


class MapJobParams(CollectionJobParams):
    side: int | None  # the number of cells along each side of the self-organizing map


class FrontPageJobParams(CollectionJobParams):
    reread: bool  # if true, PDFs that were read without doubts are read again


type JobParams = (
    RecomputeJobParams
    | SnapshotJobParams
    | ImportJobParams
    | CollectionJobParams
    | ExperimentJobParams
    | LabelReviewJobParams
    | MapJobParams
    | FrontPageJobParams
)
