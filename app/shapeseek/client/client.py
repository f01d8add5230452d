"""The client's entry point."""

import os
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast
from urllib.parse import quote

import httpx

from shapeseek.client.collection import Collection
from shapeseek.client.connection import ApiError, Connection
from shapeseek.client.forms import build_form_parts
from shapeseek.client.image_encoding import ImageSource
from shapeseek.client.paging import iterate_rows
from shapeseek.client.saved_search import SavedSearch
from shapeseek.client.urls import parse_base_url, quote_path_segment
from shapeseek.core.errors import InvalidInputError
from shapeseek.core.profile import Profile
from shapeseek.replies import CollectionView, Summary

_MAX_CONNECT_SECONDS = 10
_EMBEDDED_URL = "http://embedded.invalid"  # httpx requires a URL; it is never resolved


class Client:
    """A client for the server at `url`, or for the data directory `path`. It is thread-safe.

    Args:
        url: The server. The default is SHAPESEEK_URL, else 127.0.0.1:8000.
        path: A data directory to use without a server; it is created if missing. This process then
            runs the workers and jobs until `close`, and needs no API key.
        settings: With `path`, settings that override the environment's, as in {"workers": 2}.
        key: The API key. The default is SHAPESEEK_API_KEY.
        user: The user whose saved searches these are.
        timeout: Seconds to wait for one response. None waits indefinitely.
        patience: Seconds during which a failed request is retried. 0 disables retries.
        transport: With `url`, an httpx transport, for a private certificate authority or a proxy.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        path: str | PathLike[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        key: str | None = None,
        user: str | None = None,
        timeout: float | None = 600,
        patience: float = 60,  # a public name
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        headers = {"ShapeSeek-User": quote(user)} if user else {}
        if path is None:
            if settings:
                message = "`settings` applies only with `path`."
                raise InvalidInputError("invalid-request", message, "Set them on the server.")
            base_url = parse_base_url(url or os.environ.get("SHAPESEEK_URL") or "127.0.0.1:8000")
            headers |= _create_authorization_header(key)
            peer_name = str(base_url)
        else:
            if url or transport:
                message = "`path` cannot be combined with `url` or `transport`."
                raise InvalidInputError("invalid-request", message, "Give only one of them.")
            base_url = httpx.URL(_EMBEDDED_URL)
            transport = _open_embedded_transport(path, settings or {})
            peer_name = f"The embedded service of {os.fspath(path)}"
        connect_seconds = min(timeout or _MAX_CONNECT_SECONDS, _MAX_CONNECT_SECONDS)
        http_client = httpx.Client(
            base_url=base_url,
            headers=headers,
            timeout=httpx.Timeout(timeout, connect=connect_seconds),
            transport=transport,
        )
        self._connection = Connection(http_client, retry_seconds=patience, peer_name=peer_name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. With `path`, also stop the workers and requeue running jobs."""
        self._connection.close()

    def call(self, method: str, path: str, **request: Any) -> Any:
        """Call any route with httpx's arguments, and return its JSON. Only GET is idempotent."""
        return self._connection.request_json(method, path, **request)

    def collections(self) -> list[CollectionView]:
        """The collections that the API key can access."""
        return cast(list[CollectionView], self.call("GET", "/v1/collections")["collections"])

    def collection(self, name: str) -> Collection:
        """The collection `name`. No request is sent, so a wrong name fails at its first use."""
        return Collection(self._connection, name)

    def create_collection(
        self,
        name: str,
        profile: Profile,
        settings: Mapping[str, Any] | None = None,
        *,
        exist_ok: bool = False,
    ) -> Collection:
        """Create a collection. `settings` are the other fields of POST /v1/collections.

        With `exist_ok`, an existing collection with this name and profile is returned unchanged.
        """
        body = {"name": name, "profile": profile, **(settings or {})}
        collection = self.collection(name)
        try:
            self.call("POST", "/v1/collections", json=body, is_idempotent=exist_ok)
        except ApiError as error:
            can_reuse = exist_ok and error.code == "collection-exists"
            if not (can_reuse and collection.info()["profile"] == profile):
                raise
        return collection

    def preview(
        self, image: ImageSource, *, profile: Profile = "drawings", pages: str | None = None
    ) -> dict[str, Any]:
        """The regions detected on the first pages, or on `pages` ("2,5-7"). Nothing is stored."""
        form = build_form_parts({"image": image, "profile": profile, "pages": pages})
        return dict(self.call("POST", "/v1/preview", files=form, is_idempotent=True))

    def saved_searches(self, collection: str | None = None) -> Iterator[Summary]:
        """The user's saved searches, newest first, optionally only those of `collection`."""
        return iterate_rows(self._connection, "/v1/searches", "searches", collection=collection)

    def saved_search(self, id: str) -> SavedSearch:
        """Load the saved search `id`."""
        return SavedSearch(
            self._connection, self.call("GET", f"/v1/searches/{quote_path_segment(id)}")
        )


def _create_authorization_header(key: str | None) -> dict[str, str]:
    key = (os.environ.get("SHAPESEEK_API_KEY", "") if key is None else key).strip()
    if not (key.isascii() and key.isprintable()):  # httpx would quote the key in its own error
        raise InvalidInputError("invalid-key", "`key` is not printable ASCII.", "Copy it again.")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _open_embedded_transport(
    path: str | PathLike[str], settings: Mapping[str, Any]
) -> httpx.BaseTransport:
    # Imported here, so that remote use needs none of the server's libraries.
    from shapeseek.core.settings import load_settings
    from shapeseek.embedded.transport import EmbeddedTransport

    # Absolute, since the caller may change the working directory while the client is open.
    data_directory = Path(path).expanduser().absolute()
    # No other process can be assumed to run the jobs, whatever SHAPESEEK_JOBS says.
    return EmbeddedTransport(load_settings(**{"jobs": True, **settings, "data": data_directory}))
