"""Errors as RFC 9457 problem documents. The embedded mode imports this without FastAPI."""

from collections.abc import Mapping
from http import HTTPStatus
from math import ceil
from typing import TypedDict

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response

from shapeseek.core import errors

_STATUS_BY_ERROR_TYPE = {
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.RequestTimeoutError: 408,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.UnsupportedError: 415,
    errors.InvalidInputError: 422,
    errors.RateLimitError: 429,
    errors.UnavailableError: 503,
}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}


class Problem(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str
    advice: str


class ProblemResponse(Response):
    media_type = "application/problem+json"

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        hint: str,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.problem: Problem = {
            "type": f"urn:shapeseek:{code}",
            "title": HTTPStatus(status).phrase,
            "status": status,
            "code": code,
            "detail": message.encode(errors="replace").decode(),  # it may quote a lone surrogate
            "advice": hint,
        }
        headers = headers or _HEADERS_BY_STATUS.get(status)
        super().__init__(orjson.dumps(self.problem), status, headers)


def create_problem_response(error: Exception) -> ProblemResponse:
    error = errors.translate_disk_full_error(error) or error  # as when an archive is spooled
    if isinstance(error, errors.ShapeSeekError):
        error_type = next(base for base in type(error).__mro__ if base in _STATUS_BY_ERROR_TYPE)
        headers = None
        if isinstance(error, errors.UnavailableError) and error.retry_after_seconds:
            headers = {"Retry-After": str(ceil(error.retry_after_seconds))}
        status = _STATUS_BY_ERROR_TYPE[error_type]
        return ProblemResponse(status, error.code, error.cause, error.advice, headers)
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, errors.ShapeSeekError):  # raised while a body was read
            return create_problem_response(error.__cause__)
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
        message = f"{error.detail.rstrip('.')}."
        hint = "/docs describes every route."
        return ProblemResponse(error.status_code, code, message, hint, error.headers)
    hint = "Report this with the response's X-Request-Id, which is also in the server's log."
    return ProblemResponse(500, "internal-error", "The server failed.", hint)
