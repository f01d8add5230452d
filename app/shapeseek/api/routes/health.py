"""Routes for health checks, metrics, and the current principal."""

import asyncio
from contextlib import suppress
from typing import TypedDict

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from shapeseek.api.dependencies import PrincipalDependency, ServiceDependency
from shapeseek.core.errors import UnavailableError
from shapeseek.core.principal import Role
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.monitoring.frame_metrics import FrameCollector
from shapeseek.storage.repositories import collections, jobs

# Authentication may have waited 5 s for the keys, and Prometheus times out after 10 s.
_DATABASE_TIMEOUT_SECONDS = 3
public_router = APIRouter(tags=["service"])
router = APIRouter(tags=["service"])


class Me(TypedDict):
    owner: str
    role: Role
    collections: list[str] | None


@public_router.get("/livez")
async def alive() -> dict[str, str]:
    """200 for as long as the process answers, from its start and with no database."""
    return {"status": "ok"}


@public_router.get("/healthz")
async def ready(request: Request) -> dict[str, str]:
    """200 once the service is ready at full speed, and while it reaches its database."""
    await request.app.state.api_key_cache.refresh()
    return {"status": "ok"}


@router.get("/v1/me")
async def me(principal: PrincipalDependency) -> Me:
    """What the key may do. `collections` is null if it can access all."""
    names = None if principal.collections is None else sorted(principal.collections)
    return {"owner": principal.owner, "role": principal.role, "collections": names}


@router.get("/metrics", response_class=Response)
async def get_metrics(service: ServiceDependency) -> Response:
    """For Prometheus. It names the collections, so the key must have access to all."""
    service.principal.require_all_collections()
    registry = CollectorRegistry()
    registry.register(FrameCollector(service))
    database_metrics = b""
    database_up = Gauge("shapeseek_database_up", "Whether the database answered", registry=registry)
    with suppress(UnavailableError, TimeoutError):  # the other metrics matter most during an outage
        database_metrics = await asyncio.wait_for(
            asyncio.to_thread(_generate_database_metrics, service), _DATABASE_TIMEOUT_SECONDS
        )
        database_up.set(1)
    text = generate_latest() + generate_latest(registry) + database_metrics
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def _generate_database_metrics(service: ServiceContext) -> bytes:
    registry = CollectorRegistry()
    open_jobs = Gauge(
        "shapeseek_jobs", "Jobs queued or running, in all processes", registry=registry
    )
    lag = Gauge(
        "shapeseek_index_lag", "Writes yet to be indexed", ["collection"], registry=registry
    )
    with service.database.begin_read_committed() as connection:
        open_jobs.set(jobs.count_open_jobs(connection))
        for collection in collections.list_collections(connection):
            status = service.index_cache.get_status(collection)
            lag.labels(collection.name).set(status.get_lag(collection) if status else 0)
    return generate_latest(registry)
