"""The ASGI application of the embedded mode.

It is the server's application without authentication: whoever can open the data directory has all
of it. FastAPI and the background scheduler are loaded on first use. Searches and classifications
need neither, which keeps `shapeseek search` quick to start.
"""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from shapeseek.api.forms.parsing import create_form_reader
from shapeseek.api.forms.search import ClassifyForm, CollectionSearchForm
from shapeseek.api.middleware.admission_control import AdmissionControlMiddleware
from shapeseek.api.middleware.request_logging import RequestLoggingMiddleware
from shapeseek.api.middleware.user_header import parse_user_header
from shapeseek.api.responses import create_json_response
from shapeseek.core.logging import request_id
from shapeseek.services.classification.classifier import classify_images
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.indexing.preload import preload_indexes
from shapeseek.services.search.search import run_search

# Any other collection name goes to FastAPI, which validates it.
_QUERY_PATH = re.compile(r"/v1/collections/([A-Za-z0-9][A-Za-z0-9._-]{0,99})/(search|classify)")


class EmbeddedApp:
    def __init__(self, service: ServiceContext) -> None:
        self._service = service
        self._resources = ExitStack()
        self._preload_executor = self._resources.enter_context(ThreadPoolExecutor(1))
        self._preloaded_names: set[str] = set()
        self._full_app: ASGIApp | None = None
        self._full_app_lock = threading.Lock()
        self._query_app = AdmissionControlMiddleware(
            self._handle_query, service.settings, is_starting=lambda: False
        )
        self._logged_app = RequestLoggingMiddleware(self._route_request)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._logged_app(scope, receive, send)

    def close(self) -> None:
        self._resources.close()

    async def _route_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        request.state.principal = replace(
            self._service.principal,
            user=parse_user_header(request),
            request_id=request_id.get() or "",
        )
        app: ASGIApp
        if request.method == "POST" and (match := _QUERY_PATH.fullmatch(scope["path"])):
            scope["path_params"] = {"name": match[1], "operation": match[2]}
            app = self._query_app
        else:
            app = self._full_app or await run_in_threadpool(self._start_full_app)
        await app(scope, receive, send)

    def _start_full_app(self) -> ASGIApp:
        """Create every route, and start running jobs and training as a server does."""
        from shapeseek.api.app import create_unauthenticated_app
        from shapeseek.background.scheduler import BackgroundScheduler

        with self._full_app_lock:
            if self._full_app is None:
                app = create_unauthenticated_app(self._service)
                self._resources.enter_context(BackgroundScheduler(self._service))
                self._full_app = app
            return self._full_app

    async def _handle_query(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        form: CollectionSearchForm | ClassifyForm
        if request.path_params["operation"] == "search":
            form = await create_form_reader(CollectionSearchForm)(request)
        else:
            form = await create_form_reader(ClassifyForm)(request)
        service = self._service.with_principal(request.state.principal)
        name = request.path_params["name"]
        result = await run_in_threadpool(self._run_query, service, name, form)
        await create_json_response(result)(scope, receive, send)

    def _run_query(
        self, service: ServiceContext, name: str, form: CollectionSearchForm | ClassifyForm
    ) -> object:
        if not form.descriptor and name not in self._preloaded_names:
            self._preloaded_names.add(name)
            self._preload_executor.submit(self._preload_indexes, name)
        if isinstance(form, CollectionSearchForm):
            return run_search(
                service, name, form.query_inputs, form, with_receipt=form.with_receipt
            )
        if form.store:  # the scheduler expires stored images
            self._start_full_app()
        return classify_images(service, name, form.query_inputs, form)

    def _preload_indexes(self, name: str) -> None:
        """Runs while a worker describes the first query, which reports any error itself."""
        preload_indexes(self._service, self._service.get_collection(name))
