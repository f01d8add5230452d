"""Forms, multipart or URL-encoded, read into typed requests. Uploads stay in memory."""

import sys
from collections.abc import Awaitable, Callable

from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser
from starlette.requests import Request

from shapeseek.api.forms.fields import validate_form
from shapeseek.core.errors import InvalidInputError


class _InMemoryMultipartParser(MultiPartParser):
    spool_max_size = (
        sys.maxsize
    )  # a query may be confidential, and admission control bounds its size


async def parse_form_parts(
    request: Request, *, spool: bool = False
) -> list[tuple[str, str | UploadFile]]:
    """With `spool`, large uploads go to temporary files, and text parts must be short."""
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if content_type == "multipart/form-data":
            parser = (MultiPartParser if spool else _InMemoryMultipartParser)(
                request.headers, request.stream(), max_part_size=2**16 if spool else 2**24
            )
            return (await parser.parse()).multi_items()
        if content_type in ("application/x-www-form-urlencoded", ""):
            return (await FormParser(request.headers, request.stream()).parse()).multi_items()
        message = f"The body is {content_type}, not a form."
    except (MultiPartException, ValueError) as error:
        message = f"The form cannot be read: {getattr(error, 'message', error)}"
    raise InvalidInputError("invalid-form", message, "Send multipart/form-data, as curl -F does.")


def read_part(part: str | UploadFile) -> str | bytes:
    if isinstance(part, str):
        return part
    with part.file:
        data = part.file.read()
    return data if data or part.filename else ""  # a browser's file field with nothing chosen


def create_form_reader[Form: BaseModel](form: type[Form]) -> Callable[[Request], Awaitable[Form]]:
    """A dependency that reads this form."""

    async def read_form(request: Request) -> Form:
        # A `k` or a `filter` in the URL counts too: ignoring it would give a wrong result.
        parts = [(name, read_part(part)) for name, part in await parse_form_parts(request)]
        return validate_form(form, [*request.query_params.multi_items(), *parts])

    return read_form
