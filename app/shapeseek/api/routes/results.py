"""Routes for a collection's inspection results: their export, and drift."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from shapeseek.api.dependencies import CollectionNameParameter, QueryModel, ServiceDependency
from shapeseek.api.forms.fields import FilterText
from shapeseek.api.responses import create_json_response
from shapeseek.replies.monitoring import DriftReport
from shapeseek.services.exports.coco_archive import generate_coco_archive
from shapeseek.services.exports.csv_results import generate_csv
from shapeseek.services.exports.selection import select_regions
from shapeseek.services.monitoring.drift import get_drift_report

router = APIRouter(prefix="/v1/collections/{name}", tags=["classify"])

_FORMATS = {
    "csv": (generate_csv, "text/csv", "csv"),
    "coco": (generate_coco_archive, "application/zip", "zip"),
}


class ExportQuery(QueryModel):
    format: Literal["csv", "coco"] = "csv"
    """`csv` has a row for each region. `coco` is a zip archive of images and annotations.json."""
    filter: FilterText = None


@router.get("/export", response_class=Response)
def export_results(
    service: ServiceDependency,
    name: CollectionNameParameter,
    query: Annotated[ExportQuery, Query()],
) -> Response:
    """Labels and stored predictions. COCO has all regions of each image that passes `filter`."""
    generate_chunks, media_type, extension = _FORMATS[query.format]
    chunks = generate_chunks(service, select_regions(service, name, query.filter))
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.{extension}"',
        "Content-Security-Policy": "sandbox",
        "Cache-Control": "no-store",
    }
    return StreamingResponse(chunks, media_type=media_type, headers=headers)


@router.get("/drift", response_model=DriftReport)
def get_drift(service: ServiceDependency, name: CollectionNameParameter) -> Response:
    """The last 200 frames that the answering process classified, against the good frames."""
    return create_json_response(get_drift_report(service, name))
