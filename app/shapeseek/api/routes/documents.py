"""Routes for documents."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Query, Response

from shapeseek.api.dependencies import (
    CollectionNameParameter,
    CursorPaging,
    PathId,
    ServiceDependency,
)
from shapeseek.api.responses import create_json_response
from shapeseek.replies.documents import DocumentView
from shapeseek.services.bibliography.backfill_job import start_front_page_job
from shapeseek.services.collections import documents
from shapeseek.services.jobs.management import JobResponse

router = APIRouter(prefix="/v1/collections/{name}", tags=["documents"])


class DocumentList(TypedDict):
    documents: list[DocumentView]
    total: int
    next: int | None


class DocumentQuery(CursorPaging):
    number: str | None = None
    """Only the documents with this patent number, in any spelling, such as D911,448."""


@router.post("/front-pages", status_code=202, response_model=JobResponse)
def start_front_pages(
    service: ServiceDependency,
    name: CollectionNameParameter,
    reread: Annotated[
        bool, Query(description="Include the PDFs that were read without doubts.")
    ] = False,
) -> Response:
    """Start a job that fills in the metadata of stored patent PDFs from their front pages."""
    return create_json_response(start_front_page_job(service, name, reread=reread), 202)


@router.get("/documents", response_model=DocumentList)
def list_documents(
    service: ServiceDependency,
    name: CollectionNameParameter,
    query: Annotated[DocumentQuery, Query()],
) -> Response:
    """One page of the collection's documents."""
    page = documents.list_documents(service, name, query.page_request, query.number)
    return create_json_response(
        {"documents": page.rows, "total": page.total, "next": page.next_cursor}
    )


@router.get("/documents/{id:path}", response_model=DocumentView)
def get_document(service: ServiceDependency, name: CollectionNameParameter, id: PathId) -> Response:
    """The document with its metadata, each field's source, and its citation links."""
    return create_json_response(documents.get_document(service, name, id))


@router.put(
    "/documents/{id:path}", response_model=DocumentView, responses={201: {"model": DocumentView}}
)
def put_document(
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    body: documents.DocumentChange,
) -> Response:
    """Create the document, or replace all its metadata. Its images inherit it."""
    is_created, document = documents.change_document(service, name, id, body, replace=True)
    return create_json_response(document, 201 if is_created else 200)


@router.patch("/documents/{id:path}", response_model=DocumentView)
def change_document(
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    change: documents.DocumentChange,
) -> Response:
    """Change the given metadata fields."""
    _, document = documents.change_document(service, name, id, change)
    return create_json_response(document)


@router.delete("/documents/{id:path}", status_code=204)
def delete_document(service: ServiceDependency, name: CollectionNameParameter, id: PathId) -> None:
    """Delete the document and its images."""
    documents.delete_document(service, name, id)
