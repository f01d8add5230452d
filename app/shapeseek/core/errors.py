"""The exception hierarchy. It imports only the standard library, because the client uses it."""

import errno
from collections.abc import Iterable, Mapping
from typing import Any

_MAX_REPORTED_PROBLEMS = 10
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ShapeSeekError(Exception):
    """An error that a caller can act on: a stable `code`, a message and a hint.

    The message and the hint have the public attribute names `cause` and `advice`.
    """

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(code, message, hint)  # pickle passes `args` back to the constructor
        self.code = code
        self.cause = message
        self.advice = hint

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}"


class InvalidInputError(ShapeSeekError):
    """The input is invalid."""


class UnsupportedError(InvalidInputError):
    """The file's format cannot be decoded correctly."""


class TooLargeError(ShapeSeekError):
    """The input exceeds a documented limit."""


class NotFoundError(ShapeSeekError):
    """The named resource does not exist."""


class ConflictError(ShapeSeekError):
    """The request conflicts with the stored state."""


class UnauthorizedError(ShapeSeekError):
    """The request has no valid API key."""


class ForbiddenError(ShapeSeekError):
    """The API key, address, host or origin does not permit the request."""


class RequestTimeoutError(ShapeSeekError):
    """The request did not arrive within the timeout."""


class UnavailableError(ShapeSeekError):
    """The same request can succeed later, probably after `retry_after_seconds`."""

    def __init__(self, code: str, message: str, hint: str, retry_after_seconds: float = 5) -> None:
        super().__init__(code, message, hint)
        self.retry_after_seconds = retry_after_seconds


class RateLimitError(UnavailableError):
    """The API key has exceeded its request rate."""


class _FixedCodeError(ShapeSeekError):
    """The base of errors that callers catch individually. Each subclass sets `code`."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(self.code, message, hint)
        self.args = (message, hint)


class EmptyMaskError(_FixedCodeError, InvalidInputError):
    """The mask or annotation has no foreground pixel."""

    code = "empty-mask"


class AmbiguousMaskError(_FixedCodeError, InvalidInputError):
    """It cannot be determined which of the mask's values is the foreground."""

    code = "ambiguous-mask"


class UnknownFieldError(_FixedCodeError, InvalidInputError):
    """No region of the collection has the metadata field."""

    code = "unknown-field"


class CollectionNotFoundError(_FixedCodeError, NotFoundError):
    """The collection does not exist."""

    code = "no-such-collection"


class CollectionExistsError(_FixedCodeError, ConflictError):
    """A collection with the name exists."""

    code = "collection-exists"


class ImageIdConflictError(_FixedCodeError, ConflictError):
    """An image with the id exists, and has different content."""

    code = "id-taken"


class DatabaseUnavailableError(_FixedCodeError, UnavailableError):
    """The database failed. A write that raises this may still have been committed."""

    code = "database-unavailable"


class DatabaseCorruptError(DatabaseUnavailableError):
    """The SQLite file is corrupt."""

    code = "database-damaged"


class IndexUnavailableError(_FixedCodeError, UnavailableError):
    """A node of the distributed index failed."""

    code = "index-unavailable"


class IndexBuildingError(_FixedCodeError, UnavailableError):
    """A table of the distributed index is missing, and a job builds it."""

    code = "index-building"


def translate_disk_full_error(error: Exception) -> UnavailableError | None:
    """Return the `storage-full` error if `error` reports a full disk, and otherwise None."""
    if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
        message = f"The server has no disk space left: {error.strerror}."
        return UnavailableError("storage-full", message, "Free some space, and try again.")
    return None


def make_validation_error(
    problems: Iterable[Mapping[str, Any]], field_prefix: str = ""
) -> InvalidInputError:
    """Combine pydantic's validation `problems` into one error that names each field."""
    messages = []
    for problem in problems:
        path_parts = (field_prefix, *problem["loc"])
        field_path = ".".join(str(part) for part in path_parts if part not in ("", "body"))
        if problem["type"] == "extra_forbidden":
            reason = "unknown name"
        else:
            reason = problem["msg"].removeprefix("Value error, ")
        messages.append(f"{field_path or 'request'}: {reason}")
    message = "; ".join(messages[:_MAX_REPORTED_PROBLEMS]) + "."
    return InvalidInputError("invalid-request", message, "Correct that and try again.")


class ModelUnavailableError(UnavailableError):
    """A pretrained model is not installed, or cannot be loaded."""


class ModelInstallingError(ModelUnavailableError):
    """The first attempt to download and convert a model is in progress."""
