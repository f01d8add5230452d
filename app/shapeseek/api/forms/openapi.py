"""OpenAPI schemas for the forms, which FastAPI does not parse itself."""

from typing import Any

from pydantic import BaseModel


def _simplify_field_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Reduce a field's schema to the subset for which Swagger UI renders an input."""
    options = schema.get("anyOf", ())
    schema = next((option for option in options if option.get("type") != "null"), {}) | schema
    schema.pop("anyOf", None)
    if schema.get("default") in (None, [], {}):
        schema.pop("default", None)
    # Swagger UI would submit the example, or a generated value, for a field that is not edited.
    if examples := schema.pop("examples", None):
        schema["description"] = f"{schema.get('description', '')} For example `{examples[0]}`."
    if "default" not in schema and schema.get("type") != "array":
        schema["example"] = ""
    return schema | (
        {"items": _simplify_field_schema(schema["items"])} if "items" in schema else {}
    )


def _create_form_schema(form: type[BaseModel]) -> dict[str, Any]:
    schema = form.model_json_schema()
    schema.pop("$defs", None)
    return schema | {
        "properties": {
            name: _simplify_field_schema(field) for name, field in schema["properties"].items()
        }
    }


def document_form(form: type[BaseModel]) -> dict[str, Any]:
    """The form as an OpenAPI request body."""
    content = {"multipart/form-data": {"schema": _create_form_schema(form)}}
    return {"requestBody": {"required": True, "content": content}}
