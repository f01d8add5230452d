"""FastAPI exception handlers, and their OpenAPI descriptions."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from shapeseek.api.problems import Problem, create_problem_response
from shapeseek.core.errors import ShapeSeekError, make_validation_error

_CONTENT = {"application/problem+json": {"schema": TypeAdapter(Problem).json_schema()}}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"content": _CONTENT, "description": "An error with `code`, `detail` and `advice`"},
    503: {"content": _CONTENT, "description": "Unavailable: try again after `Retry-After`"},
}


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # A query parameter is named as a form field is: without its location.
        error = make_validation_error(
            problem | {"loc": problem["loc"][1:]} if problem["loc"][0] == "query" else problem
            for problem in error.errors()
        )
    response = create_problem_response(error)
    request.state.error_code = response.problem["code"]  # for the log and the metrics
    return response


def register_error_handlers(app: FastAPI) -> None:
    """`RequestLoggingMiddleware` handles every other error, and those of the middleware."""
    for error_type in (ShapeSeekError, RequestValidationError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)
