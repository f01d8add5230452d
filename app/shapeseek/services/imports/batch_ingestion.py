"""Ingest import items concurrently, with many images per commit. An invalid item fails alone."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass

from shapeseek.importers.import_plan import ImportItem, ReportEntry
from shapeseek.services.collections.image_storage import PreparedImage, store_images
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.imports.item_preparation import ItemPreparer, build_report_entry
from shapeseek.services.jobs.runner import JobStoppedError

# A commit costs as much as feature extraction for a small image, so each thread batches the items
# that it prepares in this time. A longer time uses more memory, loses more work in a crash, and
# delays cancellation.
_BATCH_SECONDS = 0.25
_THREADS_PER_WORKER = 3  # keeps the workers busy while other threads wait for the disk
_PROGRESS_INTERVAL_SECONDS = 0.1

type _ItemQueue = deque[tuple[int, ImportItem]]
type ReportCallback = Callable[[dict[int, ReportEntry]], None]  # the keys are report indexes


@dataclass(frozen=True)
class BatchImporter:
    service: ServiceContext
    preparer: ItemPreparer
    is_cancelled: Callable[[], bool]

    def add_items(
        self,
        items: Sequence[ImportItem],
        report: ReportCallback,
        show_progress: Callable[[int], None],
    ) -> None:
        """The thread that stores an item also reports it, so an interrupt cannot separate them."""
        queue = deque(enumerate(items))
        thread_count = _THREADS_PER_WORKER * self.service.workers.worker_count
        stop_event = threading.Event()
        report_lock = threading.Lock()
        done_count = 0

        def add_batches() -> None:
            nonlocal done_count
            while queue and not stop_event.is_set():
                entries: dict[int, ReportEntry] = {}
                try:
                    self._add_batch(queue, entries)
                finally:
                    with report_lock:
                        report(entries)
                        done_count += len(entries)

        with ThreadPoolExecutor(thread_count) as executor:
            try:
                running = {executor.submit(add_batches) for _ in range(thread_count)}
                while running:
                    finished, running = wait(running, _PROGRESS_INTERVAL_SECONDS, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    show_progress(done_count)
            finally:
                stop_event.set()

    def _add_batch(self, queue: _ItemQueue, entries: dict[int, ReportEntry]) -> None:
        """Store one batch and fill `entries`. An item with a write conflict returns to `queue`."""
        batch: list[tuple[int, ImportItem, PreparedImage]] = []
        for index, item in _pop_until(queue, time.monotonic() + _BATCH_SECONDS):
            result = self.preparer.prepare_item(item)
            if isinstance(result, ReportEntry):
                entries[index] = result
            else:
                batch.append((index, item, result))
        if not batch:
            return
        if self.is_cancelled():
            raise JobStoppedError
        outcomes = store_images(self.service, [image for _, _, image in batch])
        for (index, item, _), stored in zip(batch, outcomes, strict=True):
            if stored:
                entries[index] = build_report_entry(item, *stored)
            else:
                queue.appendleft((index, item))


def _pop_until(queue: _ItemQueue, deadline: float) -> Iterator[tuple[int, ImportItem]]:
    with suppress(IndexError):
        while time.monotonic() < deadline:
            yield queue.popleft()
