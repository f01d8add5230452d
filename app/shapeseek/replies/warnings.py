"""The entries of a response's `warnings` list."""

from typing import TypedDict


class ResponseWarning(TypedDict):
    """Something that a response omits or could not evaluate, although the request succeeded."""

    code: str
    detail: str
