"""Limits on concurrent requests, on upload sizes, and on upload speed."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import nullcontext

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shapeseek.api.middleware.authentication import PUBLIC_PATHS
from shapeseek.core import metrics
from shapeseek.core.errors import RequestTimeoutError, UnavailableError
from shapeseek.core.settings import Settings

_IMPORT_PATH = re.compile(r"/v1/collections/[^/]+/imports")  # archives are spooled to disk
_MAX_FULL_SIZE_UPLOADS = 4  # all requests share the memory for this many uploads of `max_bytes`
_MIN_BYTES_PER_SECOND = 8192  # a poor mobile connection achieves this


def _make_busy_error(load: str) -> UnavailableError:
    return UnavailableError("busy", f"The server holds {load}.", "Wait for Retry-After.", 1)


class AdmissionControlMiddleware:
    """A request is rejected before its body is read, without occupying a thread."""

    def __init__(self, app: ASGIApp, settings: Settings, is_starting: Callable[[], bool]) -> None:
        self._app = app
        self._settings = settings
        self._is_starting = is_starting
        self._request_count = 0
        self._total_buffered_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/livez":
            return await self._app(scope, receive, send)
        if self._is_starting():
            raise UnavailableError("starting", "The server is starting.", "Try again shortly.", 1)
        if scope["path"] == "/metrics" or PUBLIC_PATHS.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        settings = self._settings
        is_archive = bool(_IMPORT_PATH.fullmatch(scope["path"]))
        received_bytes = 0
        buffered_bytes = 0
        is_body_complete = False
        timeout_seconds = settings.upload_seconds  # waiting reduces it, and data extends it

        def check_body_size(size: int) -> None:
            if is_archive:
                settings.check("max_archive_bytes", size, "The upload has {} bytes")
                return
            settings.check_bytes(size)
            total_bytes = self._total_buffered_bytes - buffered_bytes + size
            if total_bytes > _MAX_FULL_SIZE_UPLOADS * settings.max_bytes:
                raise _make_busy_error("as many uploads as it has memory for")

        async def receive_within_limits() -> Message:
            nonlocal received_bytes, buffered_bytes, is_body_complete, timeout_seconds
            start_time = time.monotonic()
            try:
                async with nullcontext() if is_body_complete else asyncio.timeout(timeout_seconds):
                    message = await receive()
            except TimeoutError:
                raise RequestTimeoutError(
                    "slow-upload",
                    f"The upload stalled or fell below {_MIN_BYTES_PER_SECOND:,} bytes per second.",
                    "Send it again.",
                ) from None
            chunk_size = len(message.get("body", b""))
            is_body_complete = not message.get("more_body")
            timeout_seconds += chunk_size / _MIN_BYTES_PER_SECOND - (time.monotonic() - start_time)
            timeout_seconds = min(timeout_seconds, settings.upload_seconds)
            received_bytes += chunk_size
            check_body_size(received_bytes)
            if not is_archive:
                self._total_buffered_bytes += chunk_size
                buffered_bytes = received_bytes
            return message

        check_body_size(int(Headers(scope=scope).get("content-length", 0)))
        if self._request_count >= settings.max_requests:
            raise _make_busy_error(f"{self._request_count} requests")
        self._request_count += 1
        try:
            with metrics.QUEUE_DEPTH.labels("requests").track_inprogress():
                return await self._app(scope, receive_within_limits, send)
        finally:
            self._request_count -= 1
            self._total_buffered_bytes -= buffered_bytes
