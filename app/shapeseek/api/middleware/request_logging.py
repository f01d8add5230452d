"""Gives each request an id, a log line, metrics, and a response even if a handler fails."""

import logging
import re
import secrets
import time

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shapeseek.api.problems import create_problem_response
from shapeseek.core import metrics
from shapeseek.core.errors import ShapeSeekError
from shapeseek.core.logging import request_id

_REQUEST_ID_PATTERN = re.compile(r"[A-Za-z0-9._-]{1,64}")
_SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer")]
_CLIENT_CLOSED_STATUS = 499  # nginx's convention
log = logging.getLogger(__name__)


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        start_time = time.perf_counter()
        status: int | None = None
        header_id = request.headers.get("x-request-id", "")
        id = header_id if _REQUEST_ID_PATTERN.fullmatch(header_id) else secrets.token_hex(8)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    *_SECURITY_HEADERS,
                    (b"x-request-id", id.encode()),
                ]
            await send(message)

        token = request_id.set(id)
        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, ShapeSeekError):
                log.exception("A request failed")
            if status is None:
                response = create_problem_response(error)
                request.state.error_code = response.problem["code"]
                await response(scope, receive, send_with_headers)
        finally:
            _record_request(
                request, status or _CLIENT_CLOSED_STATUS, time.perf_counter() - start_time
            )
            request_id.reset(token)
        return None


def _record_request(request: Request, status: int, seconds: float) -> None:
    """Record the route's pattern, since the URL may contain a token, an id or a filter."""
    route = request.scope.get("route")
    route_label = "other"
    if route and request.method in (getattr(route, "methods", None) or ()):
        route_label = f"{request.method} {route.path}"
    metrics.REQUEST_SECONDS.labels(route_label, status).observe(seconds)
    if code := getattr(request.state, "error_code", None):
        metrics.ERROR_COUNT.labels(code).inc()
    # Rejections under overload are only counted, since warnings would flood the log.
    is_warning = status in (401, 403) or (status >= 500 and code not in ("busy", "starting"))
    level = logging.WARNING if is_warning else logging.INFO
    if log.isEnabledFor(level):
        principal = getattr(request.state, "principal", None)
        fields = {
            "route": route_label,
            "status": status,
            "code": code,
            "ms": round(seconds * 1000, 1),
            "key": principal and principal.key_id,
            "address": request.client and request.client.host,
        }
        log.log(level, "request", extra={"fields": fields})
