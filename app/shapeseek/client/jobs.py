"""Polling background jobs."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from shapeseek.client.connection import Connection
from shapeseek.client.paging import iterate_rows_by_offset
from shapeseek.core.errors import ShapeSeekError
from shapeseek.core.jobs import OPEN_JOB_STATES

ProgressCallback = Callable[[int, int], None]  # the completed count, and the total or 0 if unknown
_INITIAL_POLL_SECONDS = 0.01
_MAX_POLL_SECONDS = 0.1


def print_progress(done: int, total: int) -> None:
    """A `progress` callback that rewrites one line, on a terminal or in a notebook."""
    end = "\n" if done == total > 0 else ""
    print(f"\r{done:,} of {total:,}" if total else f"\r{done:,}", end=end, file=sys.stderr)


def generate_poll_intervals() -> Iterator[float]:
    """Seconds between polls: short at first, so that a quick job has little added latency."""
    seconds = _INITIAL_POLL_SECONDS
    while True:
        yield seconds
        seconds = min(1.5 * seconds, _MAX_POLL_SECONDS)


class Job:
    """A background job. `started` is the response that accepted it."""

    def __init__(self, connection: Connection, started: dict[str, Any]) -> None:
        self._connection = connection
        self._path = f"/v1/jobs/{started['id']}"
        self.started = started

    def wait(self, progress: ProgressCallback | None = None) -> Any:
        """Wait for the job's result, calling `progress(done, total)`. Ctrl-C cancels the job."""
        job = self.started
        poll_intervals = generate_poll_intervals()
        try:
            while job["state"] in OPEN_JOB_STATES:
                time.sleep(next(poll_intervals))
                job = self._connection.request_json("GET", self._path)
                if progress:
                    progress(job["done"], job["total"])
        except KeyboardInterrupt:
            self.cancel()
            raise
        if job["state"] != "done":
            message = f"The job ended as {job['state']}."
            raise ShapeSeekError("job-ended", message, job["error"] or "Start it again.")
        return job["result"]

    def cancel(self) -> None:
        """Stop the job. Work that it has committed is not rolled back."""
        self._connection.request_json("DELETE", self._path, is_idempotent=True)

    def report(self) -> Iterator[dict[str, Any]]:
        """For an import, each `file` with its `outcome` and the reason in `detail`."""
        return iterate_rows_by_offset(self._connection, f"{self._path}/report", "files")
