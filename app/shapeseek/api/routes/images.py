"""Routes for images, their files and their thumbnails."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from shapeseek.api.dependencies import (
    CollectionNameParameter,
    ListQueryDependency,
    PathId,
    QueryModel,
    ServiceDependency,
)
from shapeseek.api.forms.fields import AS_JSON, AS_NUMBERS
from shapeseek.api.forms.image import ImageInputForm
from shapeseek.api.forms.openapi import document_form
from shapeseek.api.forms.parsing import create_form_reader
from shapeseek.api.responses import add_links, create_json_response
from shapeseek.core.types import Id, Metadata
from shapeseek.imaging.segmentation_options import BoxInput, PageNumber
from shapeseek.replies import ImageView
from shapeseek.services.collections import image_files, images
from shapeseek.services.collections.ingestion import ImageAttributes, add_image

router = APIRouter(prefix="/v1/collections/{name}", tags=["images"])
_CACHE_HEADERS = {"Cache-Control": "private, max-age=60"}


class ImageForm(ImageAttributes, ImageInputForm):
    metadata: Annotated[Metadata, AS_JSON] = Field(
        default_factory=dict, examples=['{"date": "2021-12-28", "class": ["D2-95"]}']
    )
    """A JSON object. Its fields override the document's."""


class NewImageForm(ImageForm):
    id: Id | None = None
    """The image's id. By default it is derived from the content."""


class ImageList(TypedDict):
    images: list[ImageView]
    total: int
    next: int | None


class SignedUrlQuery(QueryModel):
    token: str | None = None
    """From a hit's `links`, instead of the API key."""


class ThumbnailQuery(SignedUrlQuery):
    page: PageNumber = 1
    """The page number, from 1."""
    box: Annotated[BoxInput | None, AS_NUMBERS] = None
    """Only this rectangle, as x,y,width,height."""
    size: int = Field(default=320, ge=16, le=4096)
    """The maximum length of the longer side, in pixels."""


def _create_image_response(
    request: Request, name: str, image: ImageView, status: int = 200
) -> Response:
    add_links(request, name, [image])
    return create_json_response(image, status)


@router.post(
    "/images",
    status_code=201,
    response_model=ImageView,
    responses={
        200: {"model": ImageView, "description": "Stored content, with the given fields applied"}
    },
    openapi_extra=document_form(NewImageForm),
)
def add(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    form: Annotated[NewImageForm, Depends(create_form_reader(NewImageForm))],
) -> Response:
    """201 once it is searchable; 200 if it updates a stored image; 409 if `id` is taken."""
    outcome, image = add_image(service, name, form.image_input, form.id, form)
    return _create_image_response(request, name, image, 201 if outcome == "added" else 200)


@router.get("/images", response_model=ImageList)
def list_images(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    query: ListQueryDependency,
) -> Response:
    """Oldest first."""
    page = images.list_images(service, name, query.filter, query.page_request)
    add_links(request, name, page.rows)
    return create_json_response(
        {"images": page.rows, "total": page.total, "next": page.next_cursor}
    )


@router.get("/images/{id:path}", response_model=ImageView)
def get_image(
    request: Request, service: ServiceDependency, name: CollectionNameParameter, id: PathId
) -> Response:
    """The image with its regions."""
    return _create_image_response(request, name, images.get_image(service, name, id))


@router.put(
    "/images/{id:path}",
    response_model=ImageView,
    responses={201: {"model": ImageView}},
    openapi_extra=document_form(ImageForm),
)
def put_image(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    form: Annotated[ImageForm, Depends(create_form_reader(ImageForm))],
) -> Response:
    """Add the image, or replace its content. Omitted fields keep their stored values."""
    outcome, image = add_image(service, name, form.image_input, id, form, replace=True)
    return _create_image_response(request, name, image, 201 if outcome == "added" else 200)


@router.patch("/images/{id:path}", response_model=ImageView)
def change_image(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    change: images.ImageChange,
) -> Response:
    """Change the given fields of the image."""
    return _create_image_response(request, name, images.change_image(service, name, id, change))


@router.delete("/images/{id:path}", status_code=204)
def delete_image(service: ServiceDependency, name: CollectionNameParameter, id: PathId) -> None:
    """Remove the image from the results, the database and the disk before responding."""
    images.delete_image(service, name, id)


def _create_file_response(data: bytes, media_type: str) -> Response:
    # A stored PDF is untrusted: it must not run as a page of this origin.
    headers = {"Content-Security-Policy": "sandbox"} | _CACHE_HEADERS
    if media_type == "application/pdf":
        headers["Content-Disposition"] = "attachment"
    return Response(data, media_type=media_type, headers=headers)


@router.get("/originals/{id:path}", response_class=Response)
def get_original(
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    _: Annotated[SignedUrlQuery, Query()],
) -> Response:
    """The bytes that were uploaded."""
    return _create_file_response(*image_files.read_stored_file(service, name, id))


@router.get("/masks/{id:path}", response_class=Response)
def get_mask(
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    _: Annotated[SignedUrlQuery, Query()],
) -> Response:
    """The mask that was uploaded with the image."""
    return _create_file_response(*image_files.read_stored_file(service, name, id, mask=True))


@router.get("/thumbnails/{id:path}", response_class=Response)
def get_thumbnail(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    query: Annotated[ThumbnailQuery, Query()],
) -> Response:
    """A PNG of one page, or of a part of it. The header `ShapeSeek-Box` says what it shows."""
    etag = f'"{image_files.get_file_version(service, name, id)}"'
    if etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers={"ETag": etag} | _CACHE_HEADERS)
    png, rendered_box = image_files.render_stored_thumbnail(
        service, name, id, query.page, query.box, query.size
    )
    response = _create_file_response(png, "image/png")
    response.headers.update({"ETag": etag, "ShapeSeek-Box": ",".join(map(str, rendered_box))})
    return response
