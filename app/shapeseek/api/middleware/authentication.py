"""Authentication. It runs before routing, so every path not in `PUBLIC_PATHS` is protected."""

import re
from contextlib import suppress
from dataclasses import replace

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from shapeseek.api.api_key_cache import ApiKeyCache
from shapeseek.api.middleware.user_header import parse_user_header
from shapeseek.api.signed_urls import UrlSigner
from shapeseek.core.addresses import is_loopback
from shapeseek.core.errors import (
    ForbiddenError,
    UnauthorizedError,
    UnavailableError,
)
from shapeseek.core.logging import request_id
from shapeseek.core.principal import LOCAL_PRINCIPAL, Principal
from shapeseek.core.settings import Settings

PUBLIC_PATHS = re.compile(r"/(|healthz|livez|docs|openapi\.json|(docs-assets|web)/[\w./-]+)")
_CREATE_KEY_HINT = "Run `shapeseek keys create` on the server to serve other machines."
_PROXY_HEADER = re.compile(r"forwarded|via|x-real-ip|x-forwarded-.*")


class AuthenticationMiddleware:
    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        api_key_cache: ApiKeyCache,
        url_signer: UrlSigner,
        local_socket_path: str | None,
    ) -> None:
        self._app = app
        self._settings = settings
        self._api_key_cache = api_key_cache
        self._url_signer = url_signer
        self._local_address = (local_socket_path, None) if local_socket_path else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._authenticate_request(HTTPConnection(scope))
        await self._app(scope, receive, send)

    async def _authenticate_request(self, request: HTTPConnection) -> None:
        if self._local_address and request.scope.get("server") == self._local_address:
            # The socket's permissions admit only the user who owns the data directory's files.
            user = parse_user_header(request)
            request.state.principal = replace(
                LOCAL_PRINCIPAL, user=user, request_id=request_id.get() or ""
            )
            return
        path = request.scope["path"]
        is_public = PUBLIC_PATHS.fullmatch(path)
        if not is_public and path != "/metrics":
            await self._api_key_cache.refresh()
        # Creating the first key makes the public paths available to other machines.
        elif not (is_public and self._api_key_cache.is_auth_required):
            with suppress(UnavailableError):  # the cached keys suffice for metrics
                await self._api_key_cache.refresh()
        if not self._api_key_cache.is_auth_required:
            self._require_local_request(request)
        if is_public:
            return
        if self._api_key_cache.is_auth_required:
            principal = await self._authenticate_key_or_url(request)
        else:
            _reject_proxied_request(request)
            principal = Principal()
        user = await self._api_key_cache.authorize_user(principal, parse_user_header(request))
        request.state.principal = replace(principal, user=user, request_id=request_id.get() or "")

    async def _authenticate_key_or_url(self, request: HTTPConnection) -> Principal:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        key_bytes = key.strip().encode("latin-1")
        if scheme.lower() == "bearer" and (
            principal := await self._api_key_cache.authenticate(key_bytes)
        ):
            self._api_key_cache.check_rate_limit(principal)
            return principal
        if (
            key_id := self._verify_signed_url(request)
        ) and key_id in self._api_key_cache.active_key_ids:
            return Principal(key_id, role="read")  # the signature restricts it to this URL
        raise UnauthorizedError(
            "key-needed",
            "The key is missing, wrong or revoked, or the link has expired.",
            "Send the header `Authorization: Bearer KEY`.",
        )

    def _verify_signed_url(self, request: HTTPConnection) -> str | None:
        if request.scope["method"] != "GET":
            return None
        return self._url_signer.verify_token(request.scope["path"], request.query_params)

    def _require_local_request(self, request: HTTPConnection) -> None:
        """Without API keys, reject other machines and other sites' pages in the user's browser."""
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        if not (request.client and is_loopback(request.client.host)):
            raise ForbiddenError(
                "foreign-address", "The client is on another machine.", _CREATE_KEY_HINT
            )
        if not is_loopback(re.sub(r":\d+$", "", host)):
            raise ForbiddenError(
                "foreign-host", f"The host {host!r} is not served.", _CREATE_KEY_HINT
            )
        if origin is None:  # as in an <img>, which browsers identify with Sec-Fetch headers
            is_subresource = request.headers.get("sec-fetch-mode", "navigate") != "navigate"
            is_cross_site = is_subresource and request.headers.get("sec-fetch-site", "").endswith(
                "-site"
            )
            is_allowed = not is_cross_site or bool(self._verify_signed_url(request))
        else:
            is_allowed = origin.lower() in (f"http://{host.lower()}", *self._settings.cors_origins)
        if not is_allowed:
            raise ForbiddenError(
                "foreign-origin",
                f"Pages from {origin or 'other sites'} may not call this server.",
                "List the origin in SHAPESEEK_CORS_ORIGINS.",
            )


def _reject_proxied_request(request: HTTPConnection) -> None:
    """A reverse proxy on this machine makes remote callers look local.

    A bare nginx `proxy_pass` adds no header, but speaks HTTP/1.0, unlike browsers and clients.
    """
    evidence = [f"the header {name}" for name in request.headers if _PROXY_HEADER.fullmatch(name)]
    if request.scope["http_version"] == "1.0":
        evidence.append("HTTP/1.0")
    if evidence:
        message = f"The request uses {evidence[0]}, as a proxy does, and the server has no API key."
        raise ForbiddenError("foreign-address", message, _CREATE_KEY_HINT)
