"""Routes for saved searches. They belong to their owner, so the `read` role suffices."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import Field

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import (
    CollectionNameParameter,
    CursorPaging,
    PathId,
    ServiceDependency,
)
from shapeseek.api.forms.fields import AS_JSON
from shapeseek.api.forms.openapi import document_form
from shapeseek.api.forms.parsing import create_form_reader
from shapeseek.api.forms.search import SearchForm
from shapeseek.api.responses import add_links, create_json_response
from shapeseek.core.types import CollectionName, RequestModel
from shapeseek.imaging.io.formats import detect_media_type
from shapeseek.replies import Summary
from shapeseek.replies.search import Rerun
from shapeseek.services.saved_searches import csv_export, html_export, management, serializers
from shapeseek.services.saved_searches.rerun import rerun_search
from shapeseek.services.saved_searches.serializers import SavedSearch
from shapeseek.services.search.hits import iterate_hit_regions

router = APIRouter(prefix="/v1", tags=["saved searches"])
QueryInputIndex = Annotated[
    int, Path(ge=0, le=1000, description="The query input's index, from 0.")
]


class SaveForm(management.SavedSearchFields, SearchForm):
    marks: Annotated[management.RelevanceJudgments, AS_JSON] = Field(
        default_factory=dict, examples=['{"r-0a1b": {"relevant": true, "note": "Claim 1"}}']
    )
    """By region id, as JSON: whether it is `relevant`, and a `note`."""
    receipt: str | None = None
    """The `receipt` of a search with these fields. Its hits are saved, with no new search."""


class SearchesQuery(CursorPaging):
    collection: CollectionName | None = None
    """Only the saved searches of this collection."""


class SearchList(TypedDict):
    searches: list[Summary]
    total: int
    next: int | None


def _create_search_response(request: Request, saved: SavedSearch, status: int = 200) -> Response:
    add_links(
        request,
        saved["collection"],
        [region for region in serializers.iterate_regions(saved) if not region["gone"]],
    )
    return create_json_response(saved, status)


def _create_private_file_response(
    content: bytes | str, media_type: str, disposition: str = "attachment", policy: str = "sandbox"
) -> Response:
    """No cache may keep it: the URL is the same for every user of a key."""
    headers = {"Content-Disposition": disposition, "Content-Security-Policy": policy}
    return Response(content, media_type=media_type, headers=headers | {"Cache-Control": "no-store"})


@router.post(
    "/collections/{name}/searches",
    status_code=201,
    response_model=SavedSearch,
    openapi_extra=document_form(SaveForm),
)
@require_role("read")
def save_search(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    form: Annotated[SaveForm, Depends(create_form_reader(SaveForm))],
) -> Response:
    """Run the search, and store its query, images included, with its results."""
    saved = management.save_search(service, name, form.query_inputs, form, form, form.receipt)
    return _create_search_response(request, saved, 201)


@router.get("/searches", response_model=SearchList)
def list_searches(
    service: ServiceDependency,
    query: Annotated[SearchesQuery, Query()],
) -> Response:
    """The user's saved searches, newest first."""
    page = serializers.list_searches(service, query.collection, query.page_request)
    return create_json_response(
        {"searches": page.rows, "total": page.total, "next": page.next_cursor}
    )


@router.delete("/searches")
@require_role("admin")
def delete_searches(
    service: ServiceDependency,
    collection: Annotated[CollectionName, Query(description="The name of the collection.")],
) -> dict[str, int]:
    """Delete all users' saved searches of a collection and their query images, as an admin."""
    return {"deleted": management.delete_collection_searches(service, collection)}


@router.get("/searches/{id}", response_model=SavedSearch)
def get_search(request: Request, service: ServiceDependency, id: PathId) -> Response:
    """The saved query, hits and relevance judgments."""
    return _create_search_response(request, serializers.get_search(service, id))


@router.patch("/searches/{id}", response_model=SavedSearch)
@require_role("read")
def change_search(
    request: Request, service: ServiceDependency, id: PathId, update: management.SavedSearchUpdate
) -> Response:
    """Change only the given fields, and only the given entries of `marks`."""
    return _create_search_response(request, management.change_search(service, id, update))


class RerunForm(RequestModel):
    added_only: bool = False
    """Search only the images that were added since the saved search ran."""


@router.post("/searches/{id}/rerun", response_model=Rerun, openapi_extra=document_form(RerunForm))
@require_role("read")
def rerun_saved_search(
    request: Request,
    service: ServiceDependency,
    id: PathId,
    form: Annotated[RerunForm, Depends(create_form_reader(RerunForm))],
) -> Response:
    """Run the search again, and say which hits are new, kept and gone. Nothing is stored."""
    name, result = rerun_search(service, id, added_only=form.added_only)
    regions = iterate_hit_regions([*result["hits"], *result["gone"]])
    add_links(request, name, [region for region in regions if not region.get("gone")])
    return create_json_response(result)


@router.delete("/searches/{id}", status_code=204)
@require_role("read")
def delete_search(service: ServiceDependency, id: PathId) -> None:
    """Delete the saved search and its query images."""
    management.delete_search(service, id)


@router.get("/searches/{id}/examples/{number}", response_class=Response)
def get_example(service: ServiceDependency, id: PathId, number: QueryInputIndex) -> Response:
    """The image as it was uploaded. Examples count from 0."""
    data = serializers.read_query_file(service, id, number, mask=False)
    return _create_private_file_response(data, detect_media_type(data))


@router.get("/searches/{id}/examples/{number}/mask", response_class=Response)
def get_example_mask(service: ServiceDependency, id: PathId, number: QueryInputIndex) -> Response:
    """The mask that was uploaded with a query image."""
    data = serializers.read_query_file(service, id, number, mask=True)
    return _create_private_file_response(data, detect_media_type(data))


@router.get("/searches/{id}/report", response_class=Response)
def get_search_report(service: ServiceDependency, id: PathId) -> Response:
    """One printable HTML file, with embedded images."""
    page = html_export.render_html_report(service, serializers.get_search(service, id))
    return _create_private_file_response(
        page,
        "text/html",
        f'inline; filename="search-{id}.html"',
        html_export.CONTENT_SECURITY_POLICY,
    )


@router.get("/searches/{id}/csv", response_class=Response)
def get_search_csv(service: ServiceDependency, id: PathId) -> Response:
    """A row for each hit, and for each other region that has an entry in `marks`."""
    data = csv_export.export_csv(serializers.get_search(service, id))
    return _create_private_file_response(
        data, "text/csv", f'attachment; filename="search-{id}.csv"'
    )
