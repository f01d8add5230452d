"""Host names, IP addresses, and the path of a data directory's socket."""

import ipaddress
from functools import lru_cache

DEFAULT_DATA_DIRECTORY = "shapeseek-data"
LOCAL_SOCKET_FILE = "server.sock"


@lru_cache(64)  # every request without a key parses two hosts
def is_loopback(host: str) -> bool:
    """Whether `host`, a name or an address without a port, is this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
