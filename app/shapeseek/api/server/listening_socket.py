"""The server's listening sockets."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from shapeseek.core.addresses import LOCAL_SOCKET_FILE, is_loopback
from shapeseek.core.errors import ForbiddenError, InvalidInputError
from shapeseek.services.admin.api_keys import list_keys
from shapeseek.services.context.service_context import ServiceContext

_SEND_TIMEOUT_SECONDS = 60  # a client that stops reading its response is disconnected after this


@contextmanager
def bind_socket(service: ServiceContext) -> Iterator[socket.socket]:
    """Bind immediately, so that a port conflict is reported early. `serve` starts listening."""
    settings = service.settings
    if not (is_loopback(settings.host) or settings.api_key or list_keys(service)):
        raise ForbiddenError(
            "key-needed",
            f"With no key, anyone who can reach {settings.host} could read the collections.",
            "Run `shapeseek keys create`, set SHAPESEEK_API_KEY, or serve on 127.0.0.1.",
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with service.acquire_server_lock(), socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            listener.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _SEND_TIMEOUT_SECONDS
            )
        try:
            listener.bind((settings.host, settings.port))
        except OSError as error:
            message = f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}."
            raise InvalidInputError(
                "port", message, "Choose another with --host or --port."
            ) from None
        yield listener


@contextmanager
def bind_local_socket(service: ServiceContext) -> Iterator[socket.socket | None]:
    """Bind the Unix socket for the commands of the server's own user. Hold the server lock first.

    It is None with PostgreSQL, or where the path is too long or cannot be a socket. Commands then
    open the data directory themselves.
    """
    path = service.settings.data / LOCAL_SOCKET_FILE
    with ExitStack() as resources:
        bound_socket = None
        if service.database.is_embedded and hasattr(socket, "AF_UNIX"):
            listener = resources.enter_context(socket.socket(socket.AF_UNIX))
            with suppress(OSError):
                path.unlink(missing_ok=True)  # a killed server leaves it
                listener.bind(str(path))
                resources.callback(path.unlink, missing_ok=True)
                path.chmod(0o600)  # nobody can connect before `listen`
                bound_socket = listener
        yield bound_socket
