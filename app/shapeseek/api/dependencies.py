"""Parameters that routes share: the service, the principal, and path and query values."""

from collections import Counter
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from pydantic import Field, model_validator

from shapeseek.api.forms.fields import FilterText, make_repeated_field_error
from shapeseek.core.principal import Principal
from shapeseek.core.types import CollectionName, Id, RequestModel
from shapeseek.services.collections.paging import PageRequest
from shapeseek.services.context.service_context import ServiceContext


async def _get_service(request: Request) -> ServiceContext:
    service: ServiceContext = request.app.state.service
    return service.with_principal(request.state.principal)


async def _get_principal(request: Request) -> Principal:
    principal: Principal = request.state.principal
    return principal


async def reject_repeated_query_parameters(request: Request) -> None:
    """FastAPI would silently use the last value. `validate_form` checks the other methods."""
    if request.method != "GET":
        return
    names = Counter(name for name, _ in request.query_params.multi_items())
    for name, count in names.items():
        if count > 1:
            raise make_repeated_field_error(name)


ServiceDependency = Annotated[ServiceContext, Depends(_get_service)]
PrincipalDependency = Annotated[Principal, Depends(_get_principal)]
CollectionNameParameter = Annotated[
    CollectionName, Path(description="The collection's name.", examples=["drawings"])
]
PathId = Annotated[Id, Path(description="The resource's id.")]


class QueryModel(RequestModel):
    """Query parameters. As in a form, an empty value means that the parameter is omitted."""

    @model_validator(mode="before")
    @classmethod
    def _normalize_values(cls, raw_values: dict[str, Any]) -> dict[str, Any]:
        values = {}
        for name, raw_value in raw_values.items():
            # FastAPI passes a list for a sequence field such as `box`, which is one parameter here.
            value = raw_value[0] if isinstance(raw_value, list) else raw_value
            if value != "" or name not in cls.model_fields:
                values[name] = value
        return values


class Paging(QueryModel):
    offset: int = Field(default=0, ge=0, le=2**31)
    """The number of rows to skip."""
    limit: int = Field(default=100, ge=1, le=1000)
    """The maximum number of rows."""


class CursorPaging(Paging):
    after: int = Field(default=0, ge=0, lt=2**63)
    """The previous page's `next`. Unlike `offset`, it is not shifted when rows change."""

    @property
    def page_request(self) -> PageRequest:
        return PageRequest(self.after, self.offset, self.limit)


class ListQuery(CursorPaging):
    filter: FilterText = None


PagingDependency = Annotated[CursorPaging, Query()]
ListQueryDependency = Annotated[ListQuery, Query()]
