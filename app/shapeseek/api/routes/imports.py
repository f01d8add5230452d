"""Routes for importing an archive."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from shapeseek.api.dependencies import CollectionNameParameter, ServiceDependency
from shapeseek.api.forms.fields import Upload, validate_form
from shapeseek.api.forms.openapi import document_form
from shapeseek.api.forms.parsing import parse_form_parts, read_part
from shapeseek.api.responses import create_json_response
from shapeseek.core.errors import InvalidInputError
from shapeseek.importers.options import ImportOptions
from shapeseek.services.imports.archive_job import StartedImport, preview_upload, start_import
from shapeseek.services.imports.preview import ImportPreview

router = APIRouter(prefix="/v1", tags=["imports"])


class ImportForm(ImportOptions):
    archive: Upload
    """A zip or tar file of images, with any masks, manifests or annotations."""


@router.post(
    "/collections/{name}/imports",
    status_code=202,
    response_model=StartedImport,
    responses={200: {"model": ImportPreview, "description": "With `dry_run`"}},
    openapi_extra=document_form(ImportForm),
)
async def import_archive(
    request: Request, service: ServiceDependency, name: CollectionNameParameter
) -> Response:
    """Start a job. A missing collection is created, with the profile that the files imply."""
    parts = [*request.query_params.multi_items(), *await parse_form_parts(request, spool=True)]
    try:
        archives = [part for field, part in parts if field == "archive"]
        if len(archives) != 1 or not isinstance(archives[0], UploadFile):
            hint = "Upload one, as curl -F archive=@file does. No URL or path is opened."
            raise InvalidInputError("invalid-request", "archive: must be one uploaded file.", hint)
        option_parts = [(field, part) for field, part in parts if field != "archive"]
        if any(isinstance(part, UploadFile) for _, part in option_parts):  # it could be of any size
            hint = "Put masks and manifests inside the archive."
            raise InvalidInputError("invalid-request", "Only `archive` can be a file.", hint)
        options = validate_form(
            ImportOptions, [(field, read_part(part)) for field, part in option_parts]
        )
        if options.dry_run:
            return create_json_response(
                await run_in_threadpool(preview_upload, service, name, archives[0].file, options)
            )
        return create_json_response(
            await run_in_threadpool(start_import, service, name, archives[0].file, options), 202
        )
    finally:
        for _, part in parts:
            if isinstance(part, UploadFile):
                await part.close()
