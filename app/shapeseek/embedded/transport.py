"""An httpx transport that calls the API in this process, without a socket."""

import atexit
from contextlib import ExitStack, closing

import httpx
from anyio.from_thread import start_blocking_portal

from shapeseek.core.settings import Settings
from shapeseek.embedded.workers import start_workers


class EmbeddedTransport(httpx.BaseTransport):
    """Owns the worker processes and the database connections until `close`. It is thread-safe."""

    def __init__(self, settings: Settings) -> None:
        with ExitStack() as stack:
            workers = stack.enter_context(start_workers(settings))
            from shapeseek.embedded.app import EmbeddedApp  # slow, so after the workers' start
            from shapeseek.services.context.service_context import ServiceContext

            service = stack.enter_context(ServiceContext(settings, workers))
            app = stack.enter_context(closing(EmbeddedApp(service)))
            self._asgi_transport = httpx.ASGITransport(app)
            # An event loop in a separate thread, since a notebook's thread already runs one.
            self._portal = stack.enter_context(start_blocking_portal())
            self._resources = stack.pop_all()
        # Registered after the worker pool's handler, so that jobs stop before their workers do.
        atexit.register(self.close)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        future = self._portal.start_task_soon(self._send_request, request)
        timeout_seconds = request.extensions["timeout"]["read"]
        try:
            return future.result(timeout_seconds)
        except TimeoutError:  # as on a server, the request continues
            raise httpx.ReadTimeout(f"no response within {timeout_seconds:g} s") from None

    async def _send_request(self, request: httpx.Request) -> httpx.Response:
        response = await self._asgi_transport.handle_async_request(request)
        content = await response.aread()
        return httpx.Response(response.status_code, headers=response.headers, content=content)

    def close(self) -> None:
        """Finish the requests in progress, requeue running jobs, and stop the workers."""
        atexit.unregister(self.close)
        self._resources.close()
