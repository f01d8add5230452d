"""Role checks. A route without `require_role` needs `read` for GET, and otherwise `write`."""

from collections.abc import Callable

from fastapi import Request

from shapeseek.core.principal import Principal, Role

_ROLE_ATTRIBUTE = "required_role"


def require_role[Endpoint](role: Role) -> Callable[[Endpoint], Endpoint]:
    """Declare a route's role. `read` suits every route that changes no collection."""

    def set_role(endpoint: Endpoint) -> Endpoint:
        setattr(endpoint, _ROLE_ATTRIBUTE, role)
        return endpoint

    return set_role


async def authorize_request(request: Request) -> None:
    principal: Principal = request.state.principal
    default_role: Role = "read" if request.method == "GET" else "write"
    principal.require_role(getattr(request.scope["route"].endpoint, _ROLE_ATTRIBUTE, default_role))
    principal.require_collection_access(request.path_params.get("name"))
