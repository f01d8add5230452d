"""Markdown formatting that the reference pages share."""

import json
from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or an empty string if there are no `rows`."""
    lines = [_format_row(row) for row in rows]
    if not lines:
        return ""
    return "\n".join([_format_row(header), "|---" * len(header) + "|", *lines])


def _format_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def format_value(value: object) -> str:
    """Return `value` as inline code, in JSON except for text. None gives an empty string."""
    if value is None or value == "":
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    return f"`{text}`"
