"""Starting the worker processes of a data directory's service."""

from contextlib import closing
from typing import Literal

from shapeseek.core.settings import Settings
from shapeseek.extraction.worker_pool import WorkerPool

type WorkerStartup = Literal["lazy", "initialize", "warm_up"]


def start_workers(settings: Settings, startup: WorkerStartup = "initialize") -> closing[WorkerPool]:
    """It returns at once. Call it before any slow import, so that the two run in parallel."""
    if startup == "lazy":  # imports nothing until the first task
        return closing(WorkerPool(settings.workers))
    preloader = "shapeseek.background.warmup:preload_workers"
    if startup == "initialize":
        return closing(WorkerPool(settings.workers, preloader=preloader))
    initializer = "shapeseek.background.warmup:warm_up_worker"
    return closing(WorkerPool(settings.workers, initializer, settings.reserved_workers, preloader))
