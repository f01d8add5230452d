"""Building request URLs."""

from urllib.parse import quote

import httpx

from shapeseek.core.addresses import is_loopback
from shapeseek.core.errors import InvalidInputError

_UNSPECIFIED_ADDRESSES = "0.0.0.0", "::"  # connecting to one reaches this machine


def parse_base_url(url: str) -> httpx.URL:
    """Without a scheme, only this machine gets plain HTTP, which would expose the API key."""
    try:
        if "://" in url:
            return httpx.URL(url)
        plain_url = httpx.URL(f"http://{url}")
        is_local = is_loopback(plain_url.host) or plain_url.host in _UNSPECIFIED_ADDRESSES
        return plain_url if is_local else httpx.URL(f"https://{url}")
    except httpx.InvalidURL as error:
        raise InvalidInputError(
            "invalid-url", f"{error}.", "Write `url` as https://host:port."
        ) from None


def quote_path_segment(name: str) -> str:
    """Percent-encode a name or id as one segment of a path."""
    if name in ("", ".", ".."):  # the URL would address the parent resource
        raise InvalidInputError(
            "invalid-request", f"{name!r} is not a valid name or id.", "Give a stored one."
        )
    return quote(name, safe="")
