"""Routes that list descriptors, and that describe or preview an image without storing it."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from pydantic import Field

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import ServiceDependency
from shapeseek.api.forms.fields import AS_JSON, Upload
from shapeseek.api.forms.image import ImageInputForm
from shapeseek.api.forms.openapi import document_form
from shapeseek.api.forms.parsing import create_form_reader
from shapeseek.api.responses import create_json_response
from shapeseek.extraction.pipeline import ImageInput
from shapeseek.imaging.previews import Preview
from shapeseek.services.collections import descriptors
from shapeseek.services.collections.preview import PreviewOptions, create_preview

router = APIRouter(prefix="/v1", tags=["descriptors"])


class DescribeForm(descriptors.DescribeOptions, ImageInputForm):
    params: Annotated[dict[str, Any], AS_JSON] = Field(
        default_factory=dict, examples=['{"displacements": [20, 40]}']
    )
    """The descriptor's parameters, as JSON."""


@router.post(
    "/describe",
    response_model=descriptors.DescribeResponse,
    openapi_extra=document_form(DescribeForm),
)
@require_role("read")
def describe(
    service: ServiceDependency,
    form: Annotated[DescribeForm, Depends(create_form_reader(DescribeForm))],
) -> Response:
    """One vector for each region of the image, a page's whole region first."""
    return create_json_response(descriptors.compute_region_vectors(service, form.image_input, form))


class PreviewForm(PreviewOptions):
    image: Upload
    """The image or PDF. It is not stored."""
    mask: Upload | None = None
    """An image of the same size, white on the foreground."""


@router.post("/preview", response_model=Preview, openapi_extra=document_form(PreviewForm))
@require_role("read")
def preview_upload(
    service: ServiceDependency,
    form: Annotated[PreviewForm, Depends(create_form_reader(PreviewForm))],
) -> Response:
    """An image of each page, with its size and the regions detected on it."""
    return create_json_response(create_preview(service, ImageInput(form.image, form.mask), form))


@router.get("/descriptors")
async def list_descriptors() -> dict[str, list[dict[str, Any]]]:
    """Every descriptor, with its parameters."""
    return {"descriptors": descriptors.list_descriptors()}
