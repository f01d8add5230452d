"""Routes for collections."""

from typing import Annotated

from fastapi import APIRouter, Body, Response

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import CollectionNameParameter, ServiceDependency
from shapeseek.api.responses import create_json_response
from shapeseek.replies import CollectionView
from shapeseek.services.collections import management
from shapeseek.services.collections.management import CollectionChange, NewCollection

router = APIRouter(prefix="/v1", tags=["collections"])
_CREATE_EXAMPLES = {
    "profile": {
        "summary": "The profile's default descriptors",
        "value": {"name": "patents", "profile": "drawings"},
    },
    "chosen": {
        "summary": "Descriptors of your choice",
        "value": {
            "name": "line-3",
            "profile": "defects",
            "descriptors": [{"name": "ccm1", "params": {"displacements": [20, 40]}}, "cch"],
        },
    },
}


@router.post("/collections", status_code=201, response_model=CollectionView)
def create_collection(
    service: ServiceDependency,
    body: Annotated[NewCollection, Body(openapi_examples=_CREATE_EXAMPLES)],
) -> Response:
    """Create an empty collection."""
    service.principal.require_collection_access(body.name)
    return create_json_response(management.create_collection(service, body), 201)


@router.get("/collections", response_model=dict[str, list[CollectionView]])
def list_collections(service: ServiceDependency) -> Response:
    """The collections that the API key can access."""
    collections = [
        collection
        for collection in management.list_collections(service)
        if service.principal.can_access(collection["name"])
    ]
    return create_json_response({"collections": collections})


@router.get("/collections/{name}", response_model=CollectionView)
def get_collection(service: ServiceDependency, name: CollectionNameParameter) -> Response:
    """`pending` counts the outstanding background work, except what `warnings` reports."""
    return create_json_response(management.get_collection(service, name))


@router.patch("/collections/{name}", response_model=CollectionView)
@require_role("admin")
def change_collection(
    service: ServiceDependency, name: CollectionNameParameter, change: CollectionChange
) -> Response:
    """New descriptors are computed in the background, and are used once `pending` is 0."""
    return create_json_response(management.change_collection(service, name, change))


@router.delete("/collections/{name}", status_code=204)
@require_role("admin")
def delete_collection(service: ServiceDependency, name: CollectionNameParameter) -> None:
    """Delete the collection with its documents, images and files."""
    management.delete_collection(service, name)
