"""Sending requests: errors become exceptions, and a request is retried only where that is safe."""

import random
import secrets
import time
from contextlib import closing
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import httpx

from shapeseek.core.errors import ShapeSeekError, UnavailableError

_MAX_RECONNECT_COUNT = 3  # low, so that a wrong address is reported quickly
# The exponential backoff, for responses without Retry-After.
_INITIAL_DELAY_SECONDS = 0.2
_MAX_DELAY_SECONDS = 5.0
_RETRYABLE_ERROR_CODES = "busy", "starting", "slow-upload"  # the server did not run the request
_CONNECT_ERRORS = httpx.ConnectError, httpx.ConnectTimeout
_DISCONNECT_ERRORS = httpx.NetworkError, httpx.RemoteProtocolError


class ApiError(ShapeSeekError):
    """An error response of the API, with its HTTP `status`."""

    status: int


def _parse_error_response(response: httpx.Response) -> ApiError:
    if response.headers.get("content-type") == "application/problem+json":
        problem = response.json()
        code = problem.get("code", "")
        hint = problem.get("advice", "")
        if code == "key-needed":  # the server's hint is about a header that the client sends
            hint = "Put a valid key in SHAPESEEK_API_KEY, or give it to Client as `key`."
        error = ApiError(code, problem.get("detail", ""), hint)
    else:
        message = f"{response.url} returned {response.status_code}, which is not from ShapeSeek."
        error = ApiError("no-server", message, "Check the URL.")
    error.status = response.status_code
    return error


def should_retry(error: ApiError | httpx.TransportError, *, is_idempotent: bool) -> bool:
    """Whether `error` may be transient, and repeating the request cannot apply it twice."""
    if isinstance(error, ApiError):
        if error.status == 429 or error.code in _RETRYABLE_ERROR_CODES:
            return True
        return is_idempotent and error.status in (502, 503, 504)
    if isinstance(error, _CONNECT_ERRORS):
        return True
    return is_idempotent and isinstance(error, _DISCONNECT_ERRORS)


class Connection:
    """Thread-safe. No retry starts later than `retry_seconds` after the first attempt."""

    def __init__(self, http_client: httpx.Client, retry_seconds: float, peer_name: str) -> None:
        self._http_client = http_client
        self._retry_seconds = retry_seconds
        self._peer_name = peer_name

    def close(self) -> None:
        self._http_client.close()

    def request_json(
        self, method: str, path: str, *, is_idempotent: bool = False, **request: Any
    ) -> Any:
        response = self.send_request(method, path, is_idempotent=is_idempotent, **request)
        if response.status_code == 204:
            return None
        if response.headers.get("content-type") != "application/json":
            raise _parse_error_response(response)
        return response.json()

    def download_file(self, path: str, file: str | PathLike[str], **request: Any) -> None:
        """Stream a GET response to `file`, which is replaced only by a complete download."""
        partial_file = Path(f"{Path(file)}.{secrets.token_hex(4)}.partial")
        try:
            with (
                partial_file.open("xb") as output,
                closing(self.send_request("GET", path, is_streamed=True, **request)) as response,
            ):
                output.writelines(response.iter_bytes())
            partial_file.replace(file)
        except httpx.TransportError as error:
            raise self._translate_transport_error(error, is_idempotent=True) from None
        finally:
            partial_file.unlink(missing_ok=True)

    def send_request(
        self,
        method: str,
        path: str,
        *,
        is_idempotent: bool = False,
        is_streamed: bool = False,
        **request: Any,
    ) -> httpx.Response:
        """GET always counts as idempotent. `request` holds httpx's keyword arguments."""
        is_idempotent = is_idempotent or method == "GET"
        deadline = time.monotonic() + self._retry_seconds
        reconnect_count = 0
        error: ShapeSeekError
        for attempt in count():
            delay_seconds = min(_INITIAL_DELAY_SECONDS * 2 ** min(attempt, 10), _MAX_DELAY_SECONDS)
            try:
                http_request = self._http_client.build_request(method, path, **request)
                response = self._http_client.send(http_request, stream=is_streamed)
                if not response.is_success:
                    response.read()
            except httpx.TransportError as transport_error:
                error = self._translate_transport_error(transport_error, is_idempotent)
                reconnect_count += 1
                is_retryable = reconnect_count <= _MAX_RECONNECT_COUNT and should_retry(
                    transport_error, is_idempotent=is_idempotent
                )
            else:
                if response.is_success:
                    return response
                error = _parse_error_response(response)
                is_retryable = should_retry(error, is_idempotent=is_idempotent)
                if (retry_after := response.headers.get("retry-after", "")).isdecimal():
                    delay_seconds = float(retry_after)
            if not is_retryable or time.monotonic() + delay_seconds >= deadline:
                break
            # The jitter keeps threads from retrying simultaneously.
            time.sleep(delay_seconds * random.uniform(1, 1.25))
        raise error

    def _translate_transport_error(
        self, error: httpx.TransportError, is_idempotent: bool
    ) -> UnavailableError:
        message = f"{self._peer_name} does not answer: {str(error) or type(error).__name__}."
        if is_idempotent or isinstance(error, _CONNECT_ERRORS):
            hint = "Check the URL and `timeout`, and that the server is running."
            return UnavailableError("no-server", message, hint)
        hint = "The request may have been applied: check before repeating it."
        return UnavailableError("no-answer", message, hint)
