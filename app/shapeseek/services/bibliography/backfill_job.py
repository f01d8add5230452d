"""The job that reads the front pages and figure labels of stored PDFs."""

from collections import Counter
from functools import partial
from itertools import batched

from shapeseek.core.errors import (
    CollectionNotFoundError,
    InvalidInputError,
    NotFoundError,
    TooLargeError,
)
from shapeseek.core.jobs import FrontPageJobParams
from shapeseek.importers.import_plan import ReportEntry
from shapeseek.services.bibliography.figure_labels import fill_figure_labels
from shapeseek.services.bibliography.front_pages import (
    describe_doubts,
    fill_stored_pdf,
    find_front_page_doubts,
    has_front_page,
)
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.jobs.management import JobResponse, start_job
from shapeseek.services.jobs.runner import JobProgress
from shapeseek.storage.repositories import collections
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.documents import PDF_MEDIA_TYPE, list_pdf_keys
from shapeseek.storage.repositories.images import get_images_by_key
from shapeseek.storage.repositories.job_reports import upsert_report_entries
from shapeseek.storage.repositories.jobs import JobRecord

_OCR_BUDGET = 1000  # no request waits for the job, so it reads dense scans to the end
_PDFS_PER_WORKER = 4  # between two progress reports and cancellation checks


def start_front_page_job(service: ServiceContext, name: str, *, reread: bool) -> JobResponse:
    collection = service.get_collection(name)
    if not has_front_page(collection, PDF_MEDIA_TYPE):
        message = f"Collection {name!r} has the profile {collection.profile}."
        raise InvalidInputError("invalid-request", message, "Name a `drawings` collection.")
    params: FrontPageJobParams = {"name": name, "reread": reread}
    return start_job(service, collection, "front-pages", params)


def run_front_page_job(
    service: ServiceContext, job: JobRecord[FrontPageJobParams], progress: JobProgress
) -> dict[str, dict[str, int]]:
    """Returns the number of PDFs by outcome. The job's report has an entry for each PDF."""
    collection = service.get_collection(job.params["name"])
    with service.database.begin_read_committed() as connection:
        image_keys = list_pdf_keys(connection, collection.key)
    process = partial(_process_pdf, service, collection, job.params["reread"])
    outcomes = Counter[str]()
    done_count = 0
    progress(0, len(image_keys))
    for batch in batched(image_keys, _PDFS_PER_WORKER * service.workers.worker_count):
        entries = service.workers.map_concurrently(process, batch)
        rows = [
            entry._asdict() | {"number": index}
            for index, entry in enumerate(entries, done_count)
            if entry
        ]
        outcomes.update(entry.outcome for entry in entries if entry)
        with service.database.begin_write() as connection:
            collections.lock_collection(connection, collection)
            upsert_report_entries(connection, job.key, rows)
        done_count += len(batch)
        progress(done_count, len(image_keys))
    return {"outcomes": dict(outcomes)}


def _process_pdf(
    service: ServiceContext, collection: Collection, reread: bool, image_key: int
) -> ReportEntry | None:
    """Returns None if the image was deleted meanwhile."""
    with service.database.begin_snapshot_read() as connection:
        if not (images := get_images_by_key(connection, [image_key])):
            return None
        [image] = images
        if find_front_page_doubts(connection, image) == {} and not reread:
            return ReportEntry(image.id, "repeat")
    try:
        page = fill_stored_pdf(service, collection, image, _OCR_BUDGET)
        fill_figure_labels(service, collection, image)
    except CollectionNotFoundError:
        raise
    except (NotFoundError, InvalidInputError, TooLargeError) as error:
        return ReportEntry(image.id, "failed", str(error))
    if page is None:
        return ReportEntry(image.id, "failed", "Reading it failed; see the server's log.")
    if not (page.metadata or page.doubts):
        return ReportEntry(image.id, "ignored", "Page 1 is not a patent's front page.")
    with service.database.begin_snapshot_read() as connection:
        images = get_images_by_key(connection, [image_key])
        doubts = find_front_page_doubts(connection, images[0]) if images else None
    return ReportEntry(image.id, "updated", describe_doubts(doubts) if doubts else None)
