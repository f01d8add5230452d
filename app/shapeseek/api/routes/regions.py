"""Routes for regions."""

from typing import TypedDict

from fastapi import APIRouter, Request, Response

from shapeseek.api.dependencies import (
    CollectionNameParameter,
    ListQueryDependency,
    PathId,
    ServiceDependency,
)
from shapeseek.api.responses import add_links, create_json_response
from shapeseek.replies import RegionView
from shapeseek.services.collections import regions

router = APIRouter(prefix="/v1/collections/{name}/regions", tags=["regions"])


class RegionList(TypedDict):
    regions: list[RegionView]
    total: int
    next: int | None


def _create_region_response(request: Request, name: str, region: RegionView) -> Response:
    add_links(request, name, [region], "image")
    return create_json_response(region)


@router.get("", response_model=RegionList)
def list_regions(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    query: ListQueryDependency,
) -> Response:
    """One page of the regions that pass `filter`."""
    page = regions.list_regions(service, name, query.filter, query.page_request)
    add_links(request, name, page.rows, "image")
    return create_json_response(
        {"regions": page.rows, "total": page.total, "next": page.next_cursor}
    )


@router.patch("")
def relabel_regions(
    service: ServiceDependency, name: CollectionNameParameter, change: regions.Relabelling
) -> regions.RelabellingResult:
    """Give many regions one label, in one transaction."""
    return regions.relabel_regions(service, name, change)


@router.get("/{id}", response_model=RegionView)
def get_region(
    request: Request, service: ServiceDependency, name: CollectionNameParameter, id: PathId
) -> Response:
    """The region with its label and metadata."""
    return _create_region_response(request, name, regions.get_region(service, name, id))


@router.patch("/{id}", response_model=RegionView)
def change_region(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    id: PathId,
    change: regions.RegionChange,
) -> Response:
    """A region's label and metadata override its image's."""
    return _create_region_response(request, name, regions.change_region(service, name, id, change))


@router.delete("/{id}", status_code=204)
def delete_region(service: ServiceDependency, name: CollectionNameParameter, id: PathId) -> None:
    """Delete the region."""
    regions.delete_region(service, name, id)
