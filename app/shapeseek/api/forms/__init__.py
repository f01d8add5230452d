"""Request forms: their fields, parsing, validation and OpenAPI schemas."""
