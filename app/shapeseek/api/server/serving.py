"""Running uvicorn, with the warm-up and the background scheduler beside it."""

import gc
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import uvicorn

from shapeseek.api.app import create_app
from shapeseek.api.server.http_protocol import create_protocol_class
from shapeseek.api.server.listening_socket import bind_local_socket
from shapeseek.background.scheduler import BackgroundScheduler
from shapeseek.background.warmup import warm_up_server
from shapeseek.services.context.service_context import ServiceContext

# A query regains the GIL after each SQL statement and array operation, and waits this long each
# time if a background thread runs Python code. Python's default is 5 ms. Less costs more switches.
_GIL_SWITCH_INTERVAL_SECONDS = 0.0005


def serve(
    service: ServiceContext, listener: socket.socket, announce: Callable[[str], None]
) -> None:
    """Serve until a signal arrives. `announce` receives the URL once the warm-up has ended."""
    with bind_local_socket(service) as local_listener:
        _run_uvicorn(service, listener, local_listener, announce)


def _run_uvicorn(
    service: ServiceContext,
    listener: socket.socket,
    local_listener: socket.socket | None,
    announce: Callable[[str], None],
) -> None:
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    is_starting = threading.Event()
    is_starting.set()
    config = uvicorn.Config(
        create_app(
            service, is_starting.is_set, local_listener.getsockname() if local_listener else None
        ),
        http=create_protocol_class(service.settings.upload_seconds),
        log_config=None,
        access_log=False,  # URLs hold signed links and filter values
        ws="none",
    )
    config.load()
    server = uvicorn.Server(config)

    def start_up(exit_stack: ExitStack) -> None:
        try:
            warm_up_server(service)
            exit_stack.enter_context(BackgroundScheduler(service))
            service.workers.wait_until_ready()
        except BaseException:
            server.should_exit = True
            raise
        gc.freeze()  # or each full collection would walk all the imported modules, mid-request
        is_starting.clear()
        host, port_number = listener.getsockname()[:2]
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port_number}")

    listener.listen(config.backlog)
    with ExitStack() as exit_stack, ThreadPoolExecutor(1) as executor:
        startup = executor.submit(start_up, exit_stack)
        server.run([listener, local_listener] if local_listener else [listener])
        startup.result()
