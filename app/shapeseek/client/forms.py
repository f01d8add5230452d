"""Building multipart forms from images and options."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from shapeseek.client.image_encoding import ImageSource, read_image_bytes

_PER_INPUT_FIELDS = "mask", "page", "box", "polygon", "rle", "feedback"
type FormPart = tuple[str, tuple[str | None, str | bytes]]  # field, then file name and content


@dataclass(frozen=True)
class Example:
    """One query input: an image or, in `like` and `unlike`, a stored id.

    `mask`, `page` (from 1) and `box` (x, y, width, height) restrict it to a part. Instead of
    `mask`, give a `polygon` (x, y, x, y, ...) or COCO run lengths in `rle`. `feedback` says
    whether a `like` is relevance feedback or one of the user's own drawings.
    """

    source: ImageSource
    mask: ImageSource | None = None
    page: int | None = None
    box: Sequence[float] | None = None
    polygon: Sequence[float] | None = None
    rle: Mapping[str, Any] | None = None
    feedback: bool | None = None


def _convert_for_json(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")


def encode_json(value: Any) -> str:
    return json.dumps(value, default=_convert_for_json)


def _build_part(name: str, value: Any) -> FormPart:
    """None becomes an empty part, which the server treats as omitted but which keeps its index."""
    if value is None:
        return name, (None, "")
    if name in ("image", "mask"):
        return name, (name, read_image_bytes(value))
    return name, (None, str(value) if isinstance(value, str | date) else encode_json(value))


def build_form_parts(fields: Mapping[str, Any]) -> list[FormPart]:
    return [_build_part(name, value) for name, value in fields.items() if value is not None]


def build_query_parts(
    inputs_by_field: Mapping[str, Any], first_input_options: Mapping[str, Any]
) -> list[FormPart]:
    """Each field has one query input or several. `first_input_options` apply to the first only."""
    overrides = {name: value for name, value in first_input_options.items() if value is not None}
    parts: list[FormPart] = []
    for field, inputs in inputs_by_field.items():
        for value in [inputs] if isinstance(inputs, str | Example) else inputs:
            example = value if isinstance(value, Example) else Example(value)
            if not parts:
                example = replace(example, **overrides)
            parts.append(_build_part(field, example.source))
            parts += [_build_part(name, getattr(example, name)) for name in _PER_INPUT_FIELDS]
    return parts
