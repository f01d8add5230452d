"""The reference of the HTTP routes, from their OpenAPI description."""

import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, FastAPI

from shapeseek.api import routes
from tools.reference.markdown import format_table, format_value

type Schema = dict[str, Any]

_FIELD_HEADER = ["Field", "Type", "Default", "Description"]
_BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_MAX_SHOWN_BOUND = 2**31 - 1  # a larger bound only prevents an integer overflow


def generate_blocks() -> Iterator[str]:
    app = FastAPI()
    declared_roles = {}
    for router in _find_routers():
        app.include_router(router)
        for route in router.routes:
            for method in route.methods:
                declared_roles[method, route.path_format] = getattr(
                    route.endpoint, "required_role", None
                )
    document = app.openapi()
    schemas = document["components"]["schemas"]
    # FastAPI's default validation error, which the server replaces with a problem document.
    del schemas["HTTPValidationError"], schemas["ValidationError"]

    yield "# HTTP API reference"
    yield (
        "A running server has an interactive version at `/docs`, which needs no internet access, "
        "and the OpenAPI document at `/openapi.json`. `GET` needs the "
        "[role](../access.md#api-keys-and-roles) `read` and other methods need `write`, unless a "
        "route names another. `/healthz` and `/livez` need no key. An unknown field or a repeated "
        "query parameter is an [error](errors.md)."
    )
    first_route_by_form: dict[str, str] = {}
    for path, operations in sorted(document["paths"].items()):
        for method, operation in operations.items():
            title = f"{method.upper()} {path}"
            yield f"## {title}"
            yield operation.get("description", "")
            if role := declared_roles[method.upper(), path]:
                yield f"Role: `{role}`."
            yield from _generate_request_blocks(operation, title, first_route_by_form)
            yield _format_responses(operation["responses"])
    yield "## Schemas"
    for name, schema in sorted(schemas.items()):
        yield f"### {name}"
        yield schema.get("description", "")
        yield _format_fields(schema) or _format_type(schema)


def _find_routers() -> Iterator[APIRouter]:
    for module_info in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}."):
        module = importlib.import_module(module_info.name)
        yield from (value for value in vars(module).values() if isinstance(value, APIRouter))


def _generate_request_blocks(
    operation: Schema, title: str, first_route_by_form: dict[str, str]
) -> Iterator[str]:
    rows = [
        _build_row(parameter["name"], parameter["schema"], parameter["required"])
        for parameter in operation.get("parameters", [])
        if parameter["in"] != "path"
    ]
    yield format_table(["Parameter", *_FIELD_HEADER[1:]], rows)
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        table = _format_fields(content["schema"])
        if not table:
            yield f"Body (`{media_type}`): {_format_type(content['schema'])}."
        elif first_route_by_form.setdefault(table, title) != title:
            yield f"Body (`{media_type}`): as for `{first_route_by_form[table]}`."
        else:
            yield f"Body (`{media_type}`):"
            yield table


def _format_responses(responses: Schema) -> str:
    descriptions = []
    for status, response in sorted(responses.items()):
        if status.startswith("2"):
            bodies = [
                _format_type(content["schema"]) if content.get("schema") else f"`{media_type}`"
                for media_type, content in response.get("content", {}).items()
            ]
            descriptions.append(f"{status} {' or '.join(bodies)}".strip())
    return f"Response: {'; '.join(descriptions)}."


def _format_fields(schema: Schema) -> str:
    rows = [
        _build_row(name, field, name in schema.get("required", []))
        for name, field in schema.get("properties", {}).items()
    ]
    return format_table(_FIELD_HEADER, rows)


def _build_row(name: str, schema: Schema, is_required: bool) -> list[str]:
    default = "required" if is_required else format_value(schema.get("default"))
    return [format_value(name), _format_type(schema), default, schema.get("description", "")]


def _format_type(schema: Schema) -> str:
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(map(_format_type, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(map(format_value, schema["enum"]))
    if schema.get("format") == "binary":
        return "file"
    if schema.get("items"):
        return f"list of {_format_type(schema['items'])}"
    if isinstance(schema.get("additionalProperties"), dict):
        return f"map of {_format_type(schema['additionalProperties'])}"
    bounds = [
        f"{symbol} {schema[keyword]:,.10g}"
        for keyword, symbol in _BOUND_SYMBOLS.items()
        if keyword in schema and schema[keyword] <= _MAX_SHOWN_BOUND
    ]
    if "maxLength" in schema:
        bounds.append(f"≤ {schema['maxLength']:,} characters")
    name = schema.get("format") or schema.get("type", "any")
    return f"{name} ({', '.join(bounds)})" if bounds else name
