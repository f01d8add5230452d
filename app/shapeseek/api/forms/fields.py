"""Field types for forms and query strings, and validation of their parts."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, get_origin

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import validate_model
from shapeseek.index.filters.evaluation import check_filter_depth


def _validate_upload(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("must be an uploaded file (curl -F name=@file): no URL or path is opened")
    if value == b"":
        raise ValueError("the file is empty")
    return value


def _parse_json(value: Any) -> Any:
    try:
        return orjson.loads(value) if isinstance(value, str | bytes) else value
    except orjson.JSONDecodeError as error:
        raise ValueError(f"is not JSON ({error})") from None


def _parse_numbers(value: Any) -> Any:
    """Parse JSON, or comma-separated numbers."""
    lacks_brackets = isinstance(value, str) and not value.lstrip().startswith("[")
    return _parse_json(f"[{value}]" if lacks_brackets else value)


Upload = Annotated[
    bytes, BeforeValidator(_validate_upload), WithJsonSchema({"type": "string", "format": "binary"})
]
AS_JSON = BeforeValidator(_parse_json, json_schema_input_type=str)
AS_NUMBERS = BeforeValidator(_parse_numbers, json_schema_input_type=str)
FilterText = Annotated[
    Annotated[dict[str, Any], AfterValidator(check_filter_depth)] | None,
    AS_JSON,
    Field(description='Conditions on labels and metadata, as JSON: `{"label": "gear"}`.'),
]


@cache
def _get_repeatable_fields(form: type[BaseModel]) -> set[str]:
    fields = form.model_fields.items()
    return {name for name, field in fields if get_origin(field.annotation) is tuple}


def make_repeated_field_error(name: str) -> InvalidInputError:
    return InvalidInputError("invalid-request", f"{name}: given twice.", "Give it once.")


def validate_form[Form: BaseModel](
    form: type[Form], parts: Iterable[tuple[str, str | bytes]]
) -> Form:
    """Tuple fields can be repeated. An empty value counts as omitted, but keeps its index."""
    values: dict[str, Any] = {}
    for name, part in parts:
        value = None if part == "" else part
        if name in _get_repeatable_fields(form):
            values.setdefault(name, []).append(value)
        elif name in values:
            raise make_repeated_field_error(name)
        elif value is not None or name not in form.model_fields:
            values[name] = value
    return validate_model(form, **values)
