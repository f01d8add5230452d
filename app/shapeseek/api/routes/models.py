"""Routes for the versions of a collection's anomaly model."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import CollectionNameParameter, ServiceDependency
from shapeseek.api.responses import create_json_response
from shapeseek.replies.models import ModelComparison, ModelView
from shapeseek.services.inspection import comparison, versions
from shapeseek.services.inspection.comparison import ComparisonRequest

router = APIRouter(prefix="/v1/collections/{name}/models", tags=["classify"])


@router.get("", response_model=dict[str, list[ModelView]])
def list_models(service: ServiceDependency, name: CollectionNameParameter) -> Response:
    """The retained versions of the anomaly model, newest first."""
    return create_json_response({"models": versions.list_models(service, name)})


@router.post("/compare", response_model=ModelComparison)
def compare_models(
    service: ServiceDependency, name: CollectionNameParameter, body: ComparisonRequest
) -> Response:
    """Inspect labeled frames with each version, and list those on which they disagree."""
    return create_json_response(comparison.compare_models(service, name, body))


@router.post("/rollback", response_model=ModelView)
@require_role("admin")
def roll_back_model(service: ServiceDependency, name: CollectionNameParameter) -> Response:
    """Pin the version before the active one."""
    return create_json_response(versions.roll_back_model(service, name))


@router.delete("/{version}", status_code=204)
@require_role("admin")
def delete_model(
    service: ServiceDependency,
    name: CollectionNameParameter,
    version: Annotated[int, Path(ge=1, le=2**62, description="The model version.")],
) -> None:
    """Delete a version that is neither the newest nor pinned."""
    versions.delete_model(service, name, version)
