"""Logging as JSON lines that contain no user data."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class RemoteError(Exception):
    """An exception in another process. Its arguments are the lines of `format_traceback`."""


def format_traceback(error: BaseException) -> list[str]:
    """Return the stack frames and type of `error`, without its message, which may be private."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    if isinstance(error, RemoteError):
        return [*lines, *error.args]
    os_reason = f": {error.strerror}" if isinstance(error, OSError) else ""
    chained_lines = format_traceback(error.__cause__) if error.__cause__ else []
    return [*chained_lines, *lines, f"{type(error).__name__}{os_reason}"]


class JsonFormatter(logging.Formatter):
    """`extra={"fields": {...}}` adds fields to a line."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="replace").decode(),
        }
        if current_request_id := request_id.get():
            line["request"] = current_request_id
        if record.exc_info and record.exc_info[1]:
            line["trace"] = format_traceback(record.exc_info[1])
        return orjson.dumps(line | getattr(record, "fields", {})).decode()


def configure_json_logging(level: str) -> None:
    """`level` applies only to ShapeSeek: below `warning`, libraries would log URLs and SQL."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("shapeseek").setLevel(level.upper())
    logging.captureWarnings(True)
