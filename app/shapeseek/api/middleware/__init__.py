"""ASGI middleware, which runs before any route."""
