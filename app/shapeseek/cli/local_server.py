"""Reaching the server of a data directory through its Unix socket, without loading the settings."""

import os
import re
import socket
from pathlib import Path

import httpx

from shapeseek.client import Client
from shapeseek.core.addresses import DEFAULT_DATA_DIRECTORY, LOCAL_SOCKET_FILE
from shapeseek.core.errors import ShapeSeekError

# Settings that change a query's outcome. The server may have other values.
_QUERY_SETTING = re.compile(r"SHAPESEEK_(MAX_\w+|\w+_URL|PAGE_SECONDS|NEURAL_MODEL)")
_PROBE_TIMEOUT_SECONDS = 2  # about what it takes to open the data directory instead


def connect_local_server(data: Path | None) -> Client | None:
    """Return a client for the server that has `data` open, if it responds and can be used."""
    environment = {name.upper(): value for name, value in os.environ.items() if value}
    if any(map(_QUERY_SETTING.fullmatch, environment)):
        return None
    directory = data or Path(environment.get("SHAPESEEK_DATA", DEFAULT_DATA_DIRECTORY))
    path = directory / LOCAL_SOCKET_FILE
    if not _is_listening(path):
        return None
    # There is no TLS, and loading the certificates is slow.
    transport = httpx.HTTPTransport(uds=str(path), verify=False)
    client = Client("localhost", timeout=None, patience=0, transport=transport)
    try:
        client.call("GET", "/v1/me", timeout=_PROBE_TIMEOUT_SECONDS)
    except ShapeSeekError:  # it is starting or overloaded
        client.close()
        return None
    return client


def _is_listening(path: Path) -> bool:
    """A killed server leaves its socket, and httpx would leak a descriptor on connecting to it."""
    if not path.is_socket():
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(_PROBE_TIMEOUT_SECONDS)
        try:
            probe.connect(str(path))
        except OSError:
            return False
    return True
