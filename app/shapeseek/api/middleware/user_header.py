"""The ShapeSeek-User header."""

from urllib.parse import unquote_to_bytes

from pydantic import TypeAdapter
from starlette.requests import HTTPConnection

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import Label

_LABEL_ADAPTER = TypeAdapter(Label)


def parse_user_header(request: HTTPConnection) -> str:
    """Browsers can send only ASCII, so a percent-encoded name is the same as one in UTF-8."""
    header_bytes = request.headers.get("shapeseek-user", "").encode("latin-1")
    try:
        user = unquote_to_bytes(header_bytes).decode()
        return _LABEL_ADAPTER.validate_python(user) if user else ""
    except ValueError:
        raise InvalidInputError(
            "invalid-request",
            "ShapeSeek-User must be a name of up to 512 characters, with no control character.",
            "Send it in UTF-8.",
        ) from None
