"""The route for the audit log."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import QueryModel, ServiceDependency
from shapeseek.api.responses import create_json_response
from shapeseek.core.types import CollectionName
from shapeseek.services.admin.audit_log import list_audit_events

router = APIRouter(tags=["service"])


class AuditQuery(QueryModel):
    collection: CollectionName | None = None
    """Only the entries of this collection."""
    after: int = Field(default=0, ge=0, le=2**62)
    """The number of the last entry that was read."""
    limit: int = Field(default=100, ge=1, le=1000)
    """The maximum number of entries."""


@router.get("/v1/audit", response_model=dict[str, Any])
@require_role("admin")
def get_audit(
    service: ServiceDependency,
    query: Annotated[AuditQuery, Query()],
) -> Response:
    """The audit log, oldest entry first."""
    return create_json_response(
        {"entries": list_audit_events(service, query.collection, query.after, query.limit)}
    )
