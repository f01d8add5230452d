"""Validated types for the names, ids, labels and metadata in requests."""

import json
import re
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from shapeseek.core.errors import make_validation_error
from shapeseek.core.profile import Profile as Profile

MAX_METADATA_BYTES = 65_536
# Far below the 255 levels that the JSON encoders allow, since responses nest metadata further.
MAX_METADATA_DEPTH = 32
# The validation context for values read from the database, which can exceed MAX_METADATA_DEPTH.
STORED_VALUE_CONTEXT = "stored"
_COLLECTION_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f]")


def _reject_control_characters(text: str) -> str:
    if _CONTROL_CHARACTER_PATTERN.search(text):
        raise ValueError("must contain no control characters")
    return text


def _reject_dot_segments(text: str) -> str:
    if text in (".", ".."):
        raise ValueError("cannot be . or .., which cannot be a URL path segment")
    return text


def _validate_collection_name(text: str) -> str:
    if not _COLLECTION_NAME_PATTERN.fullmatch(text):
        raise ValueError("takes a letter or digit, then up to 99 of those, dots, - and _")
    return text


def validate_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    try:
        text = orjson.dumps(metadata)
    except orjson.JSONEncodeError as error:
        raise ValueError(f"cannot be stored as JSON ({error})") from None
    if len(text) > MAX_METADATA_BYTES:
        raise ValueError(f"has {len(text):,} bytes, past the limit of {MAX_METADATA_BYTES:,}")
    return metadata


def _check_metadata_depth(metadata: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    if info.context == STORED_VALUE_CONTEXT:
        return metadata
    containers: list[dict[str, Any] | list[Any]] = [metadata]
    for _ in range(MAX_METADATA_DEPTH):
        containers = [
            child
            for parent in containers
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not containers:
            return metadata
    raise ValueError(f"is nested deeper than the limit of {MAX_METADATA_DEPTH} levels")


def encode_json(value: object) -> bytes:
    """JSON for a value that can contain stored metadata, which can exceed orjson's depth limit."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()


Label = Annotated[
    str, Field(min_length=1, max_length=512), AfterValidator(_reject_control_characters)
]
Id = Annotated[Label, AfterValidator(_reject_dot_segments)]
CollectionName = Annotated[
    str,
    Field(json_schema_extra={"pattern": f"^{_COLLECTION_NAME_PATTERN.pattern}$"}),
    AfterValidator(_validate_collection_name),
]
Metadata = Annotated[
    dict[str, Any], AfterValidator(_check_metadata_depth), AfterValidator(validate_metadata)
]


def validate_model[Model: BaseModel](model: type[Model], /, **fields: Any) -> Model:
    """Validate `fields` as `model`, or raise an error that names the invalid fields."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise make_validation_error(error.errors()) from None


class RequestModel(BaseModel):
    """The base of request models, which reject unknown fields."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
