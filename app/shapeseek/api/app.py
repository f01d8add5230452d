"""The FastAPI application: routes, middleware and error handlers for one service."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from shapeseek.api.api_key_cache import ApiKeyCache
from shapeseek.api.authorization import authorize_request
from shapeseek.api.dependencies import reject_repeated_query_parameters
from shapeseek.api.error_handlers import ERROR_RESPONSES, register_error_handlers
from shapeseek.api.middleware.admission_control import AdmissionControlMiddleware
from shapeseek.api.middleware.authentication import AuthenticationMiddleware
from shapeseek.api.middleware.request_logging import RequestLoggingMiddleware
from shapeseek.api.routes import (
    analysis,
    audit,
    classification,
    collections,
    descriptors,
    documents,
    health,
    images,
    imports,
    jobs,
    models,
    regions,
    results,
    saved_searches,
    search,
)
from shapeseek.api.signed_urls import UrlSigner
from shapeseek.api.static_files import mount_workbench
from shapeseek.services.context.service_context import ServiceContext

# In the order in which the OpenAPI page shows them.
_AUTHORIZED_ROUTERS = (
    search.router,
    descriptors.router,
    saved_searches.router,
    classification.router,
    models.router,
    results.router,
    collections.router,
    jobs.router,
    images.router,
    imports.router,
    analysis.router,
    documents.router,
    regions.router,
    audit.router,
    health.router,
)


def create_app(
    service: ServiceContext,
    is_starting: Callable[[], bool] = lambda: False,
    local_socket_path: str | None = None,
) -> FastAPI:
    """The application that a server runs. While `is_starting`, only /livez succeeds.

    Requests on the Unix socket `local_socket_path` need no key.
    """
    settings = service.settings
    app = create_unauthenticated_app(service, is_starting)
    api_key = settings.api_key.get_secret_value() if settings.api_key else ""
    signer = UrlSigner(service.database.get_url_secret() + api_key, settings.link_seconds)
    app.state.url_signer = signer
    mount_workbench(app)
    _add_security_scheme(app)
    # The middleware that is added last runs first.
    app.add_middleware(
        AuthenticationMiddleware,
        settings=settings,
        api_key_cache=app.state.api_key_cache,
        url_signer=signer,
        local_socket_path=local_socket_path,
    )
    app.add_middleware(RequestLoggingMiddleware)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["Authorization", "ShapeSeek-User", "X-Request-Id"],
            expose_headers=["Retry-After", "X-Request-Id"],
        )
    return app


def create_unauthenticated_app(
    service: ServiceContext, is_starting: Callable[[], bool] = lambda: False
) -> FastAPI:
    """The routes and their limits. An outer layer must set `request.state.principal`."""
    app: FastAPI = FastAPIOffline(
        title="ShapeSeek",
        version=version("shapeseek"),
        summary="Search patent drawings, surface defects and silhouettes by example.",
        static_url="/docs-assets",
        redoc_url=None,
        responses=ERROR_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = service
    app.state.api_key_cache = ApiKeyCache(service.database, service.settings)
    app.state.url_signer = None
    checks = [Depends(authorize_request), Depends(reject_repeated_query_parameters)]
    for router in _AUTHORIZED_ROUTERS:
        app.include_router(router, dependencies=checks)
    app.include_router(health.public_router)
    register_error_handlers(app)
    app.add_middleware(
        AdmissionControlMiddleware, settings=service.settings, is_starting=is_starting
    )
    return app


def _add_security_scheme(app: FastAPI) -> None:
    """Give the OpenAPI page its Authorize button, once an API key exists."""
    generate_document = app.openapi

    def generate_secured_document() -> dict[str, Any]:
        document = generate_document()
        if not app.state.api_key_cache.is_auth_required:
            return document
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"key": []}]}

    app.openapi = generate_secured_document  # type: ignore[method-assign]
