"""Routes for searching, which store nothing."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import CollectionNameParameter, ServiceDependency
from shapeseek.api.forms.openapi import document_form
from shapeseek.api.forms.parsing import create_form_reader
from shapeseek.api.forms.search import CollectionSearchForm, QueryInputsForm, SearchForm
from shapeseek.api.responses import add_links, create_json_response
from shapeseek.core.profile import Profile
from shapeseek.core.types import CollectionName
from shapeseek.services.search.comparison import compare_images
from shapeseek.services.search.field_statistics import FieldStatistics, list_fields
from shapeseek.services.search.hits import iterate_hit_regions
from shapeseek.services.search.multi_collection import (
    MultiSearchResponse,
    run_multi_collection_search,
)
from shapeseek.services.search.search import SearchResponse, run_search

router = APIRouter(prefix="/v1", tags=["search"])


@router.post(
    "/collections/{name}/search",
    response_model=SearchResponse,
    openapi_extra=document_form(CollectionSearchForm),
)
@require_role("read")
def search_collection(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    form: Annotated[CollectionSearchForm, Depends(create_form_reader(CollectionSearchForm))],
) -> Response:
    """The best hits first. `score` runs from 0 to 1, and is higher for more similar images."""
    result = run_search(service, name, form.query_inputs, form, with_receipt=form.with_receipt)
    add_links(request, name, iterate_hit_regions(result["hits"]))
    return create_json_response(result)


class MultiSearchForm(SearchForm):
    collection: tuple[CollectionName, ...] = Field(min_length=1, max_length=50)
    """Each collection to search. They must have one profile."""


class CompareForm(QueryInputsForm):
    profile: Profile = "drawings"
    """Compare as a collection with this profile does."""
    collection: CollectionName | None = None
    """Compare as this collection does. `like` names its images and regions."""


@router.post(
    "/search", response_model=MultiSearchResponse, openapi_extra=document_form(MultiSearchForm)
)
@require_role("read")
def search_collections(
    request: Request,
    service: ServiceDependency,
    form: Annotated[MultiSearchForm, Depends(create_form_reader(MultiSearchForm))],
) -> Response:
    """One list of hits from several collections, each hit with its `collection`."""
    with service.workers.query_gate.track_query():
        result = run_multi_collection_search(service, form.collection, form.query_inputs, form)
    for hit in result["hits"]:
        add_links(request, hit["collection"], iterate_hit_regions([hit]))
    return create_json_response(result)


@router.post("/compare", response_model=dict[str, Any], openapi_extra=document_form(CompareForm))
@require_role("read")
def compare_two(
    service: ServiceDependency,
    form: Annotated[CompareForm, Depends(create_form_reader(CompareForm))],
) -> Response:
    """The second of two examples as a hit for the first: its score, and how they match."""
    return create_json_response(
        compare_images(service, form.query_inputs, form.profile, form.collection)
    )


@router.get("/collections/{name}/fields", response_model=dict[str, list[FieldStatistics]])
def get_fields(
    service: ServiceDependency,
    name: CollectionNameParameter,
    values: Annotated[int, Query(ge=1, le=200, description="The number of values per field.")] = 20,
) -> Response:
    """The fields that a `filter` can name, each with its most frequent values."""
    return create_json_response({"fields": list_fields(service, name, values)})
