"""The HTTP server: its socket, its protocol limits, and its start-up sequence."""

from shapeseek.api.server.listening_socket import bind_socket
from shapeseek.api.server.serving import serve

__all__ = ["bind_socket", "serve"]
